"""The API's protobuf messages.

They are built from descriptors, in a pool of their own. Unlike generated modules, that works with
every protobuf release and cannot clash with a user's own stubs. ``make descriptors`` writes them.
"""

from __future__ import annotations

from collections.abc import Iterable
from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_pool = descriptor_pool.DescriptorPool()
# Protobuf 4.22 to 4.24 lets the garbage collector free the class of a nested field's message, and
# crashes when that field is next read. So every class is held here, asked for or not.
_classes: dict[str, Any] = {}


def _hold_classes(descriptors: Iterable[Any]) -> None:
    for descriptor in descriptors:
        _classes[descriptor.full_name] = message_factory.GetMessageClass(descriptor)
        _hold_classes(descriptor.nested_types)


for _file in descriptor_pb2.FileDescriptorSet.FromString(
    resources.files("exparse.protos").joinpath("descriptors.binpb").read_bytes()
).file:
    _pool.Add(_file)
    _hold_classes(_pool.FindFileByName(_file.name).message_types_by_name.values())


def message_class(name: str) -> Any:
    """The class of a message in the package ``exparse.v1``."""
    return _classes[f"exparse.v1.{name}"]


def enum_words(name: str, prefix: str) -> dict[int, str]:
    """An enum's values by number, in lower case and without their prefix."""
    values = _pool.FindEnumTypeByName(f"exparse.v1.{name}").values
    return {value.number: value.name.removeprefix(prefix).lower() for value in values}

"""Dicts of feature specs as the config that the parser compiles."""

from __future__ import annotations

import html
import os
import sys
from collections.abc import Mapping, MutableSequence
from pathlib import Path
from typing import Any, Literal, get_args

from google.protobuf import json_format, text_format
from google.protobuf.message import Message

from exparse.errors import InvalidSpecError, NoFilesError
from exparse.extension import native
from exparse.protos.messages import message_class
from exparse.specs.features import Spec, serialize
from exparse.specs.from_message import spec_of

Specs = Mapping[str, Any]
Section = tuple[tuple[str | bytes, bytes], ...]
SectionName = Literal["features", "feature_lists", "item_features"]

_SECTIONS: tuple[SectionName, ...] = get_args(SectionName)
_Config = message_class("Config")
# Serializing a smaller message again is quicker than seeing who holds it.
_LARGE_BYTES = 1 << 16


class Resends:
    """Counts the calls that carry a config although its ID is known.

    Calls go round the replicas, so the one that is resent after a miss reaches the next replica
    and not the one that missed. Further calls carry the config too, twice as many with each miss,
    until they come full circle. A race between threads only changes the count a little.
    """

    _MOST = 1024

    def __init__(self) -> None:
        self._span, self._left = 1, 0

    def note_miss(self) -> None:
        if self._left <= 0:
            self._left, self._span = self._span, min(2 * self._span, self._MOST)

    def take(self) -> bool:
        if self._left <= 0:
            return False
        self._left -= 1
        return True


class FrozenConfig:
    """What calls use: a config that can no longer change, and so can keep its ID."""

    def __init__(self, serialized: bytes, bytes_names: list[tuple[str, bytes]]) -> None:
        #: The ``exparse.v1.Config``.
        self.serialized = serialized
        #: Its ID, once a server has told it.
        self.id: str | None = None
        self.resends = Resends()
        #: Its compiled form, once it has been used in this process.
        self.compiled: Any = None
        self._bytes_names = bytes_names

    @property
    def memory_bytes(self) -> int:
        # The cache's key has the same bytes again.
        plan_bytes: int = 0 if self.compiled is None else self.compiled.plan.memory_bytes
        return 2 * len(self.serialized) + plan_bytes

    def uncompiled(self) -> FrozenConfig:
        """A copy that keeps no plan alive."""
        twin = FrozenConfig(self.serialized, self._bytes_names)
        twin.id = self.id
        return twin

    def restore_names(self, result: Any) -> None:
        """Keys a result's features as they were given, where that was by `bytes`."""
        for field, name in self._bytes_names:
            parts = result if isinstance(result, tuple) else (result,)
            for part in parts[:1] if field == "features" else parts[1:]:
                if isinstance(part, dict) and name.decode() in part:
                    part[name] = part.pop(name.decode())


class Config:
    """Features, converted once. It goes wherever a dict of features does.

    Parameters
    ----------
    features
        An Example's features, or the context of the other kinds of record.
    feature_lists
        A SequenceExample's feature lists.
    item_features
        The features of a ranking list's items.
    kind
        "example", "sequence_example" or "example_list". By default it follows from the above.
    value_statistics
        Has the server export the mean and deviation of numeric features, which reveal values.

    >>> Config({"age": FixedLenFeature([], "int64")}).save("configs/ranker.json")
    """

    def __init__(
        self,
        features: Specs | None = None,
        feature_lists: Specs | None = None,
        item_features: Specs | None = None,
        *,
        kind: str | None = None,
        value_statistics: bool = False,
    ) -> None:
        self._message = _Config(kind=kind, value_statistics=value_statistics)
        self._frozen: FrozenConfig | None = None
        self._may_have_changed = False
        self._bytes_names: list[tuple[str, bytes]] = []
        self._add_section("features", serialize_section(features))
        self._add_section("feature_lists", serialize_section(feature_lists))
        self._add_section("item_features", serialize_section(item_features))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Config:
        """Reads a config file, a TFX schema or TFDS's features.json, as the commands do."""
        try:
            os.stat(path)
            serialized = native.read_config(os.fsencode(path))
        except FileNotFoundError as cause:
            raise NoFilesError(cause.errno, cause.strerror, cause.filename) from None
        return cls.from_serialized(serialized)

    @classmethod
    def from_serialized(cls, serialized: bytes) -> Config:
        """The config of a serialized ``exparse.v1.Config``."""
        config = cls()
        config._message.MergeFromString(serialized)
        return config

    @classmethod
    def of_sections(cls, kind: str, outer: Section, inner: Section) -> Config:
        """A config of specs that are serialized already."""
        config = cls(kind=kind)
        config._add_section("features", outer)
        config._add_section("item_features" if kind == "example_list" else "feature_lists", inner)
        return config

    @property
    def message(self) -> Any:
        """The ``exparse.v1.Config``. A change to it applies to the calls and streams after it.

        While you hold a reference to it or to a part of it, each call serializes it to see changes.
        """
        self._may_have_changed = True
        return self._message

    @property
    def id(self) -> str | None:
        """The config's ID, once it has been used here or on a server."""
        frozen = self.freeze()
        return frozen.id if frozen.compiled is None else str(frozen.compiled.plan.id)

    def specs(self, section: SectionName = "features") -> dict[str, Spec]:
        """A new dict of the specs in one section, to edit and make another config of.

        >>> Config(config.specs() | {"city": FixedLenFeature([], "string", "")})
        """
        if section not in _SECTIONS:
            raise ValueError(f"a section is one of {', '.join(_SECTIONS)}, and not {section!r}")
        messages = getattr(self._message, section)
        return {one.name: spec_of(one, section == "feature_lists") for one in messages}

    def __repr__(self) -> str:
        lines = []
        for section in _SECTIONS:
            if own := self.specs(section):
                lines += [f"{section}={{", *(f"    {n!r}: {s!r}," for n, s in own.items()), "},"]
        for option in ("kind", "value_statistics"):
            if value := getattr(self._message, option):
                lines.append(f"{option}={value!r},")
        return "\n    ".join(["Config(", *lines]) + "\n)" if lines else "Config()"

    def _repr_html_(self) -> str:
        def row(tag: str, *cells: str) -> str:
            start = f'<{tag} style="text-align:left">'
            return "<tr>" + "".join(f"{start}{html.escape(c)}</{tag}>" for c in cells) + "</tr>"

        rows = "".join(
            row("td", section, name, repr(spec))
            for section in _SECTIONS
            for name, spec in self.specs(section).items()
        )
        heading = row("th", "SECTION", "FEATURE", "SPEC")
        return f"<table><thead>{heading}</thead><tbody>{rows}</tbody></table>"

    def copy(self) -> Config:
        """The config as it is now, which later changes to this one leave alone."""
        twin = Config()
        twin._message.CopyFrom(self._message)
        twin._bytes_names, twin._frozen = self._bytes_names, self.freeze()
        return twin

    def freeze(self) -> FrozenConfig:
        """The config as it is now. It is the same object for as long as nothing changes."""
        if self._frozen is None or self._may_have_changed:
            serialized = self._message.SerializeToString()
            if self._frozen is None or serialized != self._frozen.serialized:
                self._frozen = FrozenConfig(serialized, self._bytes_names)
            # The message can change only through a reference that `message` gave out.
            if self._may_have_changed and len(serialized) > _LARGE_BYTES:
                self._may_have_changed = self._is_message_held()
        return self._frozen

    def _is_message_held(self) -> bool:
        """True if other code may have a reference to the message, or to any part of it."""
        # Reference counts differ between Python releases, so each is compared with that of an
        # object which only a list holds. The message itself has one more, from this config.
        unheld, pending, ours = [object()], [self._message], 1
        while pending:
            if sys.getrefcount(pending[-1]) > sys.getrefcount(unheld[-1]) + ours:
                return True
            ours = 0
            pending += _parts_of(pending.pop())
        return False

    def _add_section(self, field: str, section: Section) -> None:
        """Adds serialized specs to one of the lists of features."""
        for name, serialized in section:
            spec = getattr(self._message, field).add()
            spec.MergeFromString(serialized)
            try:
                spec.name = name
            except (TypeError, ValueError) as cause:
                raise invalid_spec(name, "a name must be text") from cause
            if isinstance(name, bytes):
                self._bytes_names.append((field, name))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a config file: JSON if the name ends in ".json", and else text format."""
        if Path(path).suffix.lower() == ".json":
            text = json_format.MessageToJson(self._message, preserving_proto_field_name=True) + "\n"
        else:
            text = text_format.MessageToString(self._message, as_utf8=True)
        Path(path).write_text(text, encoding="utf-8")

    def __getstate__(self) -> tuple[bytes, list[tuple[str, bytes]]]:
        # The message's class is made at run time, and so cannot be pickled.
        return self.freeze().serialized, self._bytes_names

    def __setstate__(self, state: tuple[bytes, list[tuple[str, bytes]]]) -> None:
        self._message, self._bytes_names = _Config.FromString(state[0]), state[1]
        self._frozen, self._may_have_changed = None, False


def invalid_spec(name: Any, cause: object) -> InvalidSpecError:
    error = InvalidSpecError(f"feature {name!r}: {cause}")
    error.reason, error.feature = "invalid_config", name
    return error


def serialize_section(features: Specs | None) -> Section:
    if features is not None and not isinstance(features, Mapping):
        raise InvalidSpecError(f"the features must be a dict, not a {type(features).__name__}")
    section = []
    for name, spec in (features or {}).items():
        try:
            section.append((name, serialize(spec)))
        except (TypeError, ValueError, OverflowError) as cause:
            raise invalid_spec(name, cause) from cause
    return tuple(section)


def _parts_of(node: Any) -> list[Any]:
    """The messages and repeated fields directly inside a message or a repeated field.

    An unset message is left out, since a reference to it is also one to its parent.
    """
    if not isinstance(node, Message):
        return list(node) if node and isinstance(node[0], Message) else []
    parts = {field.name: getattr(node, field.name) for field in node.DESCRIPTOR.fields}
    return [
        part
        for name, part in parts.items()
        if isinstance(part, MutableSequence) or (isinstance(part, Message) and node.HasField(name))
    ]

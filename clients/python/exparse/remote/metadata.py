"""gRPC metadata, and the part of it that travels inside a request too."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from exparse.parsing.records import GivenMetadata
from exparse.protos.messages import message_class

_ParseRequest = message_class("ParseRequest")
_KEY = re.compile(r"[a-z0-9_.-]+")
_PRINTABLE = re.compile(r"[ -~]*")
_CALLER, _TRACEPARENT = "exparse-caller", "traceparent"


def _checked(key: str, value: str | bytes) -> tuple[str, str | bytes]:
    if not _KEY.fullmatch(key := key.lower()):
        raise ValueError(
            f"a metadata key has only letters, digits, '-', '_' and '.', unlike {key!r}"
        )
    if key.endswith("-bin"):
        return key, value.encode() if isinstance(value, str) else bytes(value)
    if not isinstance(value, str) or not _PRINTABLE.fullmatch(value):
        raise ValueError(
            f"the metadata {key!r} must be printable ASCII, or have a key that ends in -bin"
        )
    return key, value


class Metadata(NamedTuple):
    pairs: tuple[tuple[str, str | bytes], ...] = ()
    #: The serialized fields of a request that name its caller and its trace. They reach the server
    #: through shared memory too, and with each batch of a stream.
    fields: bytes = b""

    @staticmethod
    def of_client(caller: str | None, given: GivenMetadata) -> Metadata:
        metadata = Metadata().updated(given)
        if not caller:
            return metadata
        if _PRINTABLE.fullmatch(caller):
            return metadata.updated({_CALLER: caller})
        return metadata._replace(
            fields=metadata.fields + _ParseRequest(caller=caller).SerializeToString()
        )

    def updated(self, given: GivenMetadata) -> Metadata:
        """A copy in which `given` replaces the values of its keys."""
        if not given:
            return self
        new = [_checked(*pair) for pair in (given.items() if isinstance(given, Mapping) else given)]
        values = dict(new)
        # Of a field that is given twice, the last counts.
        labels = _ParseRequest(caller=values.get(_CALLER), traceparent=values.get(_TRACEPARENT))
        kept = (pair for pair in self.pairs if pair[0] not in values)
        return Metadata((*kept, *new), self.fields + labels.SerializeToString())

"""One batch of records on its way to a server."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

from exparse.parsing.records import Options, Records, list_names, list_records, skips
from exparse.protos.messages import message_class
from exparse.remote import heap, response
from exparse.specs.config import FrozenConfig, Resends
from exparse.specs.resolve import check_kind

if TYPE_CHECKING:
    from exparse._native import Response

#: The default for a call, in seconds.
TIMEOUT = 30.0

_ParseRequest = message_class("ParseRequest")
_CONFIG_TAG, _RECORDS_TAG = b"\x12", b"\x1a"
_MAX_CACHED_LENGTH = 1 << 16
_MAX_SECONDS = 1e8


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


class _Prefixes(dict[int, bytes]):
    """The tag and length that go before a record, by length."""

    def __missing__(self, length: int) -> bytes:
        prefix = _RECORDS_TAG + _varint(length)
        if length < _MAX_CACHED_LENGTH:
            self[length] = prefix
        return prefix


_prefixes = _Prefixes()


def seconds(timeout: float | None, default: float) -> float:
    """A timeout that gRPC and the clocks can hold, however long the one given."""
    return min(default if timeout is None else timeout, _MAX_SECONDS)


class Request(NamedTuple):
    """A request's message: some serialized fields, and then any records of a ParseRequest."""

    fields: bytes
    records: list[bytes]

    def join(self) -> bytes:
        # This copies each record once. Through a message it would be twice.
        parts = [self.fields] * (2 * len(self.records) + 1)
        parts[1::2] = map(_prefixes.__getitem__, map(len, self.records))
        parts[2::2] = self.records
        message = b"".join(parts)
        heap.make_room(len(message))
        return message


@functools.lru_cache(maxsize=256)
def _options(config_id: str | None, scalar: bool, skip: bool, statistics: bool) -> bytes:
    request = _ParseRequest(
        config_id=config_id,
        single=scalar,
        skip_bad_records=skip,
        statistics=statistics,
        encoding="ENCODING_SHARED_BUFFER",
        compact_indices=True,
        smallest_indices=True,
        step_counts=True,
    )
    return bytes(request.SerializeToString())


class Batch:
    """Encodes a request, as often as it must be sent, and decodes its response.

    `kind` is the kind of record that the caller expects, if any.
    """

    def __init__(
        self,
        config: FrozenConfig | str,
        records: Records,
        options: Options,
        kind: str | None = None,
        names: Any = None,
        single: bool = False,
    ) -> None:
        self._skip = bool(options) and skips(options)
        self._statistics = bool(options.get("statistics"))
        self._records, self._scalar = list_records(records, single)
        self.timeout = options.get("timeout")
        self._config, self._kind, self._single = config, kind, single
        self._names = b""
        if names is not None:
            self._names = _ParseRequest(record_names=list_names(names)).SerializeToString()

    @property
    def resends(self) -> Resends | None:
        """None if there is only a name or an ID to send."""
        return self._config.resends if isinstance(self._config, FrozenConfig) else None

    def encode(self, with_config: bool = False) -> Request:
        """The request. It carries the config if asked to, or if its ID is not yet known."""
        config, fields = self._config, self._names
        config_id = config if isinstance(config, str) else config.id
        if isinstance(config, FrozenConfig) and (with_config or config_id is None):
            config_id, fields = (
                None,
                fields + _CONFIG_TAG + _varint(len(config.serialized)) + config.serialized,
            )
        options = _options(config_id, self._scalar, self._skip, self._statistics)
        return Request(fields + options, self._records)

    def decode(self, answer: bytes | Response) -> Any:
        """The result in a response, which shared memory has read already."""
        result = response.assemble(
            response.read(answer) if isinstance(answer, bytes) else answer,
            len(self._records),
            self._scalar,
            # Of the single-record methods, only the one for sequences has a part to drop.
            with_lengths=not self._single,
            with_details=self._skip or self._statistics,
        )
        check_kind(result.kind, self._kind)
        if isinstance(self._config, FrozenConfig):
            self._config.id = result.config_id
            self._config.restore_names(result)
        return result

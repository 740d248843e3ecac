"""One batch of records on its way to a server."""

from __future__ import annotations

import functools
import time
from typing import TYPE_CHECKING, Any, NamedTuple

from google.protobuf import empty_pb2
from google.protobuf.message import DecodeError

from exparse import errors, extension
from exparse.parsing.records import (
    Options,
    Records,
    Runs,
    context_of,
    each_record,
    list_names,
    list_runs,
    skips,
)
from exparse.protos.messages import message_class
from exparse.remote import heap, response
from exparse.remote.metadata import Metadata
from exparse.specs.config import FrozenConfig, Resends
from exparse.specs.resolve import check_kind

if TYPE_CHECKING:
    from exparse._native import Response

#: The default for a call, in seconds.
TIMEOUT = 30.0

_ParseRequest = message_class("ParseRequest")
# A SharedContext has the first three too, and its third is its own record.
_ID_TAG, _CONFIG_TAG, _RECORDS_TAG, _WITH_CONTEXT_TAG = b"\x0a", b"\x12", b"\x1a", b"\x62"
# Through shared memory, narrowing and widening would take longer than the copies that they save.
_FOR_GRPC = _ParseRequest(narrow_integers=True).SerializeToString()
_MAX_MESSAGE_BYTES = 2**31 - 1
_MAX_CACHED_LENGTH = 1 << 16
_MAX_SECONDS = 1e8


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _field(tag: bytes, content: bytes) -> bytes:
    return tag + _varint(len(content)) + content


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


def _frame_in_python(fields: bytes, records: Runs) -> bytes:
    # This copies each record once. Through a message it would be twice.
    parts = [fields] * (2 * len(records) + 1)
    parts[1::2] = map(_prefixes.__getitem__, map(len, records))
    parts[2::2] = records
    return b"".join(parts)


_frame = extension.native.frame_request if extension.is_installed() else _frame_in_python


class Request(NamedTuple):
    """A request's message: some serialized fields, and then any records of a ParseRequest."""

    fields: bytes
    records: Runs
    grpc_fields: bytes = b""
    metadata: Metadata | None = None  # None for the client's own.

    def join(self) -> bytes:
        """The whole message, for gRPC."""
        message = _frame(self.grpc_fields + self.fields, self.records)
        heap.make_room(len(message))
        return message


class ClientState:
    """What all the batches of one client share."""

    # By then a rollout may have replaced the server.
    _JOIN_SECONDS = 60.0

    def __init__(self, metadata: Metadata) -> None:
        self.metadata = metadata
        self._joins_until = 0.0

    def joins_contexts(self) -> bool:
        """True for a while after a server turned out to know no shared contexts."""
        return time.monotonic() < self._joins_until

    def note_lack_of_contexts(self) -> None:
        self._joins_until = time.monotonic() + self._JOIN_SECONDS


@functools.lru_cache(maxsize=256)
def _id_field(config_id: str) -> bytes:
    return _field(_ID_TAG, config_id.encode())


@functools.cache
def _options(scalar: bool, skip: bool, statistics: bool) -> bytes:
    request = _ParseRequest(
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

    `kind` is the kind of record that the caller expects, if any. A stream gives the `metadata` that
    it has made of the options already.
    """

    def __init__(
        self,
        config: FrozenConfig | str,
        records: Records,
        options: Options,
        client: ClientState,
        kind: str | None = None,
        names: Any = None,
        single: bool = False,
        metadata: Metadata | None = None,
    ) -> None:
        self._skip = bool(options) and skips(options)
        self._statistics = bool(options.get("statistics"))
        self._records, self._count, self._scalar = list_runs(records, single)
        self._context, self._client = context_of(options) if options else b"", client
        self._metadata = metadata or client.metadata.updated(options.get("metadata"))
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
        config = self._config
        config_id = config if isinstance(config, str) else config.id
        if isinstance(config, FrozenConfig) and (with_config or config_id is None):
            source = _field(_CONFIG_TAG, config.serialized)
        else:
            source = _id_field(config_id)
        if self._context and self._client.joins_contexts():
            self._join_context()
        if self._context:
            source = _field(_WITH_CONTEXT_TAG, source + _field(_RECORDS_TAG, self._context))
        options = _options(self._scalar, self._skip, self._statistics)
        fields = self._metadata.fields + source + self._names + options
        return Request(fields, self._records, _FOR_GRPC, self._metadata)

    def note_refusal(self, error: errors.Error) -> bool:
        """True if the server knows no contexts. `encode` then joins the context to each record."""
        # Such a server does not see the config, which is sent inside the context's field.
        is_lack = error.reason == "invalid_request" and "neither config nor config_id" in str(error)
        if is_lack and self._context:
            self._client.note_lack_of_contexts()
        return is_lack and bool(self._context)

    def _join_context(self) -> None:
        if len(self._context) * self._count > _MAX_MESSAGE_BYTES:
            error = errors.LimitError(
                "the server is too old to take a shared context, and a copy of it before each "
                "record would not fit a request"
            )
            error.code, error.reason, error.limit = (
                "RESOURCE_EXHAUSTED",
                "limit",
                "max-request-bytes",
            )
            raise error
        try:
            empty_pb2.Empty.FromString(self._context)
        except DecodeError:
            # A record's bytes could complete a context that is cut short. None can mend this.
            self._context = b"\0"
        self._records = [self._context + record for record in each_record(self._records)]
        self._context = b""

    def decode(self, answer: bytes | Response) -> Any:
        """The result in a response, which shared memory has read already."""
        result = response.assemble(
            response.read(answer) if isinstance(answer, bytes) else answer,
            self._count,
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

"""What can go wrong."""

from __future__ import annotations

from typing import Any

from google.protobuf.message import DecodeError

from exparse.protos.messages import enum_words, message_class


class Error(Exception):
    """Any failure of exparse. An attribute is None where it does not apply."""

    #: The name of the gRPC status code, such as "INVALID_ARGUMENT".
    code: str | None = None
    #: The cause, such as "dtype" or "missing".
    reason: str | None = None
    #: The name of the feature at fault.
    feature: str | None = None
    #: The server flag or the option that refused the request, such as "max-request-bytes".
    limit: str | None = None
    #: The file at fault, its record's number from 0, and that record's offset after decompression.
    file: str | None = None
    record: int | None = None
    offset: int | None = None


class InvalidSpecError(Error, ValueError):
    """The features or the config are not valid."""


class InvalidRecordError(Error, ValueError):
    """A record is damaged, or does not match the features."""

    #: The record's position in its batch.
    index: int
    #: The record's name, if the call gave names.
    record_name: str | None
    #: What the record has, what the spec expects, and the likely cause if one is plain.
    found: str
    expected: str
    hint: str | None
    #: The first few other features that fail in the same record.
    other_features: list[str]
    #: True if the fault lies in the batch's shared context.
    in_context: bool


class UnknownConfigError(Error):
    """The server has no config with that name or ID."""


class LimitError(Error):
    """The request is past one of the server's size limits. It is never retried."""


class UnavailableError(Error):
    """The server stayed unreachable or overloaded until the timeout, or memory ran out."""


class DeadlineExceededError(Error, TimeoutError):
    """The server did not answer in time."""


class ClosedError(Error, ValueError):
    """The client was closed, before the call or during it."""


class ForkError(Error, RuntimeError):
    """This process was forked during a call, and so cannot use gRPC."""


class ConversionError(Error, ValueError):
    """Data cannot take the form that was asked for without losing a value."""

    #: In encoding, the row at fault. `feature` is its column.
    index: int | None = None


class TFRecordError(Error):
    """A TFRecord file cannot be read on. `file`, `record` and `offset` say where."""


class WriteError(Error, OSError):
    """A file cannot be written. Any older file of that name is as it was."""


class NoFilesError(Error, FileNotFoundError):
    """A path or a pattern stands for no files."""


class MissingExtensionError(Error):
    """This install has only the remote clients."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*arguments or [_WHAT_TO_INSTALL])


class MissingFunctionError(MissingExtensionError, AttributeError):
    """The same for a function of the package, so that `hasattr` tells if it is there."""


_WHAT_TO_INSTALL = (
    "this install of exparse has only the remote clients. To parse or encode in this process, "
    "install the whole package: the manylinux wheel, or `pip install .` in the top folder of "
    "exparse's repository"
)
_ErrorMessage = message_class("Error")
_StatusDetails = message_class("StatusDetails")
_REASONS = enum_words("Reason", "REASON_")
# By number. Asking gRPC for them would import it.
_CODE_NAMES = """OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS
    PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED
    INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED"""
_CODES = dict(enumerate(_CODE_NAMES.split()))
_TYPES: dict[str | None, type[Error]] = {
    "invalid_config": InvalidSpecError,
    "unknown_config": UnknownConfigError,
    "limit": LimitError,
    "DEADLINE_EXCEEDED": DeadlineExceededError,
    # Overload, and the ways in which a connection or a proxy on it breaks.
    **dict.fromkeys(
        ["RESOURCE_EXHAUSTED", "UNAVAILABLE", "CANCELLED", "INTERNAL", "UNKNOWN"], UnavailableError
    ),
}


def from_message(message: Any, **place: Any) -> Error:
    """The exception for an ``exparse.v1.Error``. `place` is its `file`, `record` and `offset`."""
    code, reason = _CODES.get(message.code), _REASONS.get(message.reason or -1)
    kind = _TYPES.get(reason, _TYPES.get(code, Error))
    fields = {
        "feature": message.feature if message.HasField("feature") else None,
        "limit": message.limit or None,
    }
    if message.HasField("record_index"):
        kind = InvalidRecordError
        fields |= {
            "index": message.record_index,
            "record_name": message.record_name or None,
            "found": message.found,
            "expected": message.expected,
            "hint": message.hint or None,
            "other_features": list(message.other_features),
            "in_context": message.in_context,
        }
    elif place:
        kind = NoFilesError if code == "NOT_FOUND" else TFRecordError
    error = kind(message.message)
    vars(error).update(fields, **place, code=code, reason=reason)
    return error


def from_bytes(serialized: bytes, **place: Any) -> Error:
    """The same for the serialized message, which is how the extension raises its errors."""
    return from_message(_ErrorMessage.FromString(serialized), **place)


def from_call(call: Any) -> Error:
    """The exception for a ``grpc.RpcError``."""
    message = _ErrorMessage(code=call.code().value[0], message=call.details() or call.code().name)
    if call.code().name == "RESOURCE_EXHAUSTED" and "larger than max" in message.message:
        message.reason, message.limit = "REASON_LIMIT", "max-request-bytes"
        message.message = (
            f"the request is over the server's limit ({message.limit}): {message.message}"
        )
    for key, value in call.trailing_metadata() or ():
        if key == "grpc-status-details-bin":
            try:
                for detail in _StatusDetails.FromString(value).details:
                    if detail.type_url.endswith("/exparse.v1.Error"):
                        message = _ErrorMessage.FromString(detail.value)
            except DecodeError:
                break  # A proxy's details, in a form of its own.
    return from_message(message)

"""Turns the bytes of a ParseResponse into arrays that view them."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from exparse import errors, extension
from exparse.protos.messages import enum_words, message_class
from exparse.remote import heap
from exparse.results.features import ROLES, Features, Layout, Parts
from exparse.results.tensors import Array, StringArray
from exparse.specs import cache

if TYPE_CHECKING:
    from exparse._native import Details, Response

ParseResponse = message_class("ParseResponse")
_DTYPES = {
    number: None if word == "string" else np.dtype(word).newbyteorder("<")
    for number, word in enum_words("DataType", "DATA_TYPE_").items()
    if number
}
_INDICES = next(number for number, word in ROLES.items() if word == "indices")
_OFFSETS = np.dtype("<i4")
# The tag of `buffer_start`, which comes first and says where the tensors' buffer is.
_BUFFER_START_TAG = b"\x4d"
_BUFFER_ALIGNMENT = 64
_MAX_CACHED_HEAD_BYTES = 1 << 16
_RAMP_VALUES = 1 << 16


def read(data: bytes) -> Response:
    """Raises the error in the response, if it has one."""
    heap.make_room(len(data))
    return (
        extension.native.read_response(data) if extension.is_installed() else read_with_numpy(data)
    )


def _details(message: Any) -> Details:
    valid = np.frombuffer(message.valid, np.uint8) if message.valid else None
    refused: list[Any] = list(map(errors.from_message, message.record_errors))
    if not message.HasField("statistics"):
        return valid, refused, None
    counts = message.statistics
    return (
        valid,
        refused,
        (np.array(counts.features, np.uint32), np.array(counts.values, np.uint32)),
    )


def assemble(
    response: Response, count: int, scalar: bool, with_lengths: bool, with_details: bool
) -> Features | Parts:
    """The result for `count` records. The details are valid rows, errors and statistics."""
    arrays, config_id, head = response
    # An older server gives fewer tensors.
    key = config_id, scalar, len(arrays)
    if not isinstance(layout := cache.shared.get(key), Layout):
        message = ParseResponse.FromString(head)
        outputs = [
            (out.name, out.feature if out.HasField("feature") else out.name, out.section, out.role)
            for out in message.outputs
        ]
        layout = Layout(config_id, message.kind, outputs, scalar)
        cache.shared.put(key, layout)
    details = _details(ParseResponse.FromString(head)) if with_details else None
    return layout.assemble(arrays, details, count, with_lengths)


def _read_head(head: bytes) -> tuple[str, list[tuple[Any, ...]], list[tuple[int, Any]], list[int]]:
    """The config's ID, each tensor's place, the narrowed tensors with their true dtypes, and the
    tensors that are row splits in place of indices."""
    message = ParseResponse.FromString(head)
    if message.HasField("error"):
        raise errors.from_message(message.error)
    regions, narrowed, compact = [], [], []
    # The buffer starts at the first aligned byte after its own tag and length.
    base = (len(head) // _BUFFER_ALIGNMENT + 1) * _BUFFER_ALIGNMENT
    for index, output in enumerate(message.outputs):
        region = output.region
        dtype, shape = _DTYPES[region.stored_dtype or region.dtype], tuple(region.shape[:])
        size, offsets = (region.size, base + region.string_offsets) if dtype is None else (0, 0)
        regions.append((shape, dtype, base + region.offset, size, offsets))
        if region.stored_dtype:
            narrowed.append((index, _DTYPES[region.dtype]))
        if len(shape) == 1 and output.role == _INDICES:
            compact.append(index)
    return message.config_id, regions, narrowed, compact


# Dense features at a steady batch size give the same head every time.
_cached_head = functools.lru_cache(maxsize=32)(_read_head)


def _strings(
    data: bytes, shape: tuple[int, ...], start: int, size: int, offsets: int
) -> StringArray:
    ends: Array = np.ndarray((math.prod(shape) + 1,), _OFFSETS, data, offsets)
    return StringArray(shape, ends, memoryview(data)[start : start + size])


def _make_ramp(count: int) -> Array:
    """The pairs (0, i)."""
    return np.outer(np.arange(count, dtype=np.int64), [0, 1])


_cached_ramp = functools.cache(lambda: _make_ramp(_RAMP_VALUES))


def _index_pairs(splits: Array) -> Array:
    """(record, position) for each value, from the row splits that are sent in their place."""
    # Value i of a row that starts at s is at (row, -s) + (0, i). That is two passes in all.
    starts, ramp = splits[:-1], _cached_ramp()
    rows = np.empty((len(starts), 2), np.int64)
    rows[:, 0] = ramp[: len(rows), 1] if len(rows) <= len(ramp) else np.arange(len(rows))
    np.negative(starts, out=rows[:, 1])
    pairs = rows.repeat(splits[1:] - starts, axis=0)
    pairs += ramp[: len(pairs)] if len(pairs) <= len(ramp) else _make_ramp(len(pairs))
    return pairs


def read_with_numpy(data: bytes) -> Response:
    """As `read`, for the remote-only package."""
    head = data[: int.from_bytes(data[1:5], "little")] if data[:1] == _BUFFER_START_TAG else data
    read_head = _cached_head if len(head) < _MAX_CACHED_HEAD_BYTES else _read_head
    config_id, regions, narrowed, compact = read_head(head)
    arrays: list[Any] = [
        _strings(data, shape, at, size, offsets)
        if dtype is None
        else np.ndarray(shape, dtype, data, at)
        for shape, dtype, at, size, offsets in regions
    ]
    for index, dtype in narrowed:
        arrays[index] = arrays[index].astype(dtype)
    for index in compact:
        arrays[index] = _index_pairs(arrays[index])
    return arrays, config_id, head

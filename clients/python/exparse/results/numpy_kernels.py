"""The conversions' kernels for the remote-only package. Tests compare them with the extension's."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from exparse.results.tensors import Array, Dense, StringArray


def _objects(items: list[Any], shape: tuple[int, ...]) -> Array:
    # As objects, because NumPy's own strings drop trailing zero bytes.
    array = np.empty(len(items), object)
    array[:] = items
    return array.reshape(shape)


def string_objects(strings: StringArray, errors: str | None) -> Array:
    """An array of `bytes`, or of `str` if `errors` names a handler of ``bytes.decode``."""
    data = bytes(strings.data)
    pieces = [data[a:b] for a, b in itertools.pairwise(strings.offsets.tolist())]
    objects = _objects(pieces, strings.shape)
    return objects if errors is None else decode_objects(objects, errors)


def decode_objects(objects: Array, errors: str) -> Array:
    """A copy of an array of objects, with `str` in place of each `bytes`."""
    items = [s.decode("utf-8", errors) if isinstance(s, bytes) else s for s in objects.flat]
    return _objects(items, objects.shape)


def split_list(items: list[Any], splits: Array) -> list[list[Any]]:
    return [items[start:end] for start, end in itertools.pairwise(splits.tolist())]


def row_splits(indices: Array, dims: Sequence[int], starts: Array | None) -> Array | None:
    """A sparse tensor's innermost row splits, or None unless each row is filled from its start.

    `dims` is its shape without the last size. If `starts` is given, record ``i`` has only the steps
    from ``starts[i]`` to ``starts[i + 1]``, in place of ``dims[1]``.
    """
    *outer, inner = indices.T
    if any(
        ((column < 0) | (column >= size)).any() for column, size in zip(outer, dims, strict=True)
    ):
        return None
    rows, count = np.zeros_like(inner), math.prod(dims)
    if starts is not None:
        rows, count = starts[outer[0]] + outer[1], int(starts[-1]) * math.prod(dims[2:])
        if (rows >= starts[outer[0] + 1]).any():
            return None
    for column, size in list(zip(outer, dims, strict=True))[0 if starts is None else 2 :]:
        rows = rows * size + column
    splits = np.concatenate([[0], np.bincount(rows, minlength=count).cumsum()])
    return splits if np.array_equal(splits[rows] + inner, np.arange(len(inner))) else None


def pad(values: Array, splits: Sequence[Array], widths: Sequence[int], fill: Array) -> Array:
    """A dense array of numbers, whose rows at each level of `splits` are padded to that width."""
    places = np.arange(len(splits[0]) - 1)
    shape = (len(places), *widths, *values.shape[1:])
    for level, width in zip(splits, widths, strict=True):
        places = np.repeat(places * width - level[:-1], np.diff(level)) + np.arange(level[-1])
    dense = np.full((math.prod(shape[: len(widths) + 1]), *values.shape[1:]), fill, values.dtype)
    dense[places] = values
    return dense.reshape(shape)


def arrow_array(values: Dense, splits: Sequence[Array], validity: Array | None, utf8: bool) -> Any:
    """One column. `validity` is a bitmap of its elements. See also `export_arrow`."""
    import pyarrow as pa

    buffer = pa.py_buffer
    if isinstance(values, StringArray):
        kind, buffers = (
            pa.string() if utf8 else pa.binary(),
            [buffer(values.offsets), buffer(values.data)],
        )
    elif values.dtype == bool:
        kind, buffers = pa.bool_(), [buffer(np.packbits(values.reshape(-1), bitorder="little"))]
    else:
        kind, buffers = pa.from_numpy_dtype(values.dtype), [buffer(values.reshape(-1))]
    length, children = values.size, None
    # From the inside out: the size of a fixed dimension, or the row splits of a ragged one.
    for axis, level in reversed([*enumerate(splits), *enumerate(values.shape[1:], 1)]):
        children = [pa.Array.from_buffers(kind, length, [None, *buffers], children=children)]
        if isinstance(level, int):
            kind, buffers, length = pa.list_(kind, level), [], math.prod(values.shape[:axis])
        else:
            lists = pa.list_ if level.dtype == np.int32 else pa.large_list
            kind, buffers, length = lists(kind), [buffer(level)], len(level) - 1
    bitmap = None if validity is None else buffer(validity)
    return pa.Array.from_buffers(kind, length, [bitmap, *buffers], children=children)

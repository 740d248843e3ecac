"""Results in other forms. Each function takes one value, or a whole dict or tuple of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from exparse.tensors import Array, RaggedTensor, SparseTensor, StringArray


def _each(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: convert(part) for name, part in value.items()}
    if isinstance(value, tuple) and not isinstance(value, SparseTensor):
        return tuple(_each(convert, part) for part in value)
    return convert(value)


def _coordinates(value: SparseTensor | RaggedTensor) -> tuple[list[Array], list[int]]:
    """Where each value goes, dimension by dimension, and the shape that holds them all."""
    if isinstance(value, SparseTensor):
        columns = list(value.indices.T)
        sizes = zip(value.dense_shape.tolist(), columns, strict=True)
        return columns, [size if size >= 0 else int(c.max(initial=-1)) + 1 for size, c in sizes]
    shape = [len(value.row_splits) - 1]
    columns = [np.arange(shape[0])]
    for splits in value.nested_row_splits:
        lengths = np.diff(splits)
        columns = [np.repeat(column, lengths) for column in columns]
        columns.append(np.arange(splits[-1]) - np.repeat(splits[:-1], lengths))
        shape.append(int(lengths.max(initial=0)))
    return columns, shape


def to_dense(value: Any, default: Any = None) -> Any:
    """NumPy arrays, with `default` (zero or b"") where a sparse or ragged tensor has no value.

    >>> to_dense(result["tags"])
    array([[b'a', b'b'], [b'c', b'']], dtype=object)
    """

    def convert(tensor: Any) -> Array:
        if not isinstance(tensor, SparseTensor | RaggedTensor):
            return np.asarray(tensor)
        values = np.asarray(
            tensor.values if isinstance(tensor, SparseTensor) else tensor.flat_values
        )
        columns, shape = _coordinates(tensor)
        dense = np.empty((*shape, *values.shape[1:]), values.dtype)
        dense.fill(default if default is not None else b"" if values.dtype == object else 0)
        dense[tuple(columns)] = values
        return dense

    return _each(convert, value)


def _as_ragged(tensor: SparseTensor) -> Any:
    """The rows of a sparse tensor whose values fill each row from its start."""
    *outer, inner = tensor.indices.T
    dims = tensor.dense_shape.tolist()[:-1]
    filled = min(dims, default=0) >= 0
    if filled:
        rows = np.ravel_multi_index(outer, dims) if outer and len(inner) else np.zeros_like(inner)
        splits = np.concatenate([[0], np.bincount(rows, minlength=math.prod(dims)).cumsum()])
        filled = np.array_equal(splits[rows] + inner, np.arange(len(inner)))
    if not filled:
        raise ValueError(
            "this sparse tensor has gaps in its rows, which lists cannot show; use to_dense"
        )
    if not dims:
        return tensor.values
    uniform = (np.arange(math.prod(dims[:i]) + 1) * dims[i] for i in range(1, len(dims)))
    return RaggedTensor(tensor.values, (*uniform, splits))


def to_list(value: Any) -> Any:
    """Nested Python lists, with no padding added.

    >>> to_list(result["tags"])
    [[b'a', b'b'], [b'c']]
    """

    def convert(tensor: Any) -> Any:
        if isinstance(tensor, SparseTensor):
            tensor = _as_ragged(tensor)
        if not isinstance(tensor, RaggedTensor):
            return tensor.tolist()
        rows = convert(tensor.values)
        return [rows[start:end] for start, end in itertools.pairwise(tensor.row_splits.tolist())]

    return _each(convert, value)


def to_torch(value: Any) -> Any:
    """Copies into PyTorch tensors.

    A sparse tensor becomes a COO tensor, and a ragged one ``(flat_values, *nested_row_splits)``,
    which is what ``torch.nn.EmbeddingBag`` takes. Strings stay as they are.
    """
    import torch

    def convert(tensor: Any) -> Any:
        if isinstance(tensor, RaggedTensor):
            return tuple(map(convert, (tensor.flat_values, *tensor.nested_row_splits)))
        if isinstance(tensor, SparseTensor) and not isinstance(tensor.values, StringArray):
            indices, values = convert(tensor.indices.T), convert(tensor.values)
            return torch.sparse_coo_tensor(
                indices, values, _coordinates(tensor)[1], check_invariants=False
            )
        # A result is read-only, which PyTorch cannot promise.
        return torch.from_numpy(tensor.copy()) if isinstance(tensor, np.ndarray) else tensor

    return _each(convert, value)


def to_arrow(value: Any) -> Any:
    """Arrow arrays over the same memory, with one element per record.

    >>> pyarrow.table(to_arrow(result))
    """
    import pyarrow as pa

    def convert(tensor: Any) -> Any:
        if isinstance(tensor, SparseTensor):
            tensor = _as_ragged(tensor)
        if isinstance(tensor, RaggedTensor):
            lists = pa.ListArray if tensor.row_splits.dtype == np.int32 else pa.LargeListArray
            return lists.from_arrays(tensor.row_splits, convert(tensor.values))
        if isinstance(tensor, StringArray):
            buffers = [None, pa.py_buffer(tensor.offsets), pa.py_buffer(tensor.data)]
            array = pa.Array.from_buffers(pa.binary(), tensor.size, buffers)
        else:
            array = pa.array(tensor.reshape(-1))
        for axis in range(tensor.ndim - 1, 0, -1):
            kind = pa.list_(array.type, tensor.shape[axis])
            array = pa.Array.from_buffers(
                kind, math.prod(tensor.shape[:axis]), [None], children=[array]
            )
        return array

    return _each(convert, value)

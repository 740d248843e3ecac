"""Builds TensorFlow's ops out of those that ONNX Runtime runs, with the same results.

Each replacement here is for an op that tf2onnx lacks, or converts wrongly for some input.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from exparse.migrate.model import Model, Operation, Tensor
from exparse.migrate.steps import LOOKUPS

Attributes = Mapping[str, Any]
_Replacement = Callable[..., Any]
_REPLACEMENTS: dict[str, _Replacement] = {}
_MOST_TABLE_ROWS = 1 << 20


def make_op(kind: str, inputs: list[Tensor], attributes: Attributes) -> Sequence[Tensor]:
    """The outputs of such an op, or of its replacement, in the default graph."""
    if kind not in _REPLACEMENTS:
        return _plain(kind, inputs, attributes)
    outputs = _REPLACEMENTS[kind](attributes, *inputs)
    return outputs if isinstance(outputs, Sequence) else [outputs]


def _plain(kind: str, inputs: list[Tensor], attributes: Attributes) -> Sequence[Tensor]:
    outputs: Sequence[Tensor] = (
        tf.compat.v1.get_default_graph().create_op(kind, inputs, attrs=dict(attributes)).outputs
    )
    return outputs


def _replaces(*kinds: str) -> Callable[[_Replacement], _Replacement]:
    def register(replacement: _Replacement) -> _Replacement:
        _REPLACEMENTS.update(dict.fromkeys(kinds, replacement))
        return replacement

    return register


def _number(attributes: Attributes, name: str, default: int = 0) -> int:
    return int(attributes[name].i) if name in attributes else default


def _flag(attributes: Attributes, name: str) -> bool:
    return name in attributes and bool(attributes[name].b)


# Tables and variables


def take(table: list[Any], dtype: Any, positions: Tensor) -> Tensor:
    return tf.gather(tf.constant(np.array(table, dtype.as_numpy_dtype), dtype), positions)


def is_small_table(op: Operation, model: Model) -> bool:
    if op.type not in LOOKUPS or not op.inputs[1].dtype.is_integer:
        return False
    keys = model.table(op)
    return bool(keys) and max(keys) - min(keys) < _MOST_TABLE_ROWS


def look_up(op: Operation, model: Model, keys: Tensor) -> Tensor:
    """A lookup in a small table, by a row for each integer from its least key to its greatest."""
    table, default = model.table(op), model.constant(op.inputs[2]).item()
    least, greatest = min(table), max(table)
    rows = [table.get(key, default) for key in range(least, greatest + 1)]
    positions = tf.where((keys >= least) & (keys <= greatest), keys - least, len(rows))
    return take([*rows, default], op.outputs[0].dtype, positions)


def frozen_variable(handle: Tensor, model: Model) -> Tensor:
    """A variable that a loop or a condition reads. It becomes a constant before the conversion."""
    if handle.op.type != "VarHandleOp":
        raise model.refusal(
            next(op for op in handle.consumers() if op in model.operations),
            "it uses a table inside a loop or a condition; look the values up before that",
        )
    value = model.variable(handle, handle.op.get_attr("dtype"))
    return tf.compat.v1.Variable(value, use_resource=True).handle


# Negative indices, which ONNX counts from the end


def _never_negative(indices: Tensor) -> Tensor:
    """TensorFlow fails on a negative index. ONNX Runtime then fails too, on one past any end."""
    return tf.where(indices < 0, tf.constant(2**31 - 1, indices.dtype), indices)


@_replaces("ResourceGather", "GatherV2")
def _gather(attributes: Attributes, values: Tensor, indices: Tensor, axis: Any = None) -> Tensor:
    batch_dims = _number(attributes, "batch_dims")
    return tf.gather(values, _never_negative(indices), axis=axis, batch_dims=batch_dims)


@_replaces("OneHot")
def _one_hot(attributes: Attributes, indices: Tensor, depth: Tensor, on: Any, off: Any) -> Any:
    """For most dtypes tf2onnx would also store a matrix of the depth's square."""
    axis = _number(attributes, "axis", -1)
    after = 0 if axis == -1 else indices.shape.rank - axis
    slots = tf.reshape(tf.range(tf.cast(depth, tf.int64)), [-1] + [1] * after)
    return _select(
        attributes, tf.equal(tf.expand_dims(tf.cast(indices, tf.int64), axis), slots), on, off
    )


# Arithmetic


@_replaces("SelectV2")
def _select(_attributes: Attributes, condition: Tensor, then: Tensor, other: Tensor) -> Tensor:
    if then.dtype == tf.bool:
        return (condition & then) | (~condition & other)
    return tf.where(condition, then, other)


@_replaces("Select")
def _select_rows(attributes: Attributes, condition: Tensor, then: Tensor, other: Tensor) -> Tensor:
    """The older op lines the condition up with the first dimensions, and not the last."""
    if None in (condition.shape.rank, then.shape.rank):
        return _plain("Select", [condition, then, other], attributes)
    more = [None] * (then.shape.rank - condition.shape.rank)
    return _select(attributes, condition[(..., *more)] if more else condition, then, other)


def _floor_division(x: Tensor, y: Tensor) -> Tensor:
    """ONNX rounds the quotient of integers towards zero."""
    quotient = tf.truncatediv(x, y)
    was_rounded_up = tf.not_equal(quotient * y, x) & tf.not_equal(x < 0, y < 0)
    return quotient - tf.cast(was_rounded_up, x.dtype)


@_replaces("FloorDiv")
def _floor_div(attributes: Attributes, x: Tensor, y: Tensor) -> Any:
    return _floor_division(x, y) if x.dtype.is_integer else _plain("FloorDiv", [x, y], attributes)


@_replaces("FloorMod")
def _floor_mod(attributes: Attributes, x: Tensor, y: Tensor) -> Any:
    if not x.dtype.is_integer:
        return _plain("FloorMod", [x, y], attributes)
    return x - _floor_division(x, y) * y


@_replaces("Log1p")
def _log1p(_attributes: Attributes, x: Tensor) -> Tensor:
    # The quotient makes up for the rounding of the sum, which would lose a small x.
    total = 1 + x
    return tf.where(tf.equal(total, 1), x, tf.math.log(total) * _ratio(x, total - 1))


@_replaces("Expm1")
def _expm1(_attributes: Attributes, x: Tensor) -> Tensor:
    return tf.where(tf.abs(x) < 1e-2, x + x * x * (0.5 + x / 6), tf.exp(x) - 1)


def _ratio(top: Tensor, bottom: Tensor) -> Tensor:
    return tf.where(tf.equal(top, bottom), tf.ones_like(top), top / bottom)


@_replaces("Erfc")
def _erfc(_attributes: Attributes, x: Tensor) -> Tensor:
    return 1 - tf.math.erf(x)


@_replaces("BroadcastArgs")
def _broadcast_shapes(attributes: Attributes, *shapes: Tensor) -> Any:
    if not all(shape.shape.is_fully_defined() for shape in shapes):
        return _plain("BroadcastArgs", list(shapes), attributes)
    rank = max(shape.shape[0] for shape in shapes)
    one, other = (tf.concat([tf.ones([rank - s.shape[0]], s.dtype), s], 0) for s in shapes)
    return tf.where(tf.equal(one, 1), other, one)


@_replaces("EnsureShape", "CheckNumerics", "PreventGradient")
def _unchecked(_attributes: Attributes, x: Tensor) -> Tensor:
    return tf.identity(x)


# Sums by row


def _sums(shape: Tensor, indices: Tensor, values: Tensor) -> Tensor:
    """Zeros of this shape, with each of `values` added at its row of `indices`."""
    return tf.tensor_scatter_nd_add(tf.zeros(shape, values.dtype), indices, values)


def _rows_of(splits: Tensor) -> Tensor:
    """The row of each value of a ragged tensor."""
    starts = tf.cast(splits, tf.int64)[1:, None]
    return tf.cumsum(_sums(starts[-1] + 1, starts, tf.ones_like(starts[:, 0])))[:-1]


def _bincount(
    attributes: Attributes, shape: list[Tensor], rows: list[Tensor], ids: Tensor, weights: Tensor
) -> Tensor:
    """`shape` ends with the number of bins. `rows` has the index of each ID in the others."""
    size, ids = tf.cast(shape[-1], tf.int64), tf.cast(tf.reshape(ids, [-1]), tf.int64)
    is_weighted = weights.shape.num_elements() != 0
    weights = tf.reshape(weights, [-1]) if is_weighted else tf.ones(tf.shape(ids), weights.dtype)
    # IDs past the last bin are counted in one more, which is dropped.
    indices = tf.stack([*rows, _never_negative(tf.where(ids < size, ids, size))], 1)
    counts = _sums(tf.stack([*shape[:-1], size + 1]), indices, weights)[..., :-1]
    return tf.cast(counts > 0, counts.dtype) if _flag(attributes, "binary_output") else counts


@_replaces("Bincount", "DenseBincount")
def _dense_bincount(attributes: Attributes, ids: Tensor, size: Tensor, weights: Tensor) -> Tensor:
    if ids.shape.rank != 2 or "Tidx" not in attributes:
        return _bincount(attributes, [size], [], ids, weights)
    count, width = tf.unstack(tf.shape(ids, tf.int64))
    rows = tf.range(count * width) // tf.maximum(width, 1)
    return _bincount(attributes, [count, size], [rows], ids, weights)


@_replaces("SparseBincount")
def _sparse_bincount(
    attributes: Attributes, indices: Tensor, ids: Tensor, shape: Tensor, size: Tensor, weights: Any
) -> Tensor:
    if shape.shape[0] == 1:
        return _bincount(attributes, [size], [], ids, weights)
    return _bincount(attributes, [shape[0], size], [indices[:, 0]], ids, weights)


@_replaces("RaggedBincount")
def _ragged_bincount(
    attributes: Attributes, splits: Tensor, ids: Tensor, size: Tensor, weights: Tensor
) -> Tensor:
    shape = [tf.size(splits, tf.int64) - 1, size]
    return _bincount(attributes, shape, [_rows_of(splits)], ids, weights)


def _segment_sums(values: Tensor, segments: Tensor, count: Tensor | None) -> Tensor:
    segments = tf.cast(segments, tf.int64)
    if count is None:  # The segments are sorted, and may be none.
        count = tf.concat([tf.constant([-1], tf.int64), segments], 0)[-1] + 1
    shape = tf.concat([[tf.cast(count, tf.int64)], tf.shape(values, tf.int64)[1:]], 0)
    return _sums(shape, segments[:, None], values)


def _segment_reduction(divisor: Callable[[Tensor], Tensor] | None) -> _Replacement:
    def reduce(_: Attributes, data: Tensor, at: Tensor, segments: Tensor, count: Any = None) -> Any:
        sums = _segment_sums(tf.gather(data, _never_negative(at)), segments, count)
        if divisor is None:
            return sums
        sizes = _segment_sums(tf.ones(tf.shape(segments), data.dtype), segments, count)
        return sums / divisor(tf.maximum(sizes, 1))[(..., *[None] * (data.shape.rank - 1))]

    return reduce


for _name, _divisor in {"Sum": None, "Mean": tf.identity, "SqrtN": tf.sqrt}.items():
    _replaces(f"SparseSegment{_name}", f"SparseSegment{_name}WithNumSegments")(
        _segment_reduction(_divisor)
    )


@_replaces("SegmentSum")
def _segment_sum(_attributes: Attributes, data: Tensor, segments: Tensor) -> Tensor:
    return _segment_sums(data, segments, None)


def _unsorted_reduction(kind: str, scatter: Callable[..., Tensor], start: str | None) -> None:
    @_replaces(kind)
    def reduce(attributes: Attributes, data: Tensor, ids: Tensor, count: Tensor) -> Any:
        if ids.shape.rank != 1:
            return _plain(kind, [data, ids, count], attributes)
        # TensorFlow drops a negative segment. Here it goes to one more, which is then cut off.
        count, ids = tf.cast(count, tf.int64), tf.cast(ids, tf.int64)
        shape = tf.concat([[count + 1], tf.shape(data, tf.int64)[1:]], 0)
        initial = tf.fill(
            shape, tf.constant(getattr(data.dtype, start) if start else 0, data.dtype)
        )
        return scatter(initial, tf.where(ids < 0, count, ids)[:, None], data)[:-1]


_unsorted_reduction("UnsortedSegmentSum", tf.tensor_scatter_nd_add, None)
_unsorted_reduction("UnsortedSegmentMax", tf.tensor_scatter_nd_max, "min")
_unsorted_reduction("UnsortedSegmentMin", tf.tensor_scatter_nd_min, "max")


# Sparse tensors, which may have no values and a dimension of 0


def _strides(shape: Tensor) -> list[Tensor]:
    strides = [tf.constant(1, tf.int64)]
    for size in tf.unstack(shape)[:0:-1]:
        strides.insert(0, strides[0] * tf.maximum(size, 1))
    return strides


def _flat_positions(indices: Tensor, shape: Tensor) -> Tensor:
    return sum(indices[:, i] * stride for i, stride in enumerate(_strides(shape)))


def _in_order(indices: Tensor, values: Tensor, shape: Tensor) -> list[Tensor]:
    # One more position, which stays last, spares ONNX Runtime from sorting nothing.
    positions = tf.concat([_flat_positions(indices, shape), [2**62]], 0)
    order = tf.math.top_k(-positions, tf.size(positions)).indices[:-1]
    return [tf.gather(indices, order), tf.gather(values, order)]


@_replaces("SparseReorder")
def _sparse_reorder(_: Attributes, indices: Tensor, values: Tensor, shape: Tensor) -> list[Tensor]:
    return _in_order(indices, values, shape)


@_replaces("SparseReshape")
def _sparse_reshape(_: Attributes, indices: Tensor, shape: Tensor, wanted: Tensor) -> list[Tensor]:
    known = tf.reduce_prod(tf.where(wanted < 0, tf.ones_like(wanted), wanted))
    wanted = tf.where(wanted < 0, tf.reduce_prod(shape) // tf.maximum(known, 1), wanted)
    left, columns = _flat_positions(indices, shape), []
    for stride in _strides(wanted):
        columns.append(left // stride)
        left -= columns[-1] * stride
    return [tf.stack(columns, 1), wanted]


@_replaces("SparseConcat")
def _sparse_concat(attributes: Attributes, *inputs: Tensor) -> list[Tensor]:
    count = _number(attributes, "N")
    indices, values, shapes = (inputs[i * count :][:count] for i in range(3))
    rank = shapes[0].shape[0]
    axis = np.eye(rank, dtype=np.int64)[_number(attributes, "concat_dim")]
    shape, shifted = shapes[0] * (1 - axis), []
    for own_indices, own_shape in zip(indices, shapes, strict=True):
        shifted.append(own_indices + shape * axis)
        shape += own_shape * axis
    return [*_in_order(tf.concat(shifted, 0), tf.concat(values, 0), shape), shape]


@_replaces("SparseSlice")
def _sparse_slice(
    _: Attributes, indices: Tensor, values: Tensor, shape: Tensor, start: Tensor, size: Tensor
) -> list[Tensor]:
    size = tf.where(shape - start < size, shape - start, size)
    size = tf.where(size < 0, tf.zeros_like(size), size)
    shifted = indices - start
    inside = tf.unstack((shifted >= 0) & (shifted < size), shape.shape[0], axis=1)
    kept = tf.where(functools.reduce(tf.logical_and, inside))[:, 0]
    return [tf.gather(shifted, kept), tf.gather(values, kept), size]


@_replaces("SparseFillEmptyRows")
def _fill_empty_rows(
    _: Attributes, indices: Tensor, values: Tensor, shape: Tensor, default: Tensor
) -> list[Tensor]:
    rows = indices[:, 0]
    is_empty = tf.equal(_sums(shape[:1], rows[:, None], tf.ones_like(rows)), 0)
    empty = tf.where(is_empty)
    added = empty * np.eye(shape.shape[0], dtype=np.int64)[:1]
    filled = tf.concat([values, tf.fill(tf.shape(empty)[:1], default)], 0)
    # Each old value moves on by the number of empty rows before its own.
    moved = tf.range(tf.size(rows, tf.int64))
    moved += tf.gather(tf.cumsum(tf.cast(is_empty, tf.int64)), rows)
    return [*_in_order(tf.concat([indices, added], 0), filled, shape), is_empty, moved]


@_replaces("SparseToDense")
def _to_dense(attributes: Attributes, at: Tensor, shape: Tensor, values: Any, default: Any) -> Any:
    if at.shape.rank != 2:
        return _plain("SparseToDense", [at, shape, values, default], attributes)
    values = tf.fill(tf.shape(at)[:1], values) if values.shape.rank == 0 else values
    return tf.tensor_scatter_nd_update(tf.fill(shape, default), tf.cast(at, tf.int64), values)


# Ragged tensors, which may have no values too


@_replaces("RaggedRange")
def _ragged_range(attributes: Attributes, starts: Tensor, limits: Tensor, deltas: Tensor) -> Any:
    if not starts.dtype.is_integer or tf.get_static_value(deltas) != 1:
        return _plain("RaggedRange", [starts, limits, deltas], attributes)
    splits, values = _ranges(starts + tf.zeros_like(limits), limits)
    return [tf.cast(splits, attributes["Tsplits"].type), tf.cast(values, starts.dtype)]


def _ranges(starts: Tensor, limits: Tensor) -> tuple[Tensor, Tensor]:
    """The row splits and the values of a range for each row."""
    starts, limits = tf.cast(tf.reshape(starts, [-1]), tf.int64), tf.cast(limits, tf.int64)
    splits = _splits_of(tf.where(limits > starts, limits - starts, 0))
    return splits, tf.range(splits[-1]) + tf.gather(starts - splits[:-1], _rows_of(splits))


def _splits_of(lengths: Tensor) -> Tensor:
    return tf.cumsum(tf.concat([tf.zeros([1], tf.int64), lengths], 0))


@_replaces("RaggedTensorToSparse")
def _ragged_to_sparse(_attributes: Attributes, *inputs: Tensor) -> Any:
    if len(inputs) != 2 or inputs[1].shape.rank != 1:
        return _plain("RaggedTensorToSparse", list(inputs), _attributes)
    splits, values = tf.cast(inputs[0], tf.int64), inputs[1]
    rows = _rows_of(splits)
    indices = tf.stack([rows, tf.range(splits[-1]) - tf.gather(splits, rows)], 1)
    return [indices, values, tf.stack([tf.size(splits, tf.int64) - 1, _longest(splits)])]


def _longest(splits: Tensor) -> Tensor:
    lengths = tf.concat([splits[1:] - splits[:-1], [0]], 0)
    return tf.cast(tf.reduce_max(tf.cast(lengths, tf.int32)), tf.int64)


@_replaces("RaggedTensorToTensor")
def _ragged_to_dense(
    attributes: Attributes, shape: Tensor, values: Tensor, default: Tensor, *partitions: Tensor
) -> Any:
    kinds = list(attributes["row_partition_types"].list.s)
    levels = [tf.cast(partition, tf.int64) for partition in partitions]
    if kinds == [b"FIRST_DIM_SIZE", b"VALUE_ROWIDS"]:
        count, rows = levels
        kinds, levels = (
            [b"ROW_SPLITS"],
            [_splits_of(_segment_sums(tf.ones_like(rows), rows, count))],
        )
    widths = _widths(tf.get_static_value(shape), len(levels), values)
    if set(kinds) != {b"ROW_SPLITS"} or widths is None or default.shape.rank != 0:
        return _plain("RaggedTensorToTensor", [shape, values, default, *partitions], attributes)
    for splits, width in zip(levels[::-1], widths[::-1], strict=True):
        # A row of padding comes after the last value, and stands wherever a row has ended.
        padding = tf.fill(tf.concat([[1], tf.shape(values)[1:]], 0), default)
        at = splits[:-1, None] + tf.range(_longest(splits) if width < 0 else width, dtype=tf.int64)
        at = tf.where(at < splits[1:, None], at, splits[-1])
        values = tf.gather(tf.concat([values, padding], 0), at)
    return values


def _widths(shape: Any, levels: int, values: Tensor) -> list[int] | None:
    """The size of each ragged dimension, or -1. None if the shape changes any other dimension."""
    if shape is None or np.ndim(shape) == 0:
        return None if shape is None else [-1] * levels
    inner = zip(shape[1 + levels :], values.shape[1:], strict=False)
    keeps_others = shape[0] == -1 and all(wanted in (-1, size) for wanted, size in inner)
    return list(map(int, shape[1 : 1 + levels])) if keeps_others else None

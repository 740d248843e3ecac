"""Any value of a result as a column: flat values under levels of row splits."""

from __future__ import annotations

import numpy as np

from exparse.errors import ConversionError
from exparse.results.kernels import kernels
from exparse.results.tensors import Array, Dense, RaggedTensor, SparseTensor

Column = tuple[Dense, tuple[Array, ...]]


def _step_starts(tensor: SparseTensor, records: int) -> Array | None:
    """Where each record's steps start among those of all records."""
    if (steps := tensor._steps) is None:
        return None
    if isinstance(steps, str):
        raise ConversionError(
            "the server is too old to tell how many steps each record of this feature list has; "
            "update it, or use a RaggedFeature or to_dense"
        )
    counts = np.zeros(records + 1, np.int64)
    if steps.ndim == 1:
        counts[1:] = steps
    else:
        counts[steps[:, 0] + 1] = steps[:, 1]
    return counts.cumsum()


def sparse_column(tensor: SparseTensor, true_steps: bool = True) -> Column | None:
    """None if the tensor has gaps in its rows, which row splits cannot show."""
    dims = tensor.dense_shape.tolist()[:-1]
    if len(dims) == 1 and dims[0] >= 0:
        splits = kernels.row_splits(np.ascontiguousarray(tensor.indices, np.int64), dims, None)
        return None if splits is None else (tensor.values, (splits,))
    if min(dims, default=0) < 0:
        return None
    starts = _step_starts(tensor, dims[0]) if true_steps and len(dims) > 1 else None
    innermost = kernels.row_splits(np.ascontiguousarray(tensor.indices, np.int64), dims, starts)
    if innermost is None or not dims:
        return None if innermost is None else (tensor.values, ())
    levels = [] if starts is None else [starts]
    rows = dims[0] if starts is None else int(starts[-1])
    for size in dims[1 + len(levels) :]:
        levels.append(np.arange(rows + 1) * size)
        rows *= size
    return tensor.values, (*levels, innermost)


def column_of(tensor: Dense | SparseTensor | RaggedTensor) -> Column:
    if isinstance(tensor, RaggedTensor):
        return tensor.flat_values, tensor.nested_row_splits
    if not isinstance(tensor, SparseTensor):
        return tensor, ()
    if (column := sparse_column(tensor)) is None:
        raise ConversionError(
            "this sparse tensor has gaps in its rows, which lists cannot show; use to_dense"
        )
    return column


def dense_shape_of(tensor: SparseTensor) -> list[int]:
    """Its shape, with a size that has no upper bound made just large enough."""
    sizes = enumerate(tensor.dense_shape.tolist())
    return [n if n >= 0 else int(tensor.indices[:, i].max(initial=-1)) + 1 for i, n in sizes]

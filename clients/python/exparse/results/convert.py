"""Results in other forms. Each function takes one value, or a whole dict or tuple of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from exparse.errors import ConversionError
from exparse.results import arrow, naming
from exparse.results.columns import column_of, dense_shape_of, sparse_column
from exparse.results.features import Features
from exparse.results.kernels import kernels
from exparse.results.tensors import Array, RaggedTensor, SparseTensor, StringArray
from exparse.results.text import with_text


def _each(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: convert(part) for name, part in value.items()}
    if isinstance(value, tuple) and not isinstance(value, SparseTensor):
        return tuple(_each(convert, part) for part in value)
    return convert(value)


def _named_tensors(features: Mapping[Any, Any]) -> Iterable[naming.Named]:
    if isinstance(features, Features):
        return features.named_tensors()
    return (named for name, value in features.items() for named in naming.split(name, value, {}))


def _named_parts(parts: tuple[Any, ...]) -> Iterable[naming.Named]:
    context, inner, *last = parts
    yield from _named_tensors(context)
    yield from _named_tensors(inner)
    # A result's own second part has these among its tensors, but not what `to_dense` makes of it.
    if last and not getattr(inner, "_arrays", None):
        if isinstance(last[0], Mapping):
            yield from (naming.lengths(name, counts) for name, counts in last[0].items())
        else:
            yield naming.list_sizes(last[0])


def to_numpy(value: Any, *, errors: str = "strict") -> Any:
    """One dict of every tensor by name, as the plain arrays that ONNX Runtime takes.

    Strings become `str`, in arrays of objects. One that is not UTF-8 raises `ConversionError`,
    unless `errors` names another handler of ``bytes.decode``. Two tensors of one name raise
    `InvalidSpecError`. A single feature keeps its form, with plain arrays inside.

    >>> session.run(None, to_numpy(result))
    """
    if isinstance(value, SparseTensor):
        return value.with_values(with_text("the values", value.values, errors))
    if isinstance(value, RaggedTensor):
        values = with_text("the values", value.flat_values, errors)
        return RaggedTensor(values, value.nested_row_splits)
    if not isinstance(value, tuple | Mapping):
        return with_text("the tensor", value, errors)
    parts = value[:2] if isinstance(value, tuple) else (value,)
    if (tensors := naming.unchanged_tensors(parts)) is None:
        advice = "; if they are in different parts of the result, convert each part by itself"
        if isinstance(value, tuple):
            tensors = naming.by_name(_named_parts(value), advice)
        else:
            tensors = naming.by_name(_named_tensors(value))
    return {
        name: tensor
        if type(tensor) is np.ndarray and tensor.dtype.kind not in "OS"
        else with_text(repr(name), tensor, errors)
        for name, tensor in tensors.items()
    }


def _pad(values: Array, splits: Sequence[Array], widths: Sequence[int], fill: Array) -> Array:
    splits = [np.ascontiguousarray(level, np.int64) for level in splits]
    if not values.dtype.hasobject:
        return kernels.pad(np.ascontiguousarray(values), splits, widths, fill)
    # Objects are gathered by their padded positions, with the fill after the last.
    positions = np.arange(values.size).reshape(values.shape)
    objects: Array = np.concatenate([values.reshape(-1), fill.reshape(1)])
    return objects.take(kernels.pad(positions, splits, widths, np.array(values.size)))


def _scatter(tensor: SparseTensor, values: Array, shape: list[int], fill: Array) -> Array:
    columns = tuple(tensor.indices.T)
    if len(values) and len(np.unique(np.ravel_multi_index(columns, shape))) < len(values):
        raise ConversionError(
            "this sparse tensor has several values at one index, which a dense array cannot show; "
            "use its indices and values"
        )
    dense = np.full(shape, fill, values.dtype)
    dense[columns] = values
    return dense


def to_dense(value: Any, default: Any = None) -> Any:
    """NumPy arrays, with `default` (zero or b"") where a sparse or ragged tensor has no value.

    >>> to_dense(result["tags"])
    array([[b'a', b'b'], [b'c', b'']], dtype=object)
    """

    fills: dict[np.dtype[Any], Array] = {}

    def convert(tensor: Any) -> Array:
        if isinstance(tensor, SparseTensor):
            values = np.asarray(tensor.values)
        elif isinstance(tensor, RaggedTensor):
            values = np.asarray(tensor.flat_values)
        else:
            return np.asarray(tensor)
        if (fill := fills.get(values.dtype)) is None:
            fill = fills[values.dtype] = np.empty((), values.dtype)
            fill.fill(default if default is not None else b"" if values.dtype == object else 0)
        if isinstance(tensor, RaggedTensor):
            splits = tensor.nested_row_splits
            widths = [int((level[1:] - level[:-1]).max(initial=0)) for level in splits]
            return _pad(values, splits, widths, fill)
        shape = dense_shape_of(tensor)
        column = sparse_column(tensor, true_steps=False) if len(shape) > 1 else None
        if column is None:
            return _scatter(tensor, values, shape, fill)
        return _pad(values, column[1], shape[1:], fill)

    return _each(convert, value)


def to_list(value: Any) -> Any:
    """Nested Python lists. A sparse or ragged feature has only the steps and values that were read.

    >>> to_list(result["tags"])
    [[b'a', b'b'], [b'c']]
    """

    def convert(tensor: Any) -> Any:
        values, splits = column_of(tensor)
        rows = values.tolist()
        for level in reversed(splits):
            rows = kernels.split_list(rows, np.ascontiguousarray(level, np.int64))
        return rows

    return _each(convert, value)


def to_torch(value: Any) -> Any:
    """PyTorch tensors. They share the memory of a result made in process, and copy a server's.

    A sparse tensor becomes a COO tensor, and a ragged one ``(flat_values, *nested_row_splits)``.
    Strings stay as they are. Row splits have one more element than there are rows, so tell that to
    ``EmbeddingBag``:

    >>> bag = torch.nn.EmbeddingBag(1000, 16, include_last_offset=True)
    >>> embedded = bag(*to_torch(result["ids"]))
    """
    import torch

    def convert(tensor: Any) -> Any:
        if isinstance(tensor, RaggedTensor):
            return tuple(map(convert, (tensor.flat_values, *tensor.nested_row_splits)))
        if isinstance(tensor, SparseTensor) and not isinstance(tensor.values, StringArray):
            indices, values = convert(tensor.indices.T), convert(tensor.values)
            return torch.sparse_coo_tensor(
                indices, values, dense_shape_of(tensor), check_invariants=False
            )
        if not isinstance(tensor, np.ndarray):
            return tensor
        # PyTorch has no read-only tensors.
        return torch.from_numpy(np.require(tensor, requirements=["W", "C"]))

    return _each(convert, value)


def to_arrow(value: Any, *, utf8: bool = False) -> Any:
    """Arrow arrays over the same memory, with one element per record.

    In a whole result, a record that was skipped is null. Strings are binary. With `utf8` they are
    text, and one that is not raises `ConversionError`.

    >>> pyarrow.table(to_arrow(result))
    """
    return arrow.convert(value, None, utf8)

"""Hands the extension each library's columns, in a form that it reads in place."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping, Set
from typing import TYPE_CHECKING, Any

import numpy as np

from exparse.errors import ConversionError
from exparse.extension import native
from exparse.results import naming
from exparse.results.columns import column_of
from exparse.results.convert import to_list
from exparse.results.features import Features, Parts
from exparse.results.tensors import Array, RaggedTensor, SparseTensor, StringArray, unwrap

if TYPE_CHECKING:
    from exparse._native import Columns

_TEXT_KINDS = "OSTU"


def _is_numeric(array: Array) -> bool:
    return array.dtype.kind in "biuf" and array.itemsize <= 8


def _contiguous(numbers: Array) -> Array:
    dtype = np.uint8 if numbers.dtype.kind == "b" else numbers.dtype.newbyteorder("=")
    return np.require(numbers, dtype, ["C", "A", "E"])


def _is_arrow(value: Any) -> bool:
    return hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")


def _may_hold_nulls(value: Any) -> bool:
    """True for Arrow's arrays, and for the series whose types are not NumPy's."""
    is_series = hasattr(value, "to_list") and not isinstance(getattr(value, "dtype", 0), np.dtype)
    return is_series or hasattr(value, "to_pylist")


def _holds_polars_objects(data: Any) -> bool:
    """Polars hands such a column to Arrow as the objects' addresses."""
    if not (polars := sys.modules.get("polars")):
        return False
    if isinstance(data, polars.Series):
        return bool(data.dtype == polars.Object)
    return isinstance(data, polars.DataFrame) and polars.Object in data.dtypes


def _refusal(name: Any, cause: str, row: int | None = None) -> ConversionError:
    error = ConversionError(f"column {name!r}{'' if row is None else f', row {row}'}: {cause}")
    error.feature, error.index = name, row
    return error


def plain_value(value: Any) -> Any:
    """A value of one cell as None, bytes, a list or a contiguous array, or else NotImplemented.

    The extension calls it for any type that it does not know.
    """
    pandas = sys.modules.get("pandas")
    if value is np.ma.masked or (pandas and (value is pandas.NA or value is pandas.NaT)):
        return None
    if isinstance(value, bytearray) or (isinstance(value, memoryview) and value.format in "Bbc"):
        return bytes(value)
    if isinstance(value, range):
        return list(value)
    if not hasattr(value, "__array__"):
        return NotImplemented
    if np.ma.is_masked(value):
        return value.tolist()
    if isinstance(value := unwrap(value), bytes):
        return value
    array = np.asarray(value)
    # NumPy turns the integers of a series with a null into floats, at any depth.
    if array.size and array.dtype.kind in "fO" and _may_hold_nulls(value):
        return value.to_pylist() if hasattr(value, "to_pylist") else value.to_list()
    if _is_numeric(array):
        return _contiguous(array)
    return array.astype(object, "C") if array.dtype.kind in _TEXT_KINDS else NotImplemented


def _add_array(
    columns: Columns, name: Any, values: Any, splits: tuple[Array, ...], valid: Array | None
) -> None:
    """`valid` is false for the rows that lack the feature."""
    if values.ndim == 0:
        raise _refusal(name, "a column has one value for each row; put a single record in a list")
    if not isinstance(values, StringArray):
        if values.size == 0 and values.dtype.kind in _TEXT_KINDS:
            values = StringArray(values.shape, np.zeros(1, np.int32), memoryview(b""))
        elif _is_numeric(values):
            values = _contiguous(values)
        else:
            is_shallow = values.ndim <= 2 and values.dtype.kind in _TEXT_KINDS
            cells = values.tolist() if is_shallow else list(values)
            for level in reversed(splits):
                cells = native.split_list(cells, np.ascontiguousarray(level, np.int64))
            for row in () if valid is None else np.flatnonzero(~valid).tolist():
                cells[row] = None
            return columns.add_objects(name, cells)
    bitmap = None if valid is None or valid.all() else np.packbits(valid, bitorder="little")
    return columns.add_tensor(name, values, tuple(map(_contiguous, splits)), bitmap)


def _add_masked(columns: Columns, name: Any, array: Any) -> None:
    mask = np.ma.getmaskarray(array).reshape(len(array), -1)
    absent = np.asarray(mask.all(axis=1))
    if (partly := mask.any(axis=1) & ~absent).any():
        cause = "only some of its values are masked, and a record cannot store a null in a list"
        raise _refusal(name, cause, int(partly.argmax()))
    _add_array(columns, name, np.asarray(array), (), ~absent)


def _add_series(columns: Columns, name: Any, series: Any) -> None:
    if isinstance(series.dtype, np.dtype):
        values = series.to_numpy()
        valid = None if values.dtype.kind in "biu" else ~sys.modules["pandas"].isna(values)
        _add_array(columns, name, values, (), valid)
    elif "pyarrow" in sys.modules and hasattr(series.array, "__arrow_array__"):
        columns.add_arrow(name, series.array.__arrow_array__())
    else:
        # By way of objects, since NumPy's own types would turn integers with a null into floats.
        _add_array(columns, name, series.astype(object).to_numpy(), (), series.notna().to_numpy())


def _add_composite(columns: Columns, name: Any, tensor: Any, valid: Array | None) -> None:
    """It takes TensorFlow's sparse and ragged tensors too."""
    if hasattr(tensor, "nested_row_splits"):
        splits = tuple(map(unwrap, tensor.nested_row_splits))
        tensor = RaggedTensor(unwrap(tensor.flat_values), splits)
    elif not isinstance(tensor, SparseTensor):
        tensor = SparseTensor(*map(unwrap, (tensor.indices, tensor.values, tensor.dense_shape)))
    try:
        values, splits = column_of(tensor)
    except ConversionError as error:
        raise _refusal(name, str(error)) from None
    _add_array(columns, name, values, splits, valid)


def _add_column(columns: Columns, name: Any, column: Any, valid: Array | None = None) -> None:
    pandas = sys.modules.get("pandas")
    if type(column) in (np.ndarray, StringArray):
        _add_array(columns, name, column, (), valid)
    elif hasattr(column, "nested_row_splits") or hasattr(column, "dense_shape"):
        _add_composite(columns, name, column, valid)
    elif pandas and isinstance(column, pandas.Series):
        _add_series(columns, name, column)
    elif pandas and isinstance(column, pandas.Index | pandas.api.extensions.ExtensionArray):
        _add_series(columns, name, pandas.Series(column))
    elif _holds_polars_objects(column):
        columns.add_objects(name, column.to_list())
    elif _is_arrow(column):
        columns.add_arrow(name, column)
    elif np.ma.is_masked(column) and column.ndim > 0:
        _add_masked(columns, name, column)
    elif hasattr(column, "__array__"):
        _add_array(columns, name, np.asarray(unwrap(column)), (), valid)
    elif isinstance(column, str | bytes | bytearray | Mapping | Set) or not isinstance(
        column, Iterable
    ):
        cause = (
            f"a column has one value for each row, and this is of the type {type(column).__name__}"
        )
        raise _refusal(name, cause + "; put a single record in a list")
    else:
        columns.add_objects(name, list(column))


def _without_padding(padded: Any, lengths: Array) -> RaggedTensor:
    is_step = np.arange(padded.shape[1]) < lengths[:, None]
    splits = np.concatenate([[0], is_step.sum(axis=1).cumsum()])
    return RaggedTensor(np.asarray(padded)[is_step], (splits,))


def _steps_of(result: Features, name: Any) -> Array | None:
    """The true lengths of a feature list, if its tensor has padding."""
    tensor, lengths = result[name], result.lengths_of(naming.text(name))
    if lengths is None or not isinstance(tensor, np.ndarray | StringArray):
        return None
    if result.is_original(name):
        return lengths
    if tensor.ndim > lengths.ndim and (lengths == tensor.shape[lengths.ndim]).all():
        return None
    raise _refusal(
        name,
        "it replaces a padded tensor, whose lengths may no longer hold; give a ragged tensor "
        "or lists, or pass dict(result) to keep every step",
    )


def _add_result(columns: Columns, result: Features, are_feature_lists: bool) -> None:
    if result.is_single:
        lists = {
            n: to_list(t) for n, t in result.items() if isinstance(t, SparseTensor | RaggedTensor)
        }
        for name, tensor in result.items() if are_feature_lists else ():
            if (steps := _steps_of(result, name)) is not None:
                lists[name] = np.asarray(tensor)[: steps.item()]
        return columns.add_rows([result | lists if result.valid[0] else {}])
    valid = result.valid if result.has_skipped_records else None
    for name, tensor in result.items():
        lengths = _steps_of(result, name) if are_feature_lists else None
        if lengths is not None:
            tensor = _without_padding(tensor, lengths)
        if valid is not None and not isinstance(
            tensor, np.ndarray | StringArray | SparseTensor | RaggedTensor
        ):
            raise _refusal(
                name,
                "a column that is added to a result with skipped records must be a NumPy array",
            )
        _add_column(columns, name, tensor, valid)
    return None


def _rows(data: Any) -> list[dict[Any, Any]]:
    if isinstance(data, Parts):
        raise TypeError(
            "this result has several parts; pass its context and its feature lists "
            "separately, to encode_sequence_examples"
        )
    if isinstance(data, str | bytes) or not isinstance(data, Iterable):
        raise TypeError(
            "expected a dict of columns, a table, a data frame or a list of dicts, "
            f"not {type(data).__name__}"
        )
    rows = list(data)
    for number, row in enumerate(rows):
        if type(row) is not dict:
            if not isinstance(row, Mapping):
                raise TypeError(f"row {number} must be a dict, not {type(row).__name__}")
            rows[number] = dict(row)
    return rows


def gather(data: Any, are_feature_lists: bool = False) -> Columns:
    """The columns of whatever `encode_examples` takes."""
    columns, pandas = native.Columns(are_feature_lists), sys.modules.get("pandas")
    if isinstance(data, Features):
        _add_result(columns, data, are_feature_lists)
    elif isinstance(data, Mapping):
        for name, column in data.items():
            _add_column(columns, name, column)
    elif pandas and isinstance(data, pandas.DataFrame):
        if data.columns.empty:
            columns.add_rows([{}] * len(data))
        for level, name in enumerate(data.index.names):
            values = None if name is None else data.index.get_level_values(level)
            is_copy = name in data.columns and pandas.Index(data[name]).equals(values)
            if values is not None and not is_copy:
                _add_column(columns, name, values)
        for name, series in data.items():
            _add_series(columns, name, series)
    elif _holds_polars_objects(data) and hasattr(data, "columns"):
        for series in data:
            _add_column(columns, series.name, series)
    elif _is_arrow(data) and not (pandas and isinstance(data, pandas.Series)):
        columns.add_table(data)
    else:
        columns.add_rows(_rows(data))
    return columns

"""Results as Arrow arrays. PyArrow is imported when it is first needed."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from exparse import extension
from exparse.results import numpy_kernels
from exparse.results.columns import Column, column_of
from exparse.results.features import Features, Parts
from exparse.results.tensors import Array, SparseTensor, StringArray
from exparse.results.text import not_text_error

_MAX_TYPES = 64
# By signature. Importing a type takes as long as importing its arrays.
_types: dict[str, Any] = {}


def _strings_of(objects: Array) -> StringArray:
    """The strings that `to_dense` or `to_numpy` made objects of, as Arrow keeps them."""
    import pyarrow as pa

    _, offsets, data = pa.array(objects.reshape(-1), pa.binary()).buffers()
    ends = np.frombuffer(offsets, np.int32, objects.size + 1)
    return StringArray(objects.shape, ends, memoryview(b"" if data is None else data))


def _column(tensor: Any) -> Column:
    values, splits = column_of(tensor)
    if not isinstance(values, StringArray):
        values = _strings_of(values) if values.dtype.kind in "OSU" else np.ascontiguousarray(values)
    return values, tuple(map(np.ascontiguousarray, splits))


def _exported(columns: Sequence[Column | Array], validity: Array | None, utf8: bool) -> list[Any]:
    import pyarrow as pa

    export = extension.native.export_arrow(columns, validity, utf8)
    if not export.is_rectangular:
        return [array for column in columns for array in _exported([column], validity, utf8)]
    if (struct := _types.get(export.signature)) is None:
        if len(_types) >= _MAX_TYPES:
            _types.clear()
        struct = _types[export.signature] = pa.DataType._import_from_c(export.schema_address)
    arrays: list[Any] = pa.Array._import_from_c(export.array_address, struct).flatten()
    return arrays


def _arrays(tensors: Collection[Any], validity: Array | None, utf8: bool) -> list[Any]:
    if not extension.is_installed():
        return [numpy_kernels.arrow_array(*_column(tensor), validity, utf8) for tensor in tensors]
    try:
        return _exported(
            [t if type(t) is np.ndarray else _column(t) for t in tensors], validity, utf8
        )
    except TypeError:  # An array is of objects, or is not contiguous.
        return _exported(list(map(_column, tensors)), validity, utf8)


def _convert_all(tensors: Mapping[Any, Any], validity: Array | None, utf8: bool) -> dict[Any, Any]:
    import pyarrow as pa

    arrays = dict(zip(tensors, _arrays(tensors.values(), validity, utf8), strict=True))
    for name, array in arrays.items() if utf8 else ():
        try:
            array.validate(full=True)
        except pa.ArrowInvalid:
            owner = "the tensor" if name is None else repr(name)
            raise not_text_error(
                owner, _column(tensors[name])[0], "or leave out utf8=True"
            ) from None
    return arrays


def convert(value: Any, validity: Array | None, utf8: bool) -> Any:
    """As `to_arrow`. `validity` is a bitmap of the records, unless all are valid."""
    if isinstance(value, Features | Parts) and value.has_skipped_records:
        validity = np.packbits(value.valid, bitorder="little")
    if isinstance(value, Mapping):
        return _convert_all(value, validity, utf8)
    if isinstance(value, tuple) and not isinstance(value, SparseTensor):
        return tuple(convert(part, validity, utf8) for part in value)
    return _convert_all({None: value}, validity, utf8)[None]

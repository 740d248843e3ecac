"""Results as Arrow arrays. PyArrow is imported when it is first needed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exparse import extension
from exparse.results import numpy_kernels
from exparse.results.columns import Column, column_of
from exparse.results.features import Features, Parts
from exparse.results.tensors import Array, SparseTensor, StringArray
from exparse.results.text import not_text_error

_MAX_SCHEMAS = 64
# By signature. Importing a schema takes as long as importing its arrays.
_schemas: dict[str, Any] = {}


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


def _arrays(columns: Sequence[Column], validity: Array | None, utf8: bool) -> list[Any]:
    import pyarrow as pa

    if not extension.is_installed():
        return [numpy_kernels.arrow_array(*column, validity, utf8) for column in columns]
    export = extension.native.export_arrow(columns, validity, utf8)
    if (schema := _schemas.get(export.signature)) is None:
        if len(_schemas) >= _MAX_SCHEMAS:
            _schemas.clear()
        schema = _schemas[export.signature] = pa.Schema._import_from_c(export.schema_address)
    arrays: list[Any] = pa.RecordBatch._import_from_c(export.array_address, schema).columns
    return arrays


def _convert_all(tensors: Mapping[Any, Any], validity: Array | None, utf8: bool) -> dict[Any, Any]:
    import pyarrow as pa

    columns = [
        (tensor, ())
        if type(tensor) is np.ndarray
        and tensor.flags.carray
        and tensor.dtype.kind in "iuf"
        and tensor.ndim
        else _column(tensor)
        for tensor in tensors.values()
    ]
    arrays = dict(zip(tensors, _arrays(columns, validity, utf8), strict=True))
    for (name, array), (values, _) in zip(arrays.items() if utf8 else (), columns, strict=False):
        try:
            if isinstance(values, StringArray):
                array.validate(full=True)
        except pa.ArrowInvalid:
            owner = "the tensor" if name is None else repr(name)
            raise not_text_error(owner, values, "or leave out utf8=True") from None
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

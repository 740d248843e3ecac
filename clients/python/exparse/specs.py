"""Feature specs, with the arguments of their ``tf.io`` namesakes."""

from __future__ import annotations

import functools
import numbers
import pickle
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from exparse.messages import message_class
from exparse.tensors import unwrap

_FeatureSpec = message_class("FeatureSpec")


@dataclass(frozen=True, kw_only=True)
class Spec:
    """The keyword arguments that every spec takes, beyond those of ``tf.io``.

    Parameters
    ----------
    key
        The key in the record, if it is not the feature's name.
    decode
        "int64" reads an int64 list as the spec's dtype, float32 or int32. "raw" reads bytes as
        little-endian numbers of the spec's dtype.
    empty_as_missing
        Treats a list with no values as a missing feature.
    value_range
        (min, max), either of which may be None. The server's metrics count the values outside.
    """

    key: str | None = None
    decode: str | None = None
    empty_as_missing: bool = False
    value_range: tuple[float | None, float | None] | None = None

    @functools.cached_property
    def serialized(self) -> bytes:
        """An ``exparse.v1.FeatureSpec`` with no name. The server checks the rest."""
        spec = _FeatureSpec(
            key=self.key, decode=self.decode, empty_as_missing=self.empty_as_missing
        )
        if self.value_range is not None:
            spec.MergeFrom(
                _FeatureSpec(range=dict(zip(("min", "max"), self.value_range, strict=True)))
            )
        self._describe(spec)
        return bytes(spec.SerializeToString())

    def _describe(self, spec: Any) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class FixedLenFeature(Spec):
    """A dense feature, required unless it has a default.

    >>> FixedLenFeature([2], "float32", [0.0, 1.0])
    """

    shape: Any
    dtype: Any
    default_value: Any = None

    def _describe(self, spec: Any) -> None:
        spec.dtype = _dtype_name(self.dtype)
        spec.fixed.SetInParent()
        spec.fixed.shape.extend(_dims(self.shape))
        _set_values(self.default_value, spec.fixed.default)


@dataclass(frozen=True)
class FixedLenSequenceFeature(Spec):
    """Steps of one shape, padded with `default_value` to the longest in the batch."""

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None

    def _describe(self, spec: Any) -> None:
        spec.dtype = _dtype_name(self.dtype)
        spec.padded.allow_missing = bool(self.allow_missing)
        spec.padded.shape.extend(_dims(self.shape))
        _set_values(self.default_value, spec.padded.pad)


@dataclass(frozen=True)
class VarLenFeature(Spec):
    """Any number of values, as a `SparseTensor`.

    `names` are those of its indices, values and dense shape in `Features.tensors`.
    """

    dtype: Any
    _: KW_ONLY
    names: tuple[str, str, str] | None = None

    def _describe(self, spec: Any) -> None:
        spec.dtype = _dtype_name(self.dtype)
        _set_names(self.names, spec.var_len)


@dataclass(frozen=True)
class SparseFeature(Spec):
    """A `SparseTensor` whose indices are in the record. `names` is as in `VarLenFeature`."""

    index_key: str | Sequence[str]
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False
    _: KW_ONLY
    names: tuple[str, str, str] | None = None

    def _describe(self, spec: Any) -> None:
        spec.dtype, spec.key = _dtype_name(self.dtype), self.value_key
        keys = [self.index_key] if isinstance(self.index_key, str | bytes) else self.index_key
        spec.sparse.index_keys.extend(keys)
        spec.sparse.size.extend(_dims(self.size))
        spec.sparse.already_sorted = bool(self.already_sorted)
        _set_names(self.names, spec.sparse)


@dataclass(frozen=True)
class RaggedFeature(Spec):
    """Any number of values, as a `RaggedTensor`.

    Partitions are checked in every record, whatever `validate` says.

    >>> RaggedFeature("int64", "tokens", [RaggedFeature.RowLengths("sentence_lengths")])
    """

    class RowSplits(NamedTuple):
        key: str

    class RowLengths(NamedTuple):
        key: str

    class RowStarts(NamedTuple):
        key: str

    class RowLimits(NamedTuple):
        key: str

    class ValueRowIds(NamedTuple):
        key: str

    class UniformRowLength(NamedTuple):
        length: int

    dtype: Any
    value_key: str | None = None
    partitions: Sequence[Any] = ()
    row_splits_dtype: Any = "int32"
    validate: bool = False

    def _describe(self, spec: Any) -> None:
        spec.dtype = _dtype_name(self.dtype)
        if self.value_key is not None:
            spec.key = self.value_key
        spec.ragged.row_splits_dtype = _dtype_name(self.row_splits_dtype)
        for partition in self.partitions:
            field = _PARTITION_FIELDS.get(type(partition).__name__)
            if field is None:
                raise TypeError(f"a {type(partition).__name__} is not a partition")
            spec.ragged.partitions.add(**{field: partition[0]})


_PARTITION_FIELDS = {
    "RowSplits": "row_splits",
    "RowLengths": "row_lengths",
    "RowStarts": "row_starts",
    "RowLimits": "row_limits",
    "ValueRowIds": "value_rowids",
    "UniformRowLength": "uniform_row_length",
}
_SPECS = {spec.__name__: spec for spec in Spec.__subclasses__()}


def serialize(spec: Any) -> bytes:
    """`Spec.serialized`, for one of these specs or one of ``tf.io``'s."""
    if isinstance(spec, Spec):
        return spec.serialized
    kind: type = type(spec)
    twin, names = _twin_of(kind)
    return _serialize_foreign(_Keyed(twin, [getattr(spec, name) for name in names]))


@functools.lru_cache
def _twin_of(kind: type) -> tuple[type[Spec], list[str]]:
    """Our class for one of ``tf.io``'s or a subclass of that, and the names of its arguments."""
    for base in kind.__mro__:
        if twin := _SPECS.get(base.__name__):
            return twin, [field.name for field in fields(twin) if not field.kw_only]
    raise TypeError(f"a {kind.__name__} is not a feature spec")


class _Keyed(bytes):
    """A spec's key in the cache, which carries the spec along.

    Arguments may be lists and arrays, which can change and do not hash. A pickle is a cheap key.
    """

    twin: type[Spec]
    arguments: list[Any]

    def __new__(cls, twin: type[Spec], arguments: list[Any]) -> _Keyed:
        # TensorFlow's partitions cannot be pickled. They hold no arrays, so their repr is whole.
        key = repr(arguments).encode() if twin is RaggedFeature else pickle.dumps(arguments)
        keyed = super().__new__(cls, twin.__name__.encode() + key)
        keyed.twin, keyed.arguments = twin, arguments
        return keyed


@functools.lru_cache(maxsize=8192)
def _serialize_foreign(keyed: _Keyed) -> bytes:
    return keyed.twin(*keyed.arguments).serialized


def _dtype_name(dtype: Any) -> str:
    if dtype is float:
        return "float32"
    if isinstance(dtype, type | np.dtype):
        return "string" if np.dtype(dtype).kind in "OSU" else np.dtype(dtype).name
    name = str(getattr(dtype, "name", dtype))
    return {"float": "float32", "bytes": "string"}.get(name, name)


def _dims(shape: Any) -> list[int]:
    if shape is None:
        raise ValueError("the shape is unknown")
    if hasattr(shape, "as_list"):
        shape = shape.as_list()
    return [-1 if dim is None else dim for dim in np.asarray(shape, dtype=object).ravel()]


def _flatten(value: Any) -> list[Any]:
    """The Python scalars in any nest of sequences, arrays and tensors."""
    if isinstance(value, list | tuple):
        return [scalar for part in value for scalar in _flatten(part)]
    # As objects, because NumPy's own strings drop trailing zero bytes.
    flat = np.asarray(unwrap(value), dtype=object).ravel()
    return [v.item() if isinstance(v, np.number | np.bool_) else v for v in flat]


def _set_values(value: Any, values: Any) -> None:
    if value is None:
        return
    values.SetInParent()
    flat = _flatten(value)
    if all(isinstance(v, str | bytes) for v in flat):
        values.bytes.extend(v.encode() if isinstance(v, str) else bytes(v) for v in flat)
    elif all(isinstance(v, int) and -(2**63) <= v < 2**63 for v in flat):
        values.ints.extend(map(int, flat))
    elif all(isinstance(v, numbers.Real) for v in flat):
        values.floats.extend(map(float, flat))
    else:
        raise TypeError("a default must be all numbers or all strings")


def _set_names(names: tuple[str, str, str] | None, layout: Any) -> None:
    layout.SetInParent()
    if names is not None:
        layout.names.indices, layout.names.values, layout.names.dense_shape = names

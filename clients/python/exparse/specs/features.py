"""Feature specs, with the arguments of their ``tf.io`` namesakes."""

from __future__ import annotations

import functools
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, fields
from typing import Any, ClassVar, NamedTuple

from google.protobuf import json_format

from exparse.protos.messages import message_class
from exparse.specs import cache
from exparse.specs.arguments import (
    boundary_numbers,
    dims,
    dtype_name,
    encode_mask,
    encode_words,
    freeze_words,
    is_big_endian,
    salt_numbers,
    set_values,
)
from exparse.specs.snapshot import Snapshot, fingerprint

_FeatureSpec = message_class("FeatureSpec")


@dataclass(frozen=True, kw_only=True, repr=False)
class Spec:
    """Every spec takes these keyword arguments, beyond those of ``tf.io``.

    Parameters
    ----------
    key
        The key in the record, if it is not the feature's name.
    decode
        "int64" reads an int64 list as the spec's dtype, which is float32, bool or another integer.
        "float32" reads a float list as float16 or float64. "raw" reads bytes as numbers of the
        spec's dtype, little-endian unless that is big-endian, such as ">f4". "zlib" inflates
        little-endian ones first. "tensor" reads the bytes of ``tf.io.serialize_tensor``, of the
        spec's dtype and shape.
    fixed_length
        With "raw", cuts or pads each string to this many bytes, as ``tf.io.decode_raw`` does.
    hash_buckets
        Turns strings or int64s into IDs, as ``tf.strings.to_hash_bucket_fast`` and Keras's
        ``Hashing`` do.
    vocabulary
        Turns strings or int64s into their positions in these words, which are copied when the spec
        is made.
    oov_buckets
        How many further IDs the other words are hashed into. With none they are -1.
    oov_first
        Follows Keras's ``StringLookup`` and ``IntegerLookup``, which put those IDs first.
    mask
        The value that gets the ID 0, as Keras's ``mask_value`` and ``mask_token``.
    salt
        One or two numbers that make the hash SipHash, as Keras's ``salt``.
    boundaries
        Turns a number into how many of these are at or below it, as Keras's ``Discretization``.
    empty_as_missing
        Treats a list with no values as a missing feature.
    value_range
        (min, max), either of which may be None. The server's metrics count the values outside,
        and show nothing else about them.
    extra
        Further fields of the feature, as a JSON config file has them, such as
        ``{"drift": {"exclude": True}}``.
    """

    key: str | None = None
    decode: str | None = None
    fixed_length: int | None = None
    hash_buckets: int | None = None
    vocabulary: Iterable[str | bytes | int] | None = None
    oov_buckets: int | None = None
    oov_first: bool = False
    mask: str | bytes | int | None = None
    salt: int | Sequence[int] | None = None
    boundaries: Iterable[float] | None = None
    empty_as_missing: bool = False
    value_range: tuple[float | None, float | None] | None = None
    extra: Mapping[str, Any] | None = None

    _cache: ClassVar[tuple[Snapshot, bytes] | None] = None

    def __post_init__(self) -> None:
        # The arguments may be read again, and an iterator would be empty by then.
        for name, value in list(vars(self).items()):
            if isinstance(value, Iterator):
                vars(self)[name] = tuple(value)
        vars(self)["vocabulary"] = freeze_words(self.vocabulary)

    def __repr__(self) -> str:
        """Leaves out the arguments that have their defaults, and shortens long lists of words."""
        shown = []
        for argument in sorted(fields(self), key=lambda argument: bool(argument.kw_only)):
            value = getattr(self, argument.name)
            text = (reprlib.repr if argument.name == "vocabulary" else repr)(value)
            if argument.default is MISSING:
                shown.append(text)
            elif type(value) is not type(argument.default) or value != argument.default:
                shown.append(f"{argument.name}={text}")
        return f"{type(self).__name__}({', '.join(shown)})"

    def changeable(self) -> list[Any]:
        """Its arguments that could be changed in place."""
        return changeable(self)

    @property
    def serialized(self) -> bytes:
        """An ``exparse.v1.FeatureSpec`` with no name, for the arguments as they are now."""
        last = self._cache
        if last is None or not last[0].holds():
            last = vars(self)["_cache"] = Snapshot(changeable(self)), self._serialize()
        return last[1]

    def retain(self, config: object) -> None:
        """Keeps one of the last few configs that hold this spec, for as long as the spec lives."""
        kept = [other for other in vars(self).get("_kept", ()) if other is not config]
        vars(self)["_kept"] = (config, *kept[:3])

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_cache", "_kept")
        }

    def _serialize(self) -> bytes:
        """Converts the arguments. The parser checks the rest."""
        spec = _FeatureSpec(
            key=self.key,
            decode=self.decode,
            fixed_length=self.fixed_length,
            hash_buckets=self.hash_buckets,
            oov_buckets=self.oov_buckets,
            oov_first=self.oov_first,
            empty_as_missing=self.empty_as_missing,
        )
        if self.value_range is not None:
            spec.MergeFrom(
                _FeatureSpec(range=dict(zip(("min", "max"), self.value_range, strict=True)))
            )
        self._describe(spec)
        if self.vocabulary is not None:
            spec.binary_vocabulary.extend(encode_words(self.vocabulary, spec.dtype))
        if self.mask is not None:
            spec.mask = encode_mask(self.mask, spec.dtype)
        if self.salt is not None:
            spec.salt.extend(salt_numbers(self.salt))
        if self.boundaries is not None:
            spec.boundaries.extend(boundary_numbers(self.boundaries))
        if self.extra is not None:
            try:
                json_format.ParseDict(dict(self.extra), spec)
            except json_format.ParseError as cause:
                raise ValueError(f"extra: {str(cause).splitlines()[0]}") from None
        return bytes(spec.SerializeToString())

    def _describe(self, spec: Any) -> None:
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class FixedLenFeature(Spec):
    """A dense feature, required unless it has a default.

    Among a ranking list's items, `length` gives it exactly so many items, and `keep` says whether
    those are the "first" or the "last".

    >>> FixedLenFeature([2], "float32", [0.0, 1.0])
    """

    shape: Any
    dtype: Any
    default_value: Any = None
    _: KW_ONLY
    length: int | None = None
    keep: str = "first"

    def _describe(self, spec: Any) -> None:
        _set_dtype(self.dtype, spec)
        _set_length(self.length, self.keep, spec)
        spec.fixed.SetInParent()
        spec.fixed.shape.extend(dims(self.shape))
        set_values(self.default_value, spec.dtype, spec.fixed.default)


@dataclass(frozen=True, repr=False)
class FixedLenSequenceFeature(Spec):
    """Steps of one shape, padded with `default_value` to the longest in the batch.

    With `length` there are exactly so many steps, and `keep` says whether a longer list keeps its
    "first" or its "last". In a feature list, `pad_steps` lets a step hold any number of blocks of
    `shape`, and pads each step to the widest.
    """

    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None
    _: KW_ONLY
    pad_steps: bool = False
    length: int | None = None
    keep: str = "first"

    def _describe(self, spec: Any) -> None:
        _set_dtype(self.dtype, spec)
        _set_length(self.length, self.keep, spec)
        spec.padded.allow_missing = bool(self.allow_missing)
        spec.padded.pad_steps = bool(self.pad_steps)
        spec.padded.shape.extend(dims(self.shape))
        set_values(self.default_value, spec.dtype, spec.padded.pad)


@dataclass(frozen=True, repr=False)
class VarLenFeature(Spec):
    """Any number of values, as a `SparseTensor`.

    `names` are those of its indices, values and dense shape in `Features.tensors`.
    """

    dtype: Any
    _: KW_ONLY
    names: tuple[str, str, str] | None = None

    def _describe(self, spec: Any) -> None:
        _set_dtype(self.dtype, spec)
        _set_names(self.names, spec.var_len)


@dataclass(frozen=True, repr=False)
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
        _set_dtype(self.dtype, spec)
        _set_value_key(self.value_key, spec)
        keys = [self.index_key] if isinstance(self.index_key, str | bytes) else self.index_key
        spec.sparse.index_keys.extend(keys)
        spec.sparse.size.extend(dims(self.size))
        spec.sparse.already_sorted = bool(self.already_sorted)
        _set_names(self.names, spec.sparse)


@dataclass(frozen=True, repr=False)
class RaggedFeature(Spec):
    """Any number of values, as a `RaggedTensor`.

    Partitions are checked in every record, whatever `validate` says. With `tensor_shape`, in which
    None is a size that varies, the values are one tensor of that shape, or with `tensor_list` any
    number of them. `shape_key` names an int64 feature that gives each tensor's whole shape.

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
    _: KW_ONLY
    tensor_shape: Any = None
    shape_key: str | None = None
    tensor_list: bool = False

    def _describe(self, spec: Any) -> None:
        _set_dtype(self.dtype, spec)
        if self.value_key is not None:
            _set_value_key(self.value_key, spec)
        spec.ragged.row_splits_dtype = dtype_name(self.row_splits_dtype)
        spec.ragged.shape_key, spec.ragged.tensor_list = (
            self.shape_key or "",
            bool(self.tensor_list),
        )
        if self.tensor_shape is not None:
            spec.ragged.tensor_shape.extend(dims(self.tensor_shape))
        for partition in self.partitions:
            kind = PARTITION_FIELDS.get(type(partition).__name__)
            if kind is None:
                raise TypeError(f"a {type(partition).__name__} is not a partition")
            spec.ragged.partitions.add(**{kind: partition[0]})


@dataclass(frozen=True, repr=False)
class CrossFeature(Spec):
    """A hashed cross: an ID below `hash_buckets` for each combination of its inputs' values.

    Each input is a spec with a `key`, of strings, int64s or IDs. Single values give a dense array,
    as Keras's ``HashedCrossing`` does, and lists a `RaggedTensor`, as ``tf.ragged.cross_hashed``
    does. A dense cross of feature lists or items takes `length` and `keep`.

    >>> city = FixedLenFeature([], "string", key="city")
    >>> CrossFeature([city, VarLenFeature("int64", key="tags")], hash_buckets=1000)
    """

    inputs: Sequence[Any]
    _: KW_ONLY
    length: int | None = None
    keep: str = "first"

    def _describe(self, spec: Any) -> None:
        if not isinstance(self.inputs, list | tuple):
            raise TypeError(f"the inputs are a list of specs, not a {type(self.inputs).__name__}")
        spec.cross.SetInParent()
        for one in self.inputs:
            spec.cross.inputs.add().MergeFromString(serialize(one))
        _set_length(self.length, self.keep, spec)


PARTITION_FIELDS = {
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
    arguments = [getattr(spec, name) for name in names]
    # TensorFlow's partitions cannot be pickled. They hold no arrays, so their repr is whole.
    key = repr(arguments).encode() if twin is RaggedFeature else fingerprint(arguments)
    if key is None:
        return twin(*arguments).serialized
    found = cache.shared.get((twin, key))
    if not isinstance(found, _Serialized):
        found = _Serialized(twin(*arguments).serialized, len(key))
        cache.shared.put((twin, key), found)
    return found.spec


class _Serialized(NamedTuple):
    spec: bytes
    key_bytes: int

    @property
    def memory_bytes(self) -> int:
        return len(self.spec) + self.key_bytes


def changeable(spec: Any) -> list[Any]:
    """The arguments of a spec that could be changed in place."""
    kind: type = type(spec)
    names = [f.name for f in fields(spec)] if isinstance(spec, Spec) else _twin_of(kind)[1]
    return [getattr(spec, name) for name in names if not name.endswith(("dtype", "vocabulary"))]


def is_frozen(spec: Any) -> bool:
    """True if its arguments cannot be replaced. Those of ``tf.io`` are named tuples."""
    return isinstance(spec, Spec | tuple)


@functools.lru_cache
def _twin_of(kind: type) -> tuple[type[Spec], list[str]]:
    """Our class for one of ``tf.io``'s or a subclass of that, and the names of its arguments."""
    for base in kind.__mro__:
        if twin := _SPECS.get(base.__name__):
            return twin, [f.name for f in fields(twin) if not f.kw_only]
    raise TypeError(f"a {kind.__name__} is not a feature spec")


def _set_dtype(dtype: Any, spec: Any) -> None:
    spec.dtype = dtype_name(dtype)
    # Only raw bytes have a byte order. A list of numbers reads the same in either.
    spec.big_endian = spec.decode.lower() == "raw" and is_big_endian(dtype)


def _set_length(length: int | None, keep: str, spec: Any) -> None:
    spec.MergeFrom(_FeatureSpec(length=length, keep=None if keep == "first" else keep))


def _set_value_key(value_key: str, spec: Any) -> None:
    given = spec.key if spec.HasField("key") else None
    spec.key = value_key
    if given not in (None, spec.key):
        raise ValueError(f"key is {given!r} but value_key is {spec.key!r}; give only value_key")


def _set_names(names: tuple[str, str, str] | None, layout: Any) -> None:
    layout.SetInParent()
    if names is not None:
        layout.names.indices, layout.names.values, layout.names.dense_shape = names

"""The values in a result that are not plain NumPy arrays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]


def unwrap(value: Any) -> Any:
    """What another library's tensor holds, in NumPy's form. Anything else is unchanged."""
    return value.numpy() if hasattr(value, "numpy") else value


class StringArray:
    """An array of byte strings, kept as Arrow keeps them until they are asked for.

    ``np.asarray(strings)`` and indexing give `bytes` objects.
    """

    __slots__ = ("_objects", "data", "offsets", "shape")
    dtype = np.dtype(object)

    def __init__(self, shape: tuple[int, ...], offsets: Array, data: memoryview) -> None:
        self.shape = shape
        #: Where each string starts in `data`, in row-major order, and where the last ends.
        self.offsets = offsets
        self.data = data
        self._objects: Array | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self._objects is None:
            # The kernels know this class, so they are imported after it.
            from exparse.results.kernels import kernels

            objects = kernels.string_objects(self, None)
            objects.flags.writeable = False
            self._objects = objects
        return self._objects.astype(dtype or object, copy=bool(copy))

    def tolist(self) -> Any:
        return self.__array__().tolist()

    def __getitem__(self, index: Any) -> Any:
        return self.__array__()[index]

    def __len__(self) -> int:
        return len(self.__array__()) if not self.shape else self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__array__())

    def __eq__(self, other: object) -> Any:
        return self.__array__() == np.asarray(other, dtype=object)

    def __ne__(self, other: object) -> Any:
        return ~(self == other)

    __hash__ = None  # type: ignore[assignment]

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_strings, (self.shape, self.offsets, bytes(self.data))

    def __repr__(self) -> str:
        return f"StringArray({np.array2string(self.__array__(), separator=', ')})"


def _restore_strings(shape: tuple[int, ...], offsets: Array, data: bytes) -> StringArray:
    return StringArray(shape, offsets, memoryview(data))


Dense = Array | StringArray


class _SparseParts(NamedTuple):
    indices: Array
    values: Dense
    dense_shape: Array


class SparseTensor(_SparseParts):
    """As ``tf.SparseTensor``: ``values[i]`` is at ``indices[i]``."""

    #: How many steps or items each record has, which the indices do not show if the last are empty.
    #: It has a number for each record, or a (record, number) pair for each that has any. It is None
    #: if every record has as many as `dense_shape` says, and `UNKNOWN` if a server did not tell.
    _steps: Array | str | None = None
    UNKNOWN: ClassVar[str] = "unknown"

    def with_values(self, values: Dense) -> SparseTensor:
        """The same tensor with other values in the same places."""
        twin = SparseTensor(self.indices, values, self.dense_shape)
        twin._steps = self._steps
        return twin


@dataclass(frozen=True, eq=False)
class RaggedTensor:
    """As ``tf.RaggedTensor``: flat values, and row splits from the outermost level in."""

    flat_values: Dense
    nested_row_splits: tuple[Array, ...]

    @property
    def row_splits(self) -> Array:
        return self.nested_row_splits[0]

    @property
    def values(self) -> Dense | RaggedTensor:
        """What `row_splits` divides."""
        inner = self.nested_row_splits[1:]
        return RaggedTensor(self.flat_values, inner) if inner else self.flat_values

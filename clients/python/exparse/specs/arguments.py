"""Reads a spec's dtype, shape, default and options, in each form that TensorFlow takes."""

from __future__ import annotations

import contextlib
import numbers
import operator
import re
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from exparse.protos.messages import enum_words
from exparse.results.tensors import unwrap

_NAMES_BY_NUMBER: dict[Any, str] = enum_words("DataType", "DATA_TYPE_")
# TensorFlow has a reference variant of each dtype, which parses as the dtype itself.
_NAMES_BY_NUMBER |= {number + 100: name for number, name in _NAMES_BY_NUMBER.items()}
_ALIASES = {"float": "float32", "double": "float64", "half": "float16", "bytes": "string"}
_NUMPY_CODE = re.compile(r"[<>=|]?[bBhHiIlLqQuefd]\d*")


def _numpy_dtype(dtype: Any) -> np.dtype[Any] | None:
    """The dtype, if it is given in one of NumPy's forms, such as ``np.int16`` or ">i2"."""
    if isinstance(dtype, type | np.dtype):
        return np.dtype(dtype)
    if isinstance(dtype, str) and _NUMPY_CODE.fullmatch(dtype):
        with contextlib.suppress(TypeError):
            return np.dtype(dtype)
    return None


def dtype_name(dtype: Any) -> str:
    """The config's word for a dtype. The server refuses a word that it does not know."""
    if dtype is float:
        return "float32"
    if (known := _numpy_dtype(dtype)) is not None:
        return "string" if known.kind in "OSU" else known.name
    if isinstance(dtype, numbers.Real):
        return _NAMES_BY_NUMBER.get(dtype, str(dtype))
    name = str(getattr(dtype, "name", dtype)).lower().removesuffix("_ref")
    return _ALIASES.get(name, name)


def is_big_endian(dtype: Any) -> bool:
    known = _numpy_dtype(dtype)
    return known is not None and known.str.startswith(">")


def dims(shape: Any) -> list[int]:
    """The sizes of a shape's dimensions, with -1 for one that is unknown."""
    if shape is None or getattr(shape, "unknown_rank", False):
        raise ValueError("the shape is unknown")
    shape = unwrap(shape)
    if hasattr(shape, "as_list"):
        shape = shape.as_list()
    elif hasattr(shape, "unknown_rank"):  # A TensorShapeProto.
        shape = [dim.size for dim in shape.dim]
    elif isinstance(shape, Iterable) and not isinstance(shape, np.ndarray):
        shape = list(shape)
    flat = np.asarray(shape, dtype=object).ravel()
    return [-1 if dim is None else operator.index(dim) for dim in flat]


def _flatten(value: Any) -> list[Any]:
    """The Python scalars in any nest of sequences, arrays and tensors."""
    if isinstance(value, list | tuple):
        return [scalar for part in value for scalar in _flatten(part)]
    # As objects, because NumPy's own strings drop trailing zero bytes.
    flat = np.asarray(unwrap(value), dtype=object).ravel()
    return [v.item() if isinstance(v, np.number | np.bool_) else v for v in flat]


def _cast(array: np.ndarray[Any, Any], dtype: str) -> np.ndarray[Any, Any]:
    """NumPy's values as `dtype`. TensorFlow casts these, though it would refuse Python's own."""
    # The server rounds floats itself, and an integer would be rounded twice on its way there.
    if dtype == "int64" or (dtype == "float32" and array.dtype.kind != "f"):
        with np.errstate(invalid="ignore"):
            return array.astype(dtype)
    # Other integers come only from `decode`, so no rule of TensorFlow's says to lose a value.
    if "int" in dtype and array.dtype.kind == "f":
        with np.errstate(invalid="ignore"):
            whole = array.astype(np.int64)
        return whole if np.array_equal(whole, array) else array
    return array


def set_values(value: Any, dtype: str, values: Any) -> None:
    """Fills an ``exparse.v1.Values`` with a default or a pad value, unless that is None."""
    if value is None:
        return
    values.SetInParent()
    if isinstance(value, np.ndarray | np.generic):
        value = _cast(np.asarray(value), dtype) if dtype != "string" else value
    flat = _flatten(value)
    if all(isinstance(v, str | bytes) for v in flat):
        values.bytes.extend(v.encode() if isinstance(v, str) else bytes(v) for v in flat)
    elif all(isinstance(v, int) and -(2**63) <= v < 2**63 for v in flat):
        values.ints.extend(map(int, flat))
    elif all(isinstance(v, numbers.Real) for v in flat):
        values.floats.extend(map(float, flat))
    else:
        raise TypeError("a default must be all numbers or all strings")


def freeze_words(words: Any) -> Any:
    """A vocabulary as a tuple, which no call has to check for changes. Else it is left as it is."""
    words = unwrap(words)
    if isinstance(words, np.ndarray):
        words = words.tolist()
    ordered = isinstance(words, Iterable) and not isinstance(words, str | bytes | Set | Mapping)
    return tuple(words) if ordered else words


def _encode_word(word: Any, dtype: str) -> bytes:
    """An int64 is given in decimal, which is also how a file has it."""
    if isinstance(word, str):
        return word.encode()
    if isinstance(word, bytes):
        return bytes(word)
    if dtype != "string" and isinstance(word, int | np.integer) and not isinstance(word, bool):
        return b"%d" % word
    wanted = "str or bytes" if dtype == "string" else "integers"
    raise TypeError(f"the words and the mask must be {wanted}, not {type(word).__name__}")


def encode_words(words: Any, dtype: str) -> list[bytes]:
    if not isinstance(words, tuple):
        raise TypeError(f"a vocabulary is a list of words in order, not a {type(words).__name__}")
    if not words:
        raise ValueError("the vocabulary has no words")
    return [_encode_word(word, dtype) for word in words]


def encode_mask(mask: Any, dtype: str) -> str:
    try:
        return _encode_word(mask, dtype).decode()
    except UnicodeError:
        raise ValueError("the mask is not UTF-8") from None


def salt_numbers(salt: Any) -> list[int]:
    """As int64s. The key's numbers may be given as unsigned ones too."""
    given = _flatten(salt)
    if not given or not all(isinstance(n, int) and -(2**63) <= n < 2**64 for n in given):
        raise ValueError("salt is one or two integers of 64 bits")
    return [n - 2**64 if n >= 2**63 else n for n in given]


def boundary_numbers(boundaries: Any) -> list[float]:
    given = _flatten(list(boundaries) if isinstance(boundaries, range) else boundaries)
    if not given or not all(isinstance(number, numbers.Real) for number in given):
        raise ValueError("boundaries are a sorted list of at least one number")
    return [float(number) for number in given]

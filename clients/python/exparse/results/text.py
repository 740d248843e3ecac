"""Strings as text."""

from __future__ import annotations

from typing import Any

import numpy as np

from exparse.errors import ConversionError
from exparse.results.kernels import kernels
from exparse.results.tensors import Array, StringArray


def not_text_error(name: str, strings: Any, advice: str) -> ConversionError:
    """Says which is the first of the strings that is not UTF-8."""
    objects = np.asarray(strings, object)
    where = next(
        list(index)
        for index, item in np.ndenumerate(objects)
        if isinstance(item, bytes) and item.decode("utf-8", "ignore").encode() != item
    )
    return ConversionError(
        f"the string at {where} of {name} is not UTF-8, so no str stands for it; leave "
        f"the feature out, {advice}"
    )


def with_text(name: str, tensor: Any, errors: str) -> Array:
    """A plain array, with `str` for strings. `name` is for the error."""
    try:
        if isinstance(tensor, StringArray):
            return kernels.string_objects(tensor, errors)
        array = np.asarray(tensor, object if isinstance(tensor, bytes | str) else None)
        if array.dtype.kind not in "OS":
            return array
        return kernels.decode_objects(np.asarray(array, object, order="C"), errors)
    except UnicodeDecodeError:
        advice = 'or pass errors="replace" or errors="backslashreplace"'
        raise not_text_error(name, tensor, advice) from None

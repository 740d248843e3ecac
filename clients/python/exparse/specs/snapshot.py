"""Tells cheaply whether specs, or their arguments, were changed in place."""

from __future__ import annotations

import pickle
from collections.abc import Collection, Iterable
from itertools import chain
from operator import is_
from typing import Any

import numpy as np

_SCALARS = (str, bytes, int, float, type(None), np.number, np.bool_)


def fingerprint(value: Any) -> Any:
    """What compares equal only while `value` holds the same bits. None if there is no telling."""
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return value.dtype, value.shape, value.tobytes()
    try:
        return pickle.dumps(value)
    except (pickle.PicklingError, TypeError, AttributeError):
        return None


class Snapshot:
    """The state of some values, taken to be checked on every call.

    Most specs have nothing that can change but a short list for a shape. Seeing that it holds the
    very same objects is far cheaper than a fingerprint, and unlike ``==`` tells 0.0 from -0.0.
    """

    def __init__(self, values: Iterable[Any] = ()) -> None:
        self._empty: list[Collection[Any]] = []
        self._filled: list[Collection[Any]] = []
        self._lengths: list[int] = []
        self._items: list[Any] = []
        self._others: list[tuple[Any, Any]] = []
        self.add(values)

    def add(self, values: Iterable[Any]) -> None:
        """Watches the values, and all that is inside them."""
        for value in values:
            if type(value) is list:
                self.add_members(value)
            if type(value) is list or isinstance(value, tuple):
                self.add(value)
            elif hasattr(value, "changeable"):  # A spec that is an input of a cross.
                self.add(value.changeable())
            elif not isinstance(value, _SCALARS):
                self._others.append((value, fingerprint(value)))

    def add_members(self, collection: Collection[Any]) -> None:
        """Watches which objects a list, or a view of a dict, holds."""
        if collection:
            self._filled.append(collection)
            self._lengths.append(len(collection))
            self._items += collection
        else:
            self._empty.append(collection)

    def holds(self) -> bool:
        for value, taken in self._others:
            if taken is None or fingerprint(value) != taken:
                return False
        return not any(self._empty) and (
            not self._filled
            or (
                list(map(len, self._filled)) == self._lengths
                and all(map(is_, chain.from_iterable(self._filled), self._items))
            )
        )

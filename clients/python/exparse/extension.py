"""Loads the compiled parser, which the remote-only package lacks."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import os
from types import ModuleType
from typing import TYPE_CHECKING

from exparse import errors

if TYPE_CHECKING:
    from exparse import _native

_NAME = "exparse._native"


class _Missing:
    """Stands for the extension in the remote-only package."""

    def __getattr__(self, name: str) -> object:
        raise errors.MissingExtensionError


def is_installed() -> bool:
    return type(native) is ModuleType


def _load() -> ModuleType | _Missing:
    if (spec := importlib.util.find_spec(_NAME)) is None:
        return _Missing()
    # TensorFlow offers its own protobuf and Abseil to every library that loads after it. This way
    # of loading has the extension prefer those that it was built with.
    ctypes.CDLL(spec.origin, os.RTLD_NOW | os.RTLD_DEEPBIND)
    return importlib.import_module(_NAME)


#: The module that the folder `bindings` defines. `_native.pyi` describes it.
if TYPE_CHECKING:
    native = _native
else:
    native = _load()

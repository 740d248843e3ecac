"""Loads the compiled parser, which the remote-only package lacks."""

from __future__ import annotations

import ctypes
import functools
import importlib
import importlib.util
import os
from typing import Any

from exparse import errors
from exparse.messages import message_class

_NAME = "exparse._native"
_ErrorMessage = message_class("Error")


def is_installed() -> bool:
    return importlib.util.find_spec(_NAME) is not None


def load() -> Any:
    """The module that the folder `bindings` defines."""
    if (native := find()) is None:
        raise errors.MissingExtensionError
    return native


@functools.cache
def find() -> Any:
    """As `load`, but None in the remote-only package."""
    if (spec := importlib.util.find_spec(_NAME)) is None:
        return None
    # TensorFlow offers its own protobuf and Abseil to every library that loads after it. This way
    # of loading has the extension prefer those that it was built with.
    ctypes.CDLL(spec.origin, os.RTLD_NOW | os.RTLD_DEEPBIND)
    return importlib.import_module(_NAME)


def locate(error: errors.Error, place: tuple[bytes, int, int]) -> None:
    error.file, error.record, error.offset = os.fsdecode(place[0]), place[1], place[2]


def error_in(failure: Any) -> errors.Error:
    """The exception for a ``_native.Failure``."""
    serialized, place = failure.args
    message = _ErrorMessage.FromString(serialized)
    error = errors.from_message(message)
    if place is None:
        return error
    if not isinstance(error, errors.InvalidRecordError):
        error = errors.TFRecordError(message.message)
    locate(error, place)
    return error

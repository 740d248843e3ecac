"""Turns what users give for their data into a list of files."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable, Mapping
from typing import Any

from exparse import errors
from exparse.data.files import File, FileObject, ProcessLock
from exparse.data.urls import URL, find_remote_files
from exparse.extension import native

#: A path, a folder, a glob, ``name@N``, an fsspec URL or a binary file object, or a list of those.
Files = str | bytes | os.PathLike[str] | io.IOBase | Iterable[Any]


def _files_in(source: Any, lock: ProcessLock) -> list[File]:
    if isinstance(source, str | bytes | os.PathLike):
        pattern = os.fsdecode(source)
        if "\0" in pattern:
            raise ValueError("a path cannot hold a zero byte; to read bytes, pass io.BytesIO(data)")
        if URL.match(pattern) and not os.path.exists(pattern):
            return find_remote_files(pattern)
        # Whole paths, so that the job may change its folder.
        return [
            File(os.path.join(os.getcwd(), path), size, can_reread=kind != "pipe")
            for path, kind, size in native.find_files(pattern, None)
        ]
    if hasattr(source, "read"):
        return [FileObject(source, lock)]
    if isinstance(source, Mapping):
        raise TypeError(
            "the files are a dict, whose values would be ignored; pass a list of paths, and to mix "
            "data sets by weight make a dataset of each"
        )
    if isinstance(source, set | frozenset):
        source = sorted(source, key=str)  # A set's own order differs between processes.
    if not isinstance(source, Iterable):
        raise TypeError(f"a {type(source).__name__} is neither a path nor a file")
    return [file for item in source for file in _files_in(item, lock)]


def find_files(files: Files) -> list[File]:
    if found := _files_in(files, ProcessLock()):
        return found
    raise errors.NoFilesError("the list of files is empty")

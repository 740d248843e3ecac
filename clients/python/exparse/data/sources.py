"""Turns what users give for their data into a list of files."""

from __future__ import annotations

import copy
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


def _each_source(source: Any) -> list[Any]:
    """The paths, as text, and the file objects in a list of any depth."""
    if isinstance(source, str | bytes | os.PathLike):
        pattern = os.fsdecode(source)
        if "\0" in pattern:
            raise ValueError("a path cannot hold a zero byte; to read bytes, pass io.BytesIO(data)")
        return [pattern]
    if isinstance(source, File) or hasattr(source, "read"):
        return [source]
    if isinstance(source, Mapping):
        raise TypeError(
            "the files are a dict, whose values would be ignored; pass a list of paths, and to mix "
            "data sets by weight make a dataset of each"
        )
    if isinstance(source, set | frozenset):
        source = sorted(source, key=str)  # A set's own order differs between processes.
    if not isinstance(source, Iterable):
        raise TypeError(f"a {type(source).__name__} is neither a path nor a file")
    return [one for item in source for one in _each_source(item)]


def _is_url(source: Any) -> bool:
    return isinstance(source, str) and bool(URL.match(source)) and not os.path.exists(source)


def _local_files(source: Any, lock: ProcessLock) -> list[File]:
    if not isinstance(source, str):
        return [source if isinstance(source, File) else FileObject(source, lock)]
    # Whole paths, so that the job may change its folder.
    return [
        File(os.path.join(os.getcwd(), path), size, can_reread=kind != "pipe")
        for path, kind, size in native.find_files(source, None)
    ]


def find_files(files: Files, storage_options: Mapping[str, Any] | None = None) -> list[File]:
    sources, lock = _each_source(files), ProcessLock()
    remote = find_remote_files(list(filter(_is_url, sources)), storage_options or {})
    found: list[File] = []
    for source in sources:
        # A URL that is given twice must give two files, since each may get its own count or slice.
        found += map(copy.copy, remote[source]) if _is_url(source) else _local_files(source, lock)
    if not found:
        raise errors.NoFilesError("the list of files is empty")
    return found

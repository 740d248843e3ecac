"""Finds and opens files on the PyArrow file system that Ray chose for their paths."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pyarrow.fs import FileSelector, FileType
from ray.data.datasource import DefaultFileMetadataProvider

from exparse.data.files import File, ForeignFile
from exparse.data.urls import URL, in_parallel
from exparse.errors import NoFilesError
from exparse.extension import native

if TYPE_CHECKING:
    from exparse._native import Entry, Read


def path_for_tasks(path: str | os.PathLike[str], filesystem: Any) -> str:
    """A local path is made absolute, since a worker may be in another folder."""
    text = os.fsdecode(path)
    return text if filesystem is not None or URL.match(text) else os.path.abspath(text)


class ArrowFile(ForeignFile):
    def __init__(self, system: Any, path: str, size: int | None) -> None:
        super().__init__(path, size)
        self._system = system

    def open(self) -> Read:
        file = self._system.open_input_file(self.name)
        return lambda position, size: (
            file.read_at(size, position) if position < file.size() else b""
        )


def _entry(info: Any) -> Entry:
    if info.type == FileType.Directory:
        return info.path, "folder", None
    return (info.path, "file", info.size) if info.is_file else (info.path, "nothing", None)


class _FileSystem:
    """A PyArrow file system, as the extension's `find_files` asks for it."""

    def __init__(self, system: Any) -> None:
        self._system = system
        self._known: dict[str, Entry] = {}

    def stat(self, path: str) -> Entry:
        return self._known.get(path) or _entry(self._system.get_file_info(path))

    def will_stat(self, paths: Sequence[str]) -> None:
        self._known.update(zip(paths, in_parallel(self.stat, paths), strict=True))

    def list(self, folder: str) -> list[Entry]:
        return [_entry(info) for info in self._system.get_file_info(FileSelector(folder))]

    def will_list_below(self, folder: str) -> None:
        """PyArrow keeps no listing, so there is nothing to fetch ahead."""

    def open(self, path: str, size: int | None) -> File:
        return ArrowFile(self._system, path, size)


class FileFinder(DefaultFileMetadataProvider):  # type: ignore[misc]
    """Has Ray expand folders, globs and ``name@N`` as the rest of exparse does."""

    def expand_paths(
        self, paths: list[str], filesystem: Any, *arguments: Any, **options: Any
    ) -> Iterator[tuple[str, int | None]]:
        if not paths:
            raise NoFilesError("the list of files is empty")
        system = _FileSystem(filesystem)
        for found in in_parallel(lambda pattern: native.find_files(pattern, system), paths):
            yield from ((path, size) for path, _, size in found)

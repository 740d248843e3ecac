"""The files that a dataset reads: local paths, and file objects."""

from __future__ import annotations

import contextlib
import io
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from exparse.errors import TFRecordError

if TYPE_CHECKING:
    from exparse._native import Read


class File:
    """A local file, which the extension reads by itself."""

    #: The last exception that reading it raised.
    failure: BaseException | None = None
    #: How many records it has, if that is known.
    records: int | None = None
    #: Only the records from number `skip` up to number `stop` are read.
    skip = 0
    stop: int | None = None

    def __init__(self, name: str, size: int | None, can_reread: bool = True) -> None:
        #: `can_reread` is false for a pipe, or an object that cannot seek.
        self.name, self.size, self.can_reread = name, size, can_reread
        #: The name with any secrets that it was given with.
        self.whole_name = name

    @property
    def can_interleave(self) -> bool:
        """False for a pipe, since one program may be writing several in turn."""
        return self.can_reread

    @property
    def opener(self) -> Callable[[], Read] | None:
        return None


class ForeignFile(File):
    """A file that only Python can read. The extension's threads call in for each block."""

    #: How far any read of it has come.
    bytes_seen = 0
    #: If it is not 0, the file has `read_range`, which so many threads may call at once.
    requests_at_once = 0

    @property
    def opener(self) -> Callable[[], Read]:
        return lambda: _Reading(self)

    def open(self) -> Read:
        raise NotImplementedError


class _Reading:
    def __init__(self, file: ForeignFile) -> None:
        self._file = file
        self._read: Read | None = None

    def __call__(self, position: int, size: int) -> bytes:
        try:
            self._read = self._read or self._file.open()
            data = self._read(position, size)
            # This also guards a file whose size cannot be asked for.
            if not data and position < self._file.bytes_seen:
                raise OSError("the file has shrunk since it was last read")
            self._file.bytes_seen = max(self._file.bytes_seen, position + len(data) if data else 0)
            return data
        except BaseException as failure:
            self._file.failure = failure
            raise


class Replayed(ForeignFile):
    """A file that can be read only once, whose start is kept so that it can be looked at first."""

    def __init__(self, file: File) -> None:
        super().__init__(file.name, file.size, can_reread=False)
        self._file, self._lock = file, threading.Lock()
        self._rest: Read | None = None
        self._kept = bytearray()
        self._is_keeping = True

    def stop_keeping(self) -> None:
        self._is_keeping = False

    def open(self) -> Read:
        return self._read

    def _open_rest(self) -> Read:
        if self._file.opener is not None:
            return self._file.opener()
        return FileObject(io.FileIO(self._file.name), ProcessLock()).open()

    def _read(self, position: int, size: int) -> bytes:
        with self._lock:
            if position < len(self._kept):
                return bytes(self._kept[position : position + size])
            self._rest = self._rest or self._open_rest()
            data = self._rest(position, size)
            if self._is_keeping:
                self._kept += data
            return data


def refuse_pipes(files: list[File], reason: str) -> None:
    """Raises if any file can be read only once."""
    for file in files:
        if not file.can_reread:
            error = TFRecordError(f"{file.name} can be read only once, and {reason}")
            error.file = file.name
            raise error


def read_whole(file: File) -> bytes:
    """For the small files that describe the records."""
    if file.opener is None:
        return Path(file.name).read_bytes()
    read, data = file.opener(), bytearray()
    while piece := read(len(data), 1 << 20):
        data += piece
    return bytes(data)


@contextlib.contextmanager
def giving_causes(files: list[File]) -> Iterator[None]:
    """Gives a TFRecordError what its file raised as its cause, unless that was an interruption."""
    try:
        yield
    except TFRecordError as error:
        for file in files:
            if file.name == error.file and file.failure is not None:
                error.__cause__, file.failure = file.failure, None
        if not isinstance(error.__cause__, Exception | None):
            raise error.__cause__ from None
        raise


class ProcessLock:
    """A lock that a copy in another process does not share, nor inherit while it is held."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.Lock] = {}

    def get(self) -> threading.Lock:
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def __reduce__(self) -> tuple[Any, ...]:
        return ProcessLock, ()


class FileObject(ForeignFile):
    """Reads a file object by position, counted from where it stood when it was given."""

    def __init__(self, file: Any, shared_lock: ProcessLock) -> None:
        if isinstance(file, io.TextIOBase):
            raise TypeError("a TFRecord file must be opened in binary mode")
        name = getattr(file, "name", None)
        name = name if isinstance(name, str) and name else f"<{type(file).__name__}>"
        can_seek = bool(getattr(file, "seekable", bool)())
        self._file, self._start = file, file.tell() if can_seek else None
        self._position, self._process = 0, os.getpid()
        # The objects that can seek share a lock, since members of one archive share a position.
        self._lock = shared_lock if can_seek else ProcessLock()
        super().__init__(name, self._size(), can_seek)

    def open(self) -> Read:
        return self._read

    @property
    def can_interleave(self) -> bool:
        """Others may be members of a compressed archive, which each seek back inflates anew."""
        return isinstance(self._file, io.BytesIO) or self._is_plain_file()

    def _is_plain_file(self) -> bool:
        raw = self._file.raw if type(self._file) is io.BufferedReader else self._file
        return self._start is not None and type(raw) is io.FileIO

    def _size(self) -> int | None:
        if self._start is not None and isinstance(self._file, io.BytesIO):
            return max(self._file.getbuffer().nbytes - int(self._start), 0)
        if self._start is not None and self._is_plain_file():
            return max(os.fstat(self._file.fileno()).st_size - int(self._start), 0)
        return None

    def _read(self, position: int, size: int) -> bytes:
        if self._start is not None and self._is_plain_file():
            # Forked workers share the descriptor's own position.
            return os.pread(self._file.fileno(), size, self._start + position)
        if self._process != os.getpid() and not isinstance(self._file, io.BytesIO):
            raise OSError("forked processes cannot share this file object; give a path or a URL")
        with self._lock.get():
            if self._start is not None:
                self._file.seek(self._start + position)
            elif position != self._position:
                raise OSError("the file cannot seek, so it can be read only from its start")
            data = self._file.read(size)
            if not isinstance(data, bytes | bytearray | memoryview):
                raise TypeError(f"read gave a {type(data).__name__}; open the file in binary mode")
            self._position = position + len(data)
            return bytes(data)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _process=os.getpid())

"""Files on any fsspec file system."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from exparse.data.files import File, ForeignFile
from exparse.errors import Error, NoFilesError, TFRecordError
from exparse.extension import native

if TYPE_CHECKING:
    from exparse._native import Entry, Read

URL = re.compile(r"[a-zA-Z][\w+.-]*(://|::)")
_WEB_QUERY = re.compile(r"""(https?://[^\s?'"]*)\?[^\s'"]+""")
_PASSWORD = re.compile(r"(://[^\s/:@]*):[^\s/]*@")
_SKIP_BYTES = 1 << 20


def redact(text: str) -> str:
    """The text without the passwords and the queries of its URLs, where signatures are."""
    return _PASSWORD.sub(r"\1@", _WEB_QUERY.sub(r"\1", text))


class Connections:
    """A URL's file system. One that is not thread-safe is opened anew for each open file."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._idle: dict[int, list[Any]] = {}  # By process, since a fork breaks connections.

    def __reduce__(self) -> tuple[Any, ...]:
        return Connections, (self.url,)

    def connect(self) -> tuple[Any, str]:
        """A file system of its own, with no listing that fsspec has cached, and the path in it."""
        try:
            import fsspec
        except ImportError as cause:
            raise ImportError("a URL needs fsspec: pip install fsspec") from cause
        protocols = {part.partition("://")[0] for part in self.url.split("::")}
        options = {protocol: {"skip_instance_cache": True} for protocol in protocols}
        system, path = fsspec.core.url_to_fs(self.url, **options)
        return system, path

    def take(self) -> Any:
        try:
            system = self._idle.setdefault(os.getpid(), []).pop()
        except IndexError:
            system = self.connect()[0]
        if system.async_impl:
            self.give_back(system)
        return system

    def give_back(self, system: Any) -> None:
        idle = self._idle.setdefault(os.getpid(), [])
        if not any(other is system for other in idle):
            idle.append(system)

    @contextlib.contextmanager
    def hiding_secrets(self) -> Iterator[None]:
        """A library's exceptions, and those that caused them, may quote the whole URL."""
        try:
            yield
        except Exception as failure:
            if redact(self.url) == self.url or isinstance(failure, Error | ImportError):
                raise
            cause = failure.__cause__
            words = f"{type(failure).__name__}: {failure}" + (f" ({cause})" if cause else "")
        else:
            return
        raise OSError(redact(words))


def has_protocol(system: Any, *wanted: str) -> bool:
    """fsspec gives a file system one name or several."""
    names = [system.protocol] if isinstance(system.protocol, str) else system.protocol
    return any(name in wanted for name in names)


def _is_web(system: Any) -> bool:
    return has_protocol(system, "http", "https")


class _OpenFile:
    def __init__(self, connections: Connections, path: str) -> None:
        self._connections, self._path, self._process = connections, path, os.getpid()
        self._system: Any = None
        self._file: Any = None
        self._streaming = False

    def __call__(self, position: int, size: int) -> bytes:
        with self._connections.hiding_secrets():
            try:
                return self._read(position, size)
            except Exception:
                self._system = None  # Its connection may be broken, so it is not used again.
                raise

    def _read(self, position: int, size: int) -> bytes:
        if self._file is None:
            self._system = self._connections.take()
            self._file = self._system.open(self._path, "rb")
        if not self._streaming:
            try:
                self._file.seek(position)
                return bytes(self._file.read(size))
            except ValueError:
                # That is how fsspec reports a web server that takes no range requests.
                if not _is_web(self._system):
                    raise
            self._file.close()
            self._file, self._streaming = self._system.open(self._path, "rb", block_size=0), True
        while self._file.tell() < position:
            if not self._file.read(min(position - self._file.tell(), _SKIP_BYTES)):
                break
        return bytes(self._file.read(size))

    def __del__(self) -> None:
        if self._file is not None and self._process == os.getpid():
            self._file.close()
            if self._system is not None:
                self._connections.give_back(self._system)


class _RemoteFile(ForeignFile):
    def __init__(self, connections: Connections, name: str, path: str, size: int | None) -> None:
        super().__init__(redact(name), size)
        self.whole_name, self._connections, self._path = name, connections, path

    def open(self) -> Read:
        return _OpenFile(self._connections, self._path)


class _FileSystem:
    """An fsspec file system, as the extension's `find_files` asks for it."""

    def __init__(self, connections: Connections, system: Any) -> None:
        self._connections, self._system = connections, system

    def _entry(self, info: dict[str, Any]) -> Entry:
        if info["type"] == "link" or info.get("islink"):
            # A link's own size is not its target's.
            is_folder = info["type"] != "file" and self._system.isdir(info["name"])
            return info["name"], "folder" if is_folder else "file", None
        if info["type"] == "directory":
            return info["name"].rstrip("/") or "/", "folder", None
        return info["name"], "file", info.get("size")

    def stat(self, path: str) -> Entry:
        try:
            info = self._system.info(path)
        except FileNotFoundError as lack:
            # The HTTP file system says this of any failure, such as an expired signature.
            if (
                lack.__cause__
                and _is_web(self._system)
                and getattr(lack.__cause__, "status", 0) != 404
            ):
                raise
            return path, "nothing", None
        return self._entry(info | {"name": path})

    def list(self, folder: str) -> list[Entry]:
        return [self._entry(info) for info in self._system.ls(folder, detail=True)]

    def will_list_below(self, folder: str) -> None:
        # An object store lists everything under a prefix at once, and keeps that for `ls`.
        if self._system.async_impl and not _is_web(self._system):
            self._system.find(folder)

    def open(self, path: str, size: int | None) -> File:
        return _RemoteFile(self._connections, self._system.unstrip_protocol(path), path, size)


def find_remote_files(url: str) -> list[File]:
    connections = Connections(url)
    try:
        with connections.hiding_secrets():
            system, path = connections.connect()
            files = _FileSystem(connections, system)
            # In a web address, ? starts the query and is no wildcard.
            if _is_web(system) and "?" in path:
                found = [files.stat(path)]
                if found[0][1] == "nothing":
                    raise NoFilesError(f"{redact(url)}: No such file or directory")
            else:
                found = native.find_files(path, files)
    except Error as error:
        error.args, error.file = (redact(str(error)),), redact(url)
        raise
    except OSError as failure:
        unreadable = TFRecordError(f"{redact(url)}: the files cannot be listed: {failure!r}")
        unreadable.file = redact(url)
        raise unreadable from failure
    # It has cached the listing, and a file's size would then never be asked for again.
    system.invalidate_cache()
    connections.give_back(system)
    return [files.open(path, size) for path, _, size in found]

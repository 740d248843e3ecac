"""Files on any fsspec file system."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

from exparse.data.files import File, ForeignFile, ProcessLock
from exparse.errors import Error, NoFilesError, TFRecordError
from exparse.extension import native

if TYPE_CHECKING:
    from exparse._native import Entry, Read

URL = re.compile(r"[a-zA-Z][\w+.-]*(://|::)")
_WEB_QUERY = re.compile(r"""(https?://[^\s?'"]*)\?[^\s'"]+""")
_PASSWORD = re.compile(r"(://[^\s/:@]*):[^\s/]*@")
_SERVER = re.compile(r"[\w+.-]+://[^/]*")
_SKIP_BYTES = 1 << 20
# The second is for a file system that needs a connection for each. An SSH server admits 10.
_REQUESTS_AT_ONCE, _CONNECTIONS_AT_ONCE = 32, 8
_T = TypeVar("_T")


def redact(text: str) -> str:
    """The text without the passwords and the queries of its URLs, where signatures are."""
    return _PASSWORD.sub(r"\1@", _WEB_QUERY.sub(r"\1", text))


def in_parallel(function: Callable[..., _T], *arguments: Sequence[Any]) -> list[_T]:
    """`map`, for calls that each wait for a server."""
    if len(arguments[0]) < 2:
        return list(map(function, *arguments))
    pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
    try:
        return list(pool.map(function, *arguments))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class Connections:
    """A URL's file system. One that is not thread-safe is opened anew for each open file."""

    def __init__(self, url: str, options: Mapping[str, Any]) -> None:
        self.url, self._options = url, dict(options)
        self._idle: dict[int, list[Any]] = {}  # By process, since a fork breaks connections.
        self._lock = ProcessLock()
        self._path, self.is_async = "", False  # These are known once it has connected.

    def __reduce__(self) -> tuple[Any, ...]:
        return Connections, (self.url, self._options)

    def connect(self) -> tuple[Any, str]:
        """A file system of its own, with no listing that fsspec has cached, and the path in it."""
        try:
            import fsspec
        except ImportError as cause:
            raise ImportError("a URL needs fsspec: pip install fsspec") from cause
        options = dict(self._options)
        for protocol in {part.partition("://")[0] for part in self.url.split("::")}:
            own = options[protocol] = {**options.get(protocol, {}), "skip_instance_cache": True}
            if protocol in ("s3", "s3a"):
                # Its client would otherwise make only 10 requests at once.
                given = fsspec.config.conf.get(protocol, {}) | options | own
                pool = {"max_pool_connections": _REQUESTS_AT_ONCE}
                own["config_kwargs"] = pool | (given.get("config_kwargs") or {})
                options.pop("config_kwargs", None)
        system, self._path = fsspec.core.url_to_fs(self.url, **options)
        self.is_async = system.async_impl
        return system, self._path

    def path_of(self, url: str, system: Any) -> str:
        """The path of this URL, or of another on the same server, in a file system of `take`."""
        return self._path if url == self.url else str(system._strip_protocol(url))

    def take(self) -> Any:
        with self._lock.get():
            idle = self._idle.setdefault(os.getpid(), [])
            system = idle[-1] if idle else self.connect()[0]
            if idle and not system.async_impl:
                idle.pop()
            if not idle and system.async_impl:
                idle.append(system)
            return system

    @contextlib.contextmanager
    def lending(self) -> Iterator[Any]:
        """After a failure its connection may be broken, so it is not lent again."""
        yield (system := self.take())
        self.give_back(system)

    def give_back(self, system: Any) -> None:
        idle = self._idle.setdefault(os.getpid(), [])
        if not any(other is system for other in idle):
            idle.append(system)


@contextlib.contextmanager
def hiding_secrets(url: str) -> Iterator[None]:
    """A library's exceptions, and those that caused them, may quote the whole URL."""
    try:
        yield
    except Exception as failure:
        if redact(url) == url or isinstance(failure, Error | ImportError):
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
    def __init__(self, connections: Connections, url: str, path: str) -> None:
        self._connections, self._url, self._path = connections, url, path
        self._process = os.getpid()
        self._system: Any = None
        self._file: Any = None
        self._streaming = False

    def __call__(self, position: int, size: int) -> bytes:
        with hiding_secrets(self._url):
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
    def __init__(self, system: _FileSystem, name: str, path: str, size: int | None) -> None:
        super().__init__(redact(name), size)
        self.whole_name, self._path = name, path
        self._connections, self._url = system.connections, system.url

    def open(self) -> Read:
        return _OpenFile(self._connections, self._url, self._path)

    def read_range(self, position: int, size: int) -> bytes:
        try:
            with hiding_secrets(self._url), self._connections.lending() as system:
                if system.async_impl:
                    return bytes(system.cat_file(self._path, start=position, end=position + size))
                # The general `cat_file` reads megabytes ahead, and then drops them.
                with system.open(self._path, "rb", cache_type="none") as file:
                    file.seek(position)
                    return bytes(file.read(size))
        except BaseException as failure:
            self.failure = failure
            raise


class _FileSystem:
    """An fsspec file system, as the extension's `find_files` asks for it."""

    def __init__(self, connections: Connections, url: str, system: Any) -> None:
        self.connections, self.url, self._system = connections, url, system
        self._known: dict[str, Entry] = {}

    def _entry(self, info: dict[str, Any]) -> Entry:
        if info["type"] == "link" or info.get("islink"):
            # A link's own size is not its target's.
            is_folder = info["type"] != "file" and self._system.isdir(info["name"])
            return info["name"], "folder" if is_folder else "file", None
        if info["type"] == "directory":
            return info["name"].rstrip("/") or "/", "folder", None
        return info["name"], "file", info.get("size")

    def stat(self, path: str) -> Entry:
        if known := self._known.get(path):
            return known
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

    def will_stat(self, paths: Sequence[str]) -> None:
        if not self._system.async_impl:
            return
        if not _is_web(self._system):
            # The caller may be allowed to read files and not to list them.
            with contextlib.suppress(OSError):
                self._known |= {entry[0]: entry for entry in self.list(posixpath.dirname(paths[0]))}
                return
        for start in range(0, len(paths), _REQUESTS_AT_ONCE):
            found = in_parallel(self.stat, paths[start : start + _REQUESTS_AT_ONCE])
            self._known |= {entry[0]: entry for entry in found}
            if any(kind != "file" for _, kind, _ in found):
                return

    def open(self, path: str, size: int | None) -> _RemoteFile:
        return _RemoteFile(self, self._system.unstrip_protocol(path), path, size)

    def requests_at_once(self, path: str, size: int | None) -> int:
        """For ranges of files such as this one. It is 0 if they are better read in order."""
        system = self._system
        if "::" in self.url or has_protocol(system, "file", "memory"):
            return 0
        if _is_web(system) and size is not None and size > 1:
            # A web server that takes no range requests would send the whole file for each range.
            try:
                with system.open(path, "rb", size=size, cache_type="none") as file:
                    file.seek(1)
                    file.read(1)
            except ValueError:
                return 0
        return _REQUESTS_AT_ONCE if system.async_impl else _CONNECTIONS_AT_ONCE


def _find(connections: Connections, url: str) -> list[File]:
    with hiding_secrets(url), connections.lending() as system:
        path = connections.path_of(url, system)
        files = _FileSystem(connections, url, system)
        # In a web address, ? starts the query and is no wildcard.
        if _is_web(system) and "?" in path:
            found = [files.stat(path)]
            if found[0][1] == "nothing":
                raise NoFilesError(f"{redact(url)}: No such file or directory")
        else:
            found = native.find_files(path, files)
        # It has cached the listing, and a file's size would then never be asked for again.
        system.invalidate_cache()
        path, _, size = max(found, key=lambda entry: entry[2] or 0)
        at_once = files.requests_at_once(path, size)
        opened = [files.open(path, size) for path, _, size in found]
    for file in opened:
        file.requests_at_once = at_once
    return list(opened)


def _find_or_explain(connections: Connections, url: str) -> list[File]:
    try:
        return _find(connections, url)
    except Error as error:
        error.args, error.file = (redact(str(error)),), redact(url)
        raise
    except OSError as failure:
        unreadable = TFRecordError(f"{redact(url)}: the files cannot be listed: {failure!r}")
        unreadable.file = redact(url)
        raise unreadable from failure


def find_remote_files(urls: list[str], options: Mapping[str, Any]) -> dict[str, list[File]]:
    """The files of each URL. Those on one server share their connections."""
    servers: dict[str, Connections] = {}
    shared = []
    for url in urls:
        server = _SERVER.match(url)
        is_plain = server and "::" not in url and ("?" not in url or _WEB_QUERY.match(url))
        key = server[0] if server and is_plain else url
        shared.append(servers.setdefault(key, Connections(url, options)))
    found = [*map(_find_or_explain, shared[:1], urls[:1])]
    # The first tells whether the file system takes many requests at once.
    is_async = bool(found) and shared[0].is_async
    found += (in_parallel if is_async else map)(_find_or_explain, shared[1:], urls[1:])
    return dict(zip(urls, found, strict=True))

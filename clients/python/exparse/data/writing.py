"""Writes TFRecord files."""

from __future__ import annotations

import contextlib
import functools
import glob
import io
import os
import posixpath
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sized
from typing import IO, Any, Literal

from exparse.data.urls import URL, Connections, has_protocol, hiding_secrets, redact
from exparse.encoding.records import EncodedRecords
from exparse.errors import WriteError
from exparse.extension import native
from exparse.parsing.records import Runs, is_one_batch, list_runs

_GZIP_NAME = re.compile(r"\.gz(@\d+)?$", re.IGNORECASE)
# How much goes to the extension at a time. Between two batches, Ctrl-C takes effect.
_BATCH_RECORDS, _BATCH_BYTES = 4096, 4 << 20


def _slices(runs: Runs) -> Iterator[Runs]:
    if runs and type(runs[0]) is bytes:
        yield from (runs[at : at + _BATCH_RECORDS] for at in range(0, len(runs), _BATCH_RECORDS))
        return
    for offsets, data in runs:
        for at in range(0, len(offsets) - 1, _BATCH_RECORDS):
            yield [(offsets[at : at + _BATCH_RECORDS + 1], data)]


def _batches(records: Any) -> Iterator[Runs]:
    gathered: Runs = []
    size = 0
    for item in [records] if is_one_batch(records) or _is_columns(records) else records:
        if type(item) is bytes:
            gathered.append(item)
            size += len(item)
            if len(gathered) < _BATCH_RECORDS and size < _BATCH_BYTES:
                continue
        elif _is_columns(item):
            raise TypeError(
                f"a {type(item).__name__} is not serialized records; call encode_examples first"
            )
        yield gathered
        gathered, size = [], 0
        if isinstance(item, Iterable) and not isinstance(item, Sized) and not is_one_batch(item):
            yield from _batches(item)
        elif type(item) is not bytes:
            yield from _slices(list_runs(item)[0])
    yield gathered


def _is_columns(value: Any) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "columns")


def _write_all(file: IO[bytes], data: bytes) -> None:
    # An unbuffered file may take only some of the bytes.
    while isinstance(file, io.RawIOBase) and (count := file.write(data)) != len(data):
        if count is None:
            raise BlockingIOError("a file that is written to must block")
        data = data[count:]
    if not isinstance(file, io.RawIOBase):
        file.write(data)


def _write_to_url(url: str, batches: Iterator[Runs], gzip: bool, options: Mapping[str, Any]) -> int:
    connections = Connections(url, options)

    def remotely(action: Any, *arguments: Any) -> Any:
        try:
            with hiding_secrets(url):
                return action(*arguments)
        except ImportError:
            raise
        except Exception as failure:  # File systems raise all kinds.
            raise WriteError(f"{redact(url)}: {failure!r}") from failure

    def discard(file: IO[bytes], draft: str) -> None:
        with contextlib.suppress(Exception):
            file.close()
        with contextlib.suppress(Exception):
            system.rm_file(draft)

    def rename(draft: str, path: str) -> None:
        if glob.escape(draft) == draft:
            system.mv(draft, path)
        else:  # `mv` would take the name for a pattern.
            system.cp_file(draft, path)
            system.rm_file(draft)

    system, pattern = remotely(connections.connect)
    if has_protocol(system, "file"):
        return native.write_files(native.shard_paths(pattern), batches, gzip)
    paths = native.shard_paths(pattern)
    if len(paths) == 1 and remotely(system.isdir, pattern):
        raise WriteError(f"{redact(url)}: Is a directory")
    # Readers of a folder leave out the names that begin with a dot.
    drafts = [
        posixpath.join(posixpath.dirname(pattern), f".exparse-{secrets.token_hex(8)}")
        for _ in paths
    ]
    with contextlib.ExitStack() as on_failure:
        files = []
        for draft in drafts:
            files.append(remotely(system.open, draft, "wb"))
            on_failure.callback(discard, files[-1], draft)
        count = native.write_streams(
            [functools.partial(remotely, file.write) for file in files], batches, gzip
        )
        for file in files:
            remotely(file.close)
        for draft, path in zip(drafts, paths, strict=True):
            remotely(rename, draft, path)
        on_failure.pop_all()
    return count


def write_tfrecord(
    path: str | bytes | os.PathLike[str] | IO[bytes],
    records: Iterable[bytes | Iterable[bytes]] | EncodedRecords,
    *,
    compression: Literal["gzip", "none"] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> int:
    """Writes serialized records, or batches of them, as a TFRecord file. Returns how many.

    `path` is a path, an fsspec URL or a binary file object. ``name@N`` writes N shards, to which
    the records go in turn. A name that ends in ``.gz`` is compressed, unless `compression` says
    otherwise. A path or a URL gets its file whole or not at all, and after a failure any older file
    is still there. `storage_options` go to a URL's file system.

    >>> write_tfrecord("train@8.gz", map(encode_examples, parquet_file.iter_batches()))
    """
    if compression not in (None, "gzip", "none"):
        raise ValueError(f'compression must be "gzip" or "none", not {compression!r}')
    batches = _batches(records)
    if not isinstance(path, str | bytes | os.PathLike):
        if isinstance(path, io.TextIOBase) or not hasattr(path, "write"):
            raise TypeError("write_tfrecord needs a path, or a file that is open in binary mode")
        return native.write_streams(
            [functools.partial(_write_all, path)], batches, compression == "gzip"
        )
    name = os.fsdecode(path)
    if "\0" in name:
        raise ValueError("a path cannot hold a zero byte")
    gzip = compression == "gzip" if compression else bool(_GZIP_NAME.search(name))
    if URL.match(name):
        return _write_to_url(name, batches, gzip, storage_options or {})
    return native.write_files(native.shard_paths(name), batches, gzip)

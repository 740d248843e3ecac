"""The records of TFRecord files, unparsed."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Mapping
from typing import Any

from exparse import extension
from exparse.data import plain_reader
from exparse.data.files import giving_causes
from exparse.data.options import LARGEST_RECORD, MAX_RECORD_BYTES, record_limit
from exparse.data.sources import Files, find_files
from exparse.errors import MissingExtensionError


def _blocks(
    source: Files, options: Mapping[str, Any] | None, max_record_bytes: int
) -> Iterator[list[bytes]]:
    files = find_files(source, options)
    with giving_causes(files):
        for file in files:
            yield from iter(extension.native.RecordReader(file, max_record_bytes).next, None)


def _records(blocks: Iterator[list[bytes]]) -> Iterator[bytes]:
    yield from itertools.chain.from_iterable(blocks)


def read_tfrecord(
    path: Files,
    *,
    storage_options: Mapping[str, Any] | None = None,
    max_record_bytes: int = MAX_RECORD_BYTES,
) -> Iterator[bytes]:
    """Yields the records of plain, gzip or zlib files, whatever their names.

    `path` is anything that `TFRecordDataset` takes for its files. In the remote-only package it
    must be the path of one file. Checksums are verified. Damage raises `TFRecordError`, after the
    records before it.

    >>> records = list(read_tfrecord("train.tfrecord.gz"))
    """
    limit = record_limit(min(max_record_bytes, LARGEST_RECORD))
    if extension.is_installed():
        return _records(_blocks(path, storage_options, limit))
    if not isinstance(path, str | bytes | os.PathLike):
        raise MissingExtensionError
    return plain_reader.read_records(os.fsdecode(path), limit)

"""Reads TFRecord files."""

from __future__ import annotations

import io
import itertools
import os
import struct
import zlib
from collections.abc import Iterator
from typing import Any

from exparse.errors import TFRecordError

# A frame is: the length, its checksum, the record, and the record's checksum.
_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
_MAX_RECORD_BYTES = 2**31 - 1
_GZIP_OR_ZLIB = zlib.MAX_WBITS + 32


def read_tfrecord(path: str | os.PathLike[str]) -> Iterator[bytes]:
    """Yields the records of a plain, gzip or zlib file, whatever its name.

    Checksums are verified. Damage raises `TFRecordError`, after the records before it.

    >>> records = list(read_tfrecord("train.tfrecord.gz"))
    """
    with open(path, "rb") as file:
        head = file.peek(_HEADER.size)[: _HEADER.size]
        compressed = not _is_header(head) and (
            head[:2] == b"\x1f\x8b"
            or (
                len(head) > 1
                and head[0] & 0x8F == zlib.DEFLATED
                and (head[0] << 8 | head[1]) % 31 == 0
            )
        )
        source: Any = _Inflater(file) if compressed else file
        offset = 0
        for number in itertools.count():
            try:
                record = _read_record(source)
            except (EOFError, ValueError, zlib.error) as cause:
                of = " of the decompressed data" if compressed else ""
                raise TFRecordError(
                    f"{path}: record {number} at offset {offset}{of}: {cause}"
                ) from None
            if record is None:
                return
            yield record
            offset += _HEADER.size + len(record) + _CHECKSUM.size


def _checksum(data: bytes) -> int:
    """CRC32C, rotated and offset as the format stores it."""
    import google_crc32c

    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _is_header(header: bytes) -> bool:
    return len(header) == _HEADER.size and _HEADER.unpack(header)[1] == _checksum(header[:8])


def _read_record(source: Any) -> bytes | None:
    if not (header := source.read(_HEADER.size)):
        return None
    if len(header) < _HEADER.size:
        raise EOFError("the file is cut short")
    if not _is_header(header):
        raise ValueError("the length does not match its checksum; is this a TFRecord file?")
    if (length := _HEADER.unpack(header)[0]) > _MAX_RECORD_BYTES:
        raise ValueError("the record is over protobuf's limit of 2 GiB")
    record: bytes = source.read(length)
    if len(checksum := source.read(_CHECKSUM.size)) < _CHECKSUM.size:
        raise EOFError("the file is cut short")
    if _CHECKSUM.unpack(checksum)[0] != _checksum(record):
        raise ValueError("the record does not match its checksum")
    return record


class _Inflater:
    """Decompresses no more than is asked for, so that damage shows after the records before it."""

    def __init__(self, file: io.BufferedReader) -> None:
        self._file, self._input = file, b""
        self._zlib = zlib.decompressobj(_GZIP_OR_ZLIB)

    def read(self, size: int) -> bytes:
        parts = []
        while size:
            self._input = self._input or self._file.read1(io.DEFAULT_BUFFER_SIZE)
            at_end = not self._input
            if self._zlib.eof:
                if at_end:
                    break
                self._zlib = zlib.decompressobj(_GZIP_OR_ZLIB)  # Files joined with cat.
            parts.append(self._zlib.decompress(self._input, size))
            self._input = self._zlib.unused_data or self._zlib.unconsumed_tail
            if at_end and not parts[-1] and not self._zlib.eof:
                raise EOFError("the compressed data is cut short")
            size -= len(parts[-1])
        return b"".join(parts)

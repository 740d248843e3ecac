"""Reads one TFRecord file in plain Python, for the remote-only package."""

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
_STEP_BYTES = 1 << 20
_GZIP_OR_ZLIB = zlib.MAX_WBITS + 32
_OTHER_FORMATS = {
    b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f": "an ArrayRecord or Riegeli",
    b"PAR1": "a Parquet",
    b"ARROW1": "an Arrow",
    b"Obj\x01": "an Avro",
    b"ORC": "an ORC",
    b"PK\x03\x04": "a zip",
    b"\x89HDF": "an HDF5",
    b"\x93NUMPY": "a NumPy",
}
_OTHER_COMPRESSIONS = {
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
}


def read_records(path: str | os.PathLike[str], max_record_bytes: int) -> Iterator[bytes]:
    """As `read_tfrecord`, for one local file."""
    with open(path, "rb") as file:
        head = file.peek(16)[:16]
        compressed = not _is_header(head[: _HEADER.size]) and (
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
                if number == 0 and not compressed:
                    _refuse_other_formats(head)
                record = _read_record(source, max_record_bytes)
            except (EOFError, ValueError, zlib.error) as cause:
                of = " of the decompressed data" if compressed else ""
                error = TFRecordError(f"{path}: record {number} at offset {offset}{of}: {cause}")
                error.file, error.record, error.offset = os.fsdecode(path), number, offset
                raise error from None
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


def _is_snappy(head: bytes) -> bool:
    """True for Snappy's own framing, and for TensorFlow's: a size, and a block that fits it."""
    if len(head) < _HEADER.size:
        return False
    size, expanded = int.from_bytes(head[:4], "big"), 0
    for i, byte in enumerate(head[4:8]):
        expanded |= (byte & 0x7F) << 7 * i
        if byte < 0x80:
            break
    return head[4:10] == b"sNaPpY" or 0 < expanded / 22 <= size <= 32 + expanded * 7 / 6


def _refuse_other_formats(head: bytes) -> None:
    if _is_header(head[: _HEADER.size]):
        return
    for magic, name in _OTHER_FORMATS.items():
        if head.startswith(magic):
            raise ValueError(f"this is {name} file, not a TFRecord file")
    names = [name for magic, name in _OTHER_COMPRESSIONS.items() if head.startswith(magic)]
    if names or _is_snappy(head):
        raise ValueError(
            f"the file is compressed with {names[0] if names else 'snappy'}, "
            "and only plain, gzip and zlib files can be read"
        )


def _read_record(source: Any, limit: int) -> bytes | None:
    if not (header := source.read(_HEADER.size)):
        return None
    if len(header) < _HEADER.size:
        raise EOFError("the file is cut short")
    if not _is_header(header):
        raise ValueError("the length does not match its checksum; is this a TFRecord file?")
    if (length := _HEADER.unpack(header)[0]) > limit:
        raise ValueError(
            f"the record has {length} bytes, which is over the limit of {limit} (max_record_bytes)"
        )
    # In steps, so that a false length costs no more memory than the file has bytes.
    parts = []
    while length and (part := source.read(min(length, _STEP_BYTES))):
        parts.append(part)
        length -= len(part)
    if length:
        raise EOFError("the file is cut short")
    record = b"".join(parts)
    if len(checksum := source.read(_CHECKSUM.size)) < _CHECKSUM.size:
        raise EOFError("the file is cut short")
    if _CHECKSUM.unpack(checksum)[0] != _checksum(record):
        raise ValueError("the record does not match its checksum")
    return record


def _inflate(file: io.BufferedReader) -> Iterator[bytes]:
    """Pieces of the decompressed data. Damage is raised after all that comes before it."""
    inflater, data = zlib.decompressobj(_GZIP_OR_ZLIB), b""
    while True:
        data = data or file.read1(_STEP_BYTES // 16)
        if inflater.eof:
            if not data:
                return
            if not (data := data.lstrip(b"\0")):  # Some writers pad a file with zeros.
                continue
            inflater = zlib.decompressobj(_GZIP_OR_ZLIB)  # Files joined with cat.
        before = inflater.copy()
        try:
            piece = inflater.decompress(data, _STEP_BYTES)
        except zlib.error:
            # The failed call's output is lost, so go over its input again in small steps.
            yield from (before.decompress(data[i : i + 1]) for i in range(len(data)))
            raise
        if not data and not piece and not inflater.eof:
            raise EOFError("the compressed data is cut short")
        data = inflater.unused_data or inflater.unconsumed_tail
        yield piece


class _Inflater:
    def __init__(self, file: io.BufferedReader) -> None:
        self._pieces, self._piece = _inflate(file), io.BytesIO()

    def read(self, size: int) -> bytes:
        parts = [self._piece.read(size)]
        while (size := size - len(parts[-1])) and (piece := next(self._pieces, None)) is not None:
            self._piece = io.BytesIO(piece)
            parts.append(self._piece.read(size))
        return b"".join(parts)

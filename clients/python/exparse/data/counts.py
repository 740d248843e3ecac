"""How many records each file has: counted, read from index files, or given by the caller."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from exparse.data.files import File, giving_causes, read_whole
from exparse.data.options import MAX_RECORD_BYTES, record_limit, thread_count, whole_number
from exparse.data.sources import Files, find_files
from exparse.data.urls import in_parallel
from exparse.extension import native

#: A count for each file, in order or by the file's name.
RecordCounts = Mapping[str, int] | Iterable[int]


def count_by_reading(files: list[File], threads: int | None, max_record_bytes: int) -> list[int]:
    with giving_causes(files):
        return native.count_records(files, record_limit(max_record_bytes), thread_count(threads))


def _count_by_index(file: File, index: File) -> int:
    """An index has a line for each record, with its offset and its size."""
    words = read_whole(index).removeprefix(b"\xef\xbb\xbf").split()
    if len(words) % 2 or not all(map(bytes.isdigit, words)):
        raise ValueError(f"{index.name} is no index: each line must be an offset and a size")
    if (end := sum(map(int, words[-2:]))) != file.size and file.size is not None:
        raise ValueError(
            f"{index.name} is not the index of {file.name}: it describes {end} bytes, and the "
            f"file has {file.size}"
        )
    return len(words) // 2


def count_records(
    files: Files,
    *,
    index_files: Files | None = None,
    storage_options: Mapping[str, Any] | None = None,
    threads: int | None = None,
    max_record_bytes: int = MAX_RECORD_BYTES,
) -> dict[str, int]:
    """The number of records in each file, by its name. Keep it, as JSON, for `record_counts`.

    Parameters
    ----------
    files, storage_options, threads, max_record_bytes
        As in `TFRecordDataset`.
    index_files
        The index of each file in the same order, as DALI's ``tfrecord2idx`` writes it. The files
        themselves are then not read.

    >>> json.dump(count_records("train@64.gz"), open("counts.json", "w"))
    """
    found = find_files(files, storage_options)
    names = [file.name for file in found]
    if len(set(names)) < len(names):
        raise ValueError(f"several files are named {Counter(names).most_common(1)[0][0]}")
    if index_files is None:
        return dict(zip(names, count_by_reading(found, threads, max_record_bytes), strict=True))
    indexes = find_files(index_files, storage_options)
    if len(indexes) != len(found):
        raise ValueError(f"there are {len(found)} files, and {len(indexes)} index files")
    return dict(zip(names, in_parallel(_count_by_index, found, indexes), strict=True))


def _by_name(files: list[File], counts: Mapping[str, int]) -> list[int]:
    """A file that has moved is known by its base name, if no other has that."""
    repeats = Counter(map(posixpath.basename, counts))
    moved = {
        base: n for name, n in counts.items() if repeats[base := posixpath.basename(name)] == 1
    }
    listed = []
    for file in files:
        if (count := counts.get(file.name, moved.get(posixpath.basename(file.name)))) is None:
            raise ValueError(f"record_counts has no count for {file.name}")
        listed.append(count)
    return listed


def set_counts(files: list[File], counts: RecordCounts) -> None:
    listed = _by_name(files, counts) if isinstance(counts, Mapping) else list(counts)
    if len(listed) != len(files):
        raise ValueError(f"there are {len(files)} files, and {len(listed)} record counts")
    for file, count in zip(files, listed, strict=True):
        file.records = whole_number("a record count", count, 0)

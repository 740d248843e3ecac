"""The Ray Data sink."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from ray.data import SaveMode
from ray.data.datasource import BlockBasedFileDatasink

from exparse.data.writing import write_tfrecord
from exparse.encoding.encode import encode_examples, encode_sequence_examples
from exparse.encoding.records import EncodedRecords
from exparse.ray.files import path_for_tasks

# A block is encoded in slices of about this size, so that its records are never all in memory.
_SLICE_BYTES = 8 << 20


class _Sink(BlockBasedFileDatasink):  # type: ignore[misc]
    def __init__(
        self, folder: str, feature_lists: list[str], is_gzip: bool, **options: Any
    ) -> None:
        super().__init__(
            folder,
            file_format="tfrecord.gz" if is_gzip else "tfrecord",
            # PyArrow would otherwise compress a name that ends in .gz a second time.
            open_stream_args={"compression": None},
            **options,
        )
        self._feature_lists, self._is_gzip = feature_lists, is_gzip

    def get_name(self) -> str:
        return "TFRecords"

    def _encode(self, table: Any) -> Iterator[EncodedRecords]:
        rows = max(table.num_rows * _SLICE_BYTES // max(table.nbytes, 1), 1)
        for start in range(0, table.num_rows, rows):
            part = table.slice(start, rows)
            if names := self._feature_lists:
                yield encode_sequence_examples(part.drop_columns(names), part.select(names))
            else:
                yield encode_examples(part)

    def write_block_to_file(self, block: Any, file: Any) -> None:
        compression: Literal["gzip", "none"] = "gzip" if self._is_gzip else "none"
        write_tfrecord(file, self._encode(block.to_arrow()), compression=compression)


def write_tfrecords(
    dataset: Any,
    folder: str | os.PathLike[str],
    *,
    feature_lists: Iterable[str] = (),
    compression: Literal["gzip", "none"] = "none",
    mode: Literal["append", "overwrite", "error", "ignore"] = "append",
    min_rows_per_file: int | None = None,
    filesystem: Any = None,
    **ray_options: Any,
) -> None:
    """Writes each row of a ``ray.data.Dataset`` as a record, as `exparse.encode_examples` does.

    Parameters
    ----------
    feature_lists
        The columns that are feature lists. With any, the records are SequenceExamples.
    compression
        "gzip" compresses the files.
    mode, min_rows_per_file, filesystem
        As in ``Dataset.write_parquet``. By default the files are added to those in the folder.
    ray_options
        For ``Dataset.write_datasink``, such as ``concurrency``.

    >>> write_tfrecords(ray.data.read_parquet("parquet/"), "train/", compression="gzip")
    """
    if compression not in ("gzip", "none"):
        raise ValueError(f'compression must be "gzip" or "none", not {compression!r}')
    sink = _Sink(
        path_for_tasks(folder, filesystem),
        [feature_lists] if isinstance(feature_lists, str) else list(feature_lists),
        compression == "gzip",
        mode=SaveMode(mode),
        min_rows_per_file=min_rows_per_file,
        filesystem=filesystem,
    )
    dataset.write_datasink(sink, **ray_options)

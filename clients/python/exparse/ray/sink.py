"""The Ray Data sink."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, Literal

from ray.data import SaveMode
from ray.data.datasource import BlockBasedFileDatasink

from exparse.data.options import list_of_names
from exparse.data.writing import write_tfrecord
from exparse.encoding.encode import encode_examples, encode_sequence_examples
from exparse.encoding.records import EncodedRecords
from exparse.ray.files import path_for_tasks

# What core/config/distinct_names.h puts before a feature list that has a context feature's name.
_LIST_PREFIX = "feature_lists/"
# Ray's own types for what a transform gives as arrays of varying shapes, or as arrays of arrays.
_OBJECT_TYPES = ("ray.data.arrow_variable_shaped_tensor", "ray.data.arrow_pickled_object")


def _plain(column: Any) -> Any:
    is_of_objects = getattr(column.type, "extension_name", "") in _OBJECT_TYPES
    return column.to_pylist() if is_of_objects else column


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

    def _encode(self, table: Any) -> EncodedRecords:
        context = dict(zip(table.column_names, map(_plain, table.columns), strict=True))
        lists = {name: context.pop(name) for name in self._feature_lists}
        # A table gives the prefix to a feature list that has a context feature's name.
        keys = {name: name.removeprefix(_LIST_PREFIX) for name in lists}
        lists = {keys[n] if keys[n] in context else n: column for n, column in lists.items()}
        return encode_sequence_examples(context, lists) if lists else encode_examples(context)

    def write_block_to_file(self, block: Any, file: Any) -> None:
        # It is encoded whole, so that a bad row leaves no file with only the rows before it.
        records = self._encode(block.to_arrow())
        write_tfrecord(file, records, compression="gzip" if self._is_gzip else "none")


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
        list_of_names(feature_lists),
        compression == "gzip",
        mode=SaveMode(mode),
        min_rows_per_file=min_rows_per_file,
        filesystem=filesystem,
    )
    dataset.write_datasink(sink, **ray_options)

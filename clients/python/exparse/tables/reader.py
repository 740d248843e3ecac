"""Streams TFRecord files to any library that takes Arrow."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from exparse.data.files import File, giving_causes
from exparse.data.options import MAX_RECORD_BYTES, record_limit, thread_count, whole_number
from exparse.data.sources import Files, find_files
from exparse.extension import native
from exparse.specs.config import Config, Specs
from exparse.tables.schema import Sample, choose_columns

if TYPE_CHECKING:
    from exparse._native import Table

BATCH_SIZE = 8192


class ArrowReader:
    """Files of records as a stream of Arrow record batches. `read_arrow` makes one.

    PyArrow, Polars, DuckDB and pandas take it as it is, by Arrow's C stream interface. Each use
    reads the files from their start.
    """

    def __init__(
        self,
        table: Table,
        files: list[File],
        batch_size: int,
        max_record_bytes: int,
        threads: int,
        caller_works: bool = False,
    ) -> None:
        self._table, self._files = table, files
        self._passes = native.TablePasses(
            table, files, batch_size, max_record_bytes, threads, caller_works
        )

    @property
    def files(self) -> list[str]:
        """The names of the files that were found, in the order of the rows."""
        return [file.name for file in self._files]

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return self._table.names

    @property
    def schema(self) -> Any:
        """The ``pyarrow.Schema`` of every batch."""
        import pyarrow as pa

        return pa.schema(self._table)

    def batches(self) -> Iterator[Any]:
        """Yields each ``pyarrow.RecordBatch``. A failure raises its own `Error`, with its place."""
        import pyarrow as pa

        schema = self.schema
        with giving_causes(self._files), contextlib.closing(native.TablePass(self._passes)) as one:
            for batch in iter(one.next, None):
                yield pa.RecordBatch._import_from_c(batch.array_address, schema)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._passes.stream()

    def __arrow_c_schema__(self) -> object:
        return self._table.__arrow_c_schema__()

    def __repr__(self) -> str:
        count = len(self._files)
        return f"<ArrowReader of {count} file{'s' * (count != 1)}, with the columns {self.columns}>"


def read_arrow(
    files: Files,
    features: Specs | Config | None = None,
    *,
    columns: Iterable[str] | None = None,
    text: Iterable[str] | bool = False,
    sample: Sample = "auto",
    kind: str | None = None,
    batch_size: int = BATCH_SIZE,
    storage_options: Mapping[str, Any] | None = None,
    threads: int | None = None,
    max_record_bytes: int = MAX_RECORD_BYTES,
) -> ArrowReader:
    """Opens TFRecord files as a table, with a row for each record.

    The table shows records and not tensors: an absent feature is null, whatever its default, and
    nothing is padded.

    Parameters
    ----------
    files
        Anything that `TFRecordDataset` takes for its files.
    features
        A dict of specs or a `Config`, whose ``decode`` and ID steps apply. Without it each key is
        a column, as a sample of the records shows it, and a record that does not fit is an error.
    columns
        The only columns to decode, in order.
    text
        The columns whose strings are UTF-8, or True for all. Other strings are binary.
    sample
        How many records to infer the columns from, or None for all. "auto" is all for files of up
        to 16 MB in total, and otherwise 10,000 from across the files.
    kind
        "example", "sequence_example" or "example_list", instead of a guess.
    batch_size
        The most rows in a batch. A batch also ends after a few megabytes of records.
    storage_options, threads, max_record_bytes
        As in `TFRecordDataset`.

    >>> table = pyarrow.table(read_arrow("train/", columns=["fare", "city"], text=["city"]))
    """
    batch_size = whole_number("batch_size", batch_size, 1)
    threads, limit = thread_count(threads), record_limit(max_record_bytes)
    found = find_files(files, storage_options)
    chosen = choose_columns(
        found,
        features,
        columns=columns,
        text=text,
        sample=sample,
        kind=kind,
        threads=threads,
        max_record_bytes=limit,
    )
    return ArrowReader(chosen.compile(), found, batch_size, limit, threads)

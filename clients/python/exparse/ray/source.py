"""The Ray Data source."""

from __future__ import annotations

import functools
import inspect
import os
import pickle
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import ray
from ray.data.datasource import FileBasedDatasource, ReadTask

from exparse.data.files import File, FileObject, ProcessLock
from exparse.data.options import MAX_RECORD_BYTES, record_limit
from exparse.ray.files import ArrowFile, FileFinder, path_for_tasks
from exparse.specs.config import Config, Specs
from exparse.tables.reader import BATCH_SIZE, ArrowReader
from exparse.tables.schema import Columns, Sample, choose_columns

if TYPE_CHECKING:
    from exparse._native import Table

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

# Ray loses the rows of a block that has no columns, so its own readers give it this one.
_STUB_COLUMN = "__bsp_stub"


@functools.lru_cache(maxsize=4)
def _compiled(pickled_columns: bytes) -> Table:
    """A worker reads many files by one table."""
    columns: Columns = pickle.loads(pickled_columns)
    return columns.compile()


class _Source(FileBasedDatasource):  # type: ignore[misc]
    def __init__(
        self, paths: list[str], filesystem: Any, features: Specs | Config | None, **options: Any
    ) -> None:
        super().__init__(paths, filesystem=filesystem, meta_provider=FileFinder())
        self._max_record_bytes = options["max_record_bytes"]
        found = zip(self._paths(), self._file_sizes(), strict=True)
        files: list[File] = [ArrowFile(self._filesystem, path, size) for path, size in found]
        self._columns = choose_columns(files, features, threads=None, **options)
        self._projection_map: dict[str, str] | None = None
        self._table()  # A mistake in the options shows now, and not in a task.

    def get_name(self) -> str:
        return "TFRecords"

    def supports_projection_pushdown(self) -> bool:
        return True

    def resolve_compression(self, path: str, open_args: dict[str, Any]) -> None:
        """The reader tells compression by a file's content, whatever its name."""

    def _table(self) -> Table:
        """With a projection of no columns, it has one, so that the rows can be counted."""
        whole = _compiled(pickle.dumps(self._columns))
        if (wanted := self.get_projection_map()) is None:
            return whole
        if unknown := wanted.keys() - whole.names:
            raise KeyError(f"the dataset has no column {min(unknown)!r}")
        return _compiled(
            pickle.dumps(self._columns._replace(chosen=list(wanted) or whole.names[:1]))
        )

    def get_read_tasks(self, *arguments: Any, **options: Any) -> list[Any]:
        # With a schema, Ray can plan and print the dataset without reading it.
        schema = pa.schema([] if self.get_projection_map() == {} else self._table())
        return [
            ReadTask(task.read_fn, task.metadata, schema, task.per_task_row_limit)
            for task in super().get_read_tasks(*arguments, **options)
        ]

    def _read_stream(self, f: Any, path: str) -> Iterator[Any]:
        file = FileObject(f, ProcessLock())
        file.name = path
        cpus = max(int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)), 1)
        reader = ArrowReader(
            self._table(), [file], BATCH_SIZE, self._max_record_bytes, cpus, caller_works=True
        )
        for batch in reader.batches():
            if self.get_projection_map() == {}:
                yield pa.table({_STUB_COLUMN: pa.nulls(batch.num_rows)})
            else:
                yield pa.Table.from_batches([batch])


def read_tfrecords(
    paths: Paths,
    features: Specs | Config | None = None,
    *,
    columns: Iterable[str] | None = None,
    text: Iterable[str] | bool = False,
    sample: Sample = "auto",
    kind: str | None = None,
    max_record_bytes: int = MAX_RECORD_BYTES,
    filesystem: Any = None,
    **ray_options: Any,
) -> Any:
    """A ``ray.data.Dataset`` with the rows and the columns that `exparse.read_arrow` would give.

    Parameters
    ----------
    paths
        A path, a folder, a glob or ``name@N`` on a file system that Ray reads, or a list of those.
    features, columns, text, sample, kind, max_record_bytes
        As in `exparse.read_arrow`. Any sample is read now, in this process.
    filesystem
        A PyArrow or fsspec file system, if the paths do not tell it.
    ray_options
        For ``ray.data.read_datasource``, such as ``num_cpus`` or ``override_num_blocks``.

    >>> read_tfrecords("train/").groupby("city").mean("fare").show()
    """
    # Ray would ignore a name that it does not know.
    known = inspect.signature(ray.data.read_datasource).parameters
    if unknown := ray_options.keys() - known.keys():
        raise TypeError(f"read_tfrecords takes no argument {min(unknown)!r}")
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    source = _Source(
        [path_for_tasks(path, filesystem) for path in listed],
        filesystem,
        features,
        columns=columns,
        text=text,
        sample=sample,
        kind=kind,
        max_record_bytes=record_limit(max_record_bytes),
    )
    return ray.data.read_datasource(source, **ray_options)

"""The extension. The package's own modules are its only callers.

A failed status is raised as the `exparse.Error` that `exparse.errors.from_bytes` gives for it.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, final

from exparse.analysis.passes import Pass
from exparse.data.order import Order
from exparse.errors import InvalidRecordError
from exparse.results.tensors import Array, Dense, StringArray

#: What a result has beside its tensors: the valid rows, their errors, and two counts for each row.
Details: TypeAlias = tuple[Array | None, list[InvalidRecordError], tuple[Array, Array] | None]
#: A tensor's name, feature, ``exparse.v1.Section`` and ``exparse.v1.Role``.
Output: TypeAlias = tuple[str, str, int, int]

#: Records, in a list that nothing else holds. A tuple is the int64 offsets and the data of several.
Runs: TypeAlias = Sequence[bytes | tuple[Array, Any]]

@final
class Plan:
    """A compiled ``exparse.v1.Config``."""

    def __init__(self, config: bytes) -> None: ...
    @property
    def id(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def memory_bytes(self) -> int: ...
    def outputs(self, single: bool) -> list[Output]: ...
    def parse(
        self,
        records: Runs,
        context: bytes,
        names: list[bytes],
        single: bool,
        skip: bool,
        statistics: bool,
        timeout: float | None,
        threads: int,
    ) -> tuple[list[Dense], Details | None]: ...

def copy_if_all_bytes(records: list[Any]) -> list[bytes] | None: ...
def parse_tfds_features(
    text: bytes, file: str, include: list[str] | None, exclude: list[str]
) -> bytes: ...
def read_config(path: bytes) -> bytes: ...
def infer_model(path: str, signature: str | None) -> tuple[bytes, str, list[str]]:
    """The config of a SavedModel's parse op, the signature that it is in, and the graph's tags."""

# Encoding

@final
class Columns:
    """The columns of one map of the records. It can be encoded once."""

    def __init__(self, are_feature_lists: bool) -> None: ...
    def add_tensor(
        self, name: str | bytes, values: Dense, splits: tuple[Array, ...], validity: Array | None
    ) -> None:
        """`validity` is a bitmap of the rows, as in Arrow."""

    def add_arrow(self, name: str | bytes, array: Any) -> None: ...
    def add_table(self, table: Any) -> None: ...
    def add_objects(self, name: str | bytes, cells: list[Any]) -> None: ...
    def add_rows(self, rows: list[dict[Any, Any]]) -> None: ...

def encode_records(
    features: Columns, feature_lists: Columns | None
) -> tuple[Array, memoryview]: ...
def encode_example_list(context: bytes, items: Columns) -> bytes: ...

# Files

#: Reads up to ``size`` bytes from ``position`` on.
Read: TypeAlias = Callable[[int, int], bytes]

class Source(Protocol):
    name: str
    size: int | None
    can_reread: bool
    records: int | None
    skip: int
    stop: int | None

    @property
    def opener(self) -> Callable[[], Read] | None:
        """None for a local path. Any other source has the fields of a `ForeignFile` too."""

#: A path, what it is, and its size.
Entry: TypeAlias = tuple[str, Literal["nothing", "file", "pipe", "folder"], int | None]

class FileSystem(Protocol):
    def stat(self, path: str) -> Entry: ...
    def list(self, folder: str) -> Sequence[Entry]: ...
    def will_list_below(self, folder: str) -> None: ...
    def will_stat(self, paths: Sequence[str]) -> None: ...
    def open(self, path: str, size: int | None) -> Source: ...

def find_files(pattern: str, system: FileSystem | None) -> list[Entry]: ...
def shard_paths(pattern: str) -> list[str]: ...
def write_files(paths: list[str], batches: Iterable[Runs], gzip: bool) -> int: ...
def write_streams(
    writes: Sequence[Callable[[bytes], object]], batches: Iterable[Runs], gzip: bool
) -> int: ...
def count_records(sources: Sequence[Source], max_record_bytes: int, threads: int) -> list[int]: ...

@final
class RecordReader:
    def __init__(self, source: Source, max_record_bytes: int) -> None: ...
    def next(self) -> list[bytes] | None:
        """Some more records, or None at the end."""

class Position(TypedDict):
    """As in io/position.h."""

    delivered: int
    #: For each stream its file, record and offset, and 1 if it goes on after that record.
    cursors: list[list[int]]
    preceding: int
    checksum: int | None
    refilled_at: int
    emptied_at: int

@final
class Reached:
    def to_dict(self) -> Position: ...

def count_selected(sources: Sequence[Source], order: Order, max_record_bytes: int) -> int:
    """How many records an epoch has, if each source has its number of them."""

@final
class Epoch:
    def __init__(
        self,
        plan: Plan,
        sources: Sequence[Source],
        order: Order,
        start: Position,
        skip: bool,
        max_record_bytes: int,
        threads: int,
    ) -> None: ...
    def next(self) -> tuple[list[Dense], Details | None, int, Reached] | None:
        """A batch's tensors, details and number of records, and the position after it."""

    def close(self) -> None: ...

# Tables

@final
class Table:
    """A config, compiled to give Arrow columns. core/table/table_plan.h describes the options."""

    def __init__(
        self,
        config: bytes,
        columns: list[str] | None,
        text: list[str],
        all_text: bool,
        refuse_other_keys: bool,
        remedy: str,
    ) -> None: ...
    @property
    def names(self) -> list[str]: ...
    def __arrow_c_schema__(self) -> object: ...

@final
class TablePasses:
    """The files of a table, and how to read them."""

    def __init__(
        self,
        table: Table,
        sources: Sequence[Source],
        batch_size: int,
        max_record_bytes: int,
        threads: int,
        caller_works: bool,
    ) -> None: ...
    def stream(self) -> object:
        """A new pass, as a capsule of Arrow's C stream interface."""

@final
class TablePass:
    def __init__(self, passes: TablePasses) -> None: ...
    def next(self) -> ArrowExport | None: ...
    def close(self) -> None: ...

# Analyses. What they render is the same report as text and as HTML.

def infer_config(files: Pass, kind: str | None) -> tuple[bytes, list[str]]:
    """The config, and a note on each key that has values and is left out."""

def infer_table(files: Pass, kind: str | None, columns: list[str] | None) -> bytes: ...
def summarize(plan: Plan, files: Pass, skip: bool) -> Summary: ...
def check_files(
    plan: Plan, files: Pass, baseline: str | bytes | None, max_errors: int
) -> tuple[str, str | None, tuple[str, str]]:
    """The JSON, why the check failed, and the report. `baseline` is a path or a file's bytes."""

@final
class Summary:
    def __init__(self, plan: Plan, packed: bytes | None) -> None: ...
    @property
    def records(self) -> int: ...
    @property
    def skipped(self) -> int: ...
    def pack(self) -> bytes: ...
    def merge(self, other: Summary) -> None: ...
    def keys(self) -> dict[str, dict[str, Any]]: ...
    def serialize(self) -> bytes: ...
    def render(self) -> tuple[str, str]: ...
    def save(self, path: str) -> None: ...

# Conversions. exparse.results.numpy_kernels has and describes all of them but export_arrow.

def string_objects(strings: StringArray, errors: str | None) -> Array: ...
def decode_objects(objects: Array, errors: str) -> Array: ...
def split_list(items: list[Any], splits: Array) -> list[list[Any]]: ...
def row_splits(indices: Array, dims: Sequence[int], starts: Array | None) -> Array | None: ...
def pad(values: Array, splits: Sequence[Array], widths: Sequence[int], fill: Array) -> Array: ...
def export_arrow(
    columns: Sequence[tuple[Dense, Sequence[Array]] | Array], validity: Array | None, utf8: bool
) -> ArrowExport: ...

@final
class ArrowExport:
    """Columns, as a struct array in Arrow's C data interface."""

    @property
    def is_rectangular(self) -> bool:
        """True if all columns have the same length. Otherwise the struct has the least."""

    @property
    def signature(self) -> str:
        """Equal for equal schemas."""

    @property
    def array_address(self) -> int: ...
    @property
    def schema_address(self) -> int: ...

# Calls to a server

#: A response's arrays, its config's ID, and its bytes before the tensors' own.
Response: TypeAlias = tuple[list[Dense], str, bytes]

def frame_request(header: bytes, records: Runs) -> bytes: ...
def read_response(data: bytes) -> Response: ...

@final
class Call:
    def send(self, header: bytes, records: Runs, timeout: float | None) -> None: ...
    def flush(self) -> None: ...
    def step(self) -> None: ...
    def wait(self, seconds: float, /) -> bool: ...
    def take(self) -> Response | None: ...
    def fileno(self) -> int: ...
    def close(self) -> None: ...

@final
class SharedMemory:
    def __init__(self, target: bytes, /) -> None: ...
    def open(self, stream: bool, /) -> Call | None: ...
    def close(self) -> None: ...

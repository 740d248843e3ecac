"""The arguments that every parse takes, wherever it runs."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypedDict

import numpy as np

from exparse import extension
from exparse.data.options import MOST_THREADS, whole_number
from exparse.encoding.records import EncodedRecords
from exparse.results.tensors import Array, unwrap

#: Serialized records: any iterable of bytes, a NumPy or Arrow array, or a TensorFlow tensor.
Records = Iterable[bytes] | bytes

#: Records as the extension takes them: a list that nothing else holds. Each item is one record, or
#: the int64 offsets and the data of several.
Runs = list[Any]

GivenMetadata = Mapping[str, str | bytes] | Iterable[tuple[str, str | bytes]] | None

_HAS_EXTENSION = extension.is_installed()
_JUST_BYTES = {bytes}


class Options(TypedDict, total=False):
    """Every parse function, and every parse method of a client, takes these keyword `options`."""

    #: "raise" (the default) fails the batch. "skip" fills a bad record's row as an empty one.
    on_error: Literal["raise", "skip"]
    #: One serialized record that counts as if it stood before each of the others, so that their own
    #: keys override it. It is sent once and decoded once.
    context: bytes | None
    #: Fills ``result.statistics``.
    statistics: bool
    #: Seconds. By default a client has its own, and a parse in process has none.
    timeout: float | None
    #: gRPC metadata for this call, such as a ``traceparent``. A parse in process has no use for it.
    metadata: GivenMetadata
    #: The most threads for a large batch in process, 1 by default. A server chooses its own.
    threads: int


def skips(options: Options) -> bool:
    """Checks the options, and tells if bad records are skipped."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    if (on_error := options.get("on_error", "raise")) not in ("raise", "skip"):
        raise ValueError(f'on_error must be "raise" or "skip", not {on_error!r}')
    if "threads" in options:
        whole_number("threads", options["threads"], 1, MOST_THREADS)
    return on_error == "skip"


def _is_arrow(values: Any) -> bool:
    arrow = sys.modules.get("pyarrow")
    return arrow is not None and isinstance(values, (arrow.Array, arrow.ChunkedArray))


def _refuse_numpy_strings(values: Any) -> None:
    if isinstance(values, np.ndarray | np.generic) and values.dtype.kind == "S":
        raise TypeError(
            f"NumPy's dtype S (here {values.dtype.str}) drops a record's trailing zero bytes; pass "
            "a list of bytes or an array of dtype object, and with Grain give batch() batch_fn=list"
        )


def _as_list(values: Any) -> tuple[list[Any], bool]:
    """A new list. Also tells if `values` was a scalar, which ``tf.io`` parses as one record."""
    if type(values) is list:
        return values.copy(), False
    if type(values) is bytes:
        return [values], True
    values = values.to_pylist() if _is_arrow(values) else unwrap(values)
    values = values.as_py() if hasattr(values, "as_py") else values  # An Arrow scalar.
    if hasattr(values, "tolist") and not isinstance(values, memoryview):
        values = values.tolist()
    if isinstance(values, bytes | bytearray | memoryview | str):
        return [values], True
    return list(values), False


def _own_bytes(record: Any) -> bytes:
    """A copy, since the caller may reuse a buffer while it is parsed, or before it is resent."""
    value = unwrap(record)
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    # Any other buffer holds numbers, or the addresses of objects.
    with contextlib.suppress(TypeError):
        if (view := memoryview(value)).format in ("B", "b", "c") and view.ndim == 1:
            return bytes(view)
    raise TypeError(f"a record must be serialized bytes, not {type(record).__name__}")


def _list_records(records: Records, single: bool) -> tuple[list[bytes], bool]:
    """A new list of them, and whether they were a scalar, which `single` requires."""
    if type(records) is not list:
        _refuse_numpy_strings(records)
    listed, scalar = _as_list(records)
    if not _JUST_BYTES.issuperset(map(type, listed)):
        for record in listed:
            _refuse_numpy_strings(record)
        listed = list(map(_own_bytes, listed))
    if single and not scalar:
        raise TypeError("this method takes one record, as bytes")
    return listed, scalar


def list_runs(records: Records, single: bool = False) -> tuple[Runs, int, bool]:
    """The records, their number, and whether they were a scalar, which `single` requires."""
    if _HAS_EXTENSION and not single:
        if type(records) is list:
            if (copied := extension.native.copy_if_all_bytes(records)) is not None:
                return copied, len(copied), False
        elif isinstance(records, EncodedRecords):
            return [(records.offsets, records.data)], len(records), False
        elif _is_arrow(records):
            runs = _arrow_runs(records)
            return runs, sum(len(offsets) - 1 for offsets, _ in runs), False
    listed, scalar = _list_records(records, single)
    return listed, len(listed), scalar


def is_one_batch(records: Any) -> bool:
    """True for one record, and for the batches that cannot hold further batches."""
    return (
        isinstance(records, bytes | bytearray | memoryview | str | EncodedRecords)
        or _is_arrow(records)
        or hasattr(records, "dtype")
    )


def each_record(runs: Runs) -> Iterator[bytes]:
    for run in runs:
        yield from [run] if type(run) is bytes else EncodedRecords(run[0], memoryview(run[1]))


def context_of(options: Options) -> bytes:
    if type(context := options.get("context")) is bytes or context is None:
        return context or b""
    if isinstance(context, Mapping):
        raise TypeError("context must be serialized; pass encode_examples([values])[0]")
    listed, _ = _list_records(context, single=False)
    if len(listed) != 1:
        raise ValueError(f"context must be one serialized record, not {len(listed)}")
    return listed[0]


def list_names(names: Any) -> list[bytes]:
    if names is None:
        return []
    return [n.encode() if isinstance(n, str) else _own_bytes(n) for n in _as_list(names)[0]]


def _arrow_runs(array: Any) -> list[tuple[Array, Any]]:
    """The int64 offsets and the data of each chunk of an Arrow array of records."""
    import pyarrow as pa

    kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
    if len(array) and "binary" not in str(kind).partition("<")[0]:
        raise TypeError(f"a record must be serialized bytes, not Arrow's {kind}")
    runs = []
    for chunk in getattr(array, "chunks", [array]):
        if not len(chunk):
            continue
        if chunk.type not in (pa.binary(), pa.large_binary()):
            chunk = chunk.cast(pa.large_binary())
        if chunk.null_count:
            raise TypeError("a record must be serialized bytes, not null")
        _, offsets, data = chunk.buffers()
        width = np.dtype(np.int32 if chunk.type == pa.binary() else np.int64)
        ends = np.frombuffer(offsets, width, len(chunk) + 1, chunk.offset * width.itemsize)
        runs.append((ends.astype(np.int64), b"" if data is None else data))
    return runs

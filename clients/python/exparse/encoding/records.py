"""What the encode functions give."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, overload

from exparse.results.tensors import Array


class EncodedRecords(Sequence[bytes]):
    """Serialized records that lie end to end in one buffer. It is a sequence of `bytes`.

    The parse functions, the clients and `write_tfrecord` read the buffer in place, and a slice
    shares it.
    """

    __slots__ = ("data", "offsets")

    def __init__(self, offsets: Array, data: memoryview | bytes) -> None:
        #: Where each record starts in `data`, and where the last ends, as int64.
        self.offsets = offsets
        self.data = data
        offsets.flags.writeable = False

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int) -> bytes: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[bytes]: ...
    def __getitem__(self, index: int | slice) -> bytes | Sequence[bytes]:
        try:
            rows = range(len(self))[index]
        except IndexError:
            raise IndexError(f"there is no record {index} among {len(self)}") from None
        if isinstance(rows, int):
            return bytes(self.data[self.offsets[rows] : self.offsets[rows + 1]])
        if rows.step != 1:
            return [self[row] for row in rows]
        return EncodedRecords(self.offsets[rows.start :][: len(rows) + 1], self.data)

    def __iter__(self) -> Iterator[bytes]:
        spans = itertools.starmap(slice, itertools.pairwise(self.offsets.tolist()))
        return map(bytes, map(self.data.__getitem__, spans))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, EncodedRecords | list):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    __hash__ = None  # type: ignore[assignment]

    def __reduce__(self) -> tuple[Any, ...]:
        start, end = self.offsets[0], self.offsets[-1]
        return EncodedRecords, (self.offsets - start, bytes(self.data[start:end]))

    def __repr__(self) -> str:
        return f"<EncodedRecords: {len(self)} records, {self.offsets[-1] - self.offsets[0]} bytes>"

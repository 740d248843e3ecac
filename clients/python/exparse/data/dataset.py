"""From TFRecord files to batches of tensors."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Generator, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from exparse.data import state as saved
from exparse.data.counts import RecordCounts, count_by_reading, set_counts
from exparse.data.files import giving_causes, refuse_pipes
from exparse.data.options import MAX_RECORD_BYTES, record_limit, thread_count, whole_number
from exparse.data.order import INTERLEAVE, MOST_INTERLEAVE, Order
from exparse.data.sources import Files, find_files
from exparse.data.tfds import FromTfds
from exparse.extension import native
from exparse.parsing.local import Compiled, own_config
from exparse.parsing.records import skips
from exparse.specs.config import Config, Specs

if TYPE_CHECKING:
    from exparse._native import Epoch, Position, Reached


def checked_shard(shard: tuple[int, int] | None) -> tuple[int, int]:
    index, count = (0, 1) if shard is None else shard
    count = whole_number("a shard's count", count, 1)
    return whole_number("a shard's index", index, 0, count - 1), count


def _as_dict(position: Position | Reached) -> Position:
    return copy.deepcopy(position) if isinstance(position, dict) else position.to_dict()


class TFRecordDataset(FromTfds):
    """An iterable of results, as `parse_example` gives them, read on background threads.

    Parameters
    ----------
    files
        A path, a folder, a glob, ``name@N``, an fsspec URL or a binary file object, or a list of
        those. Each file may be plain, gzip or zlib.
    features
        A dict of specs, or a `Config`, which may be for any kind of record.
    batch_size
        Records in a batch. The last may have fewer, unless `drop_remainder`.
    shuffle_buffer
        Unless it is 0, each epoch shuffles the files, and then the records through a buffer of this
        many. The order depends on `seed` and the epoch, and never on `threads`. Each pass is the
        next epoch, unless `set_epoch` chooses another.
    interleave
        How many files a shuffle draws from at once. By default that is 16, or 1 if any is a pipe,
        or a file object that is neither a plain file nor a ``BytesIO``.
    shard
        ``(index, count)``: reads one of `count` parts, which together have each record once. All
        parts need the same files, `seed` and epoch.
    even_shards
        Gives every shard the same number of batches. For that the records are counted first, unless
        their counts are given. Up to one record for each shard may be left out of an epoch.
    record_counts
        The number of records in each file: in order, or by name as `count_records` gives them. With
        them the dataset has a length. A file that proves to have another number is an error.
    storage_options
        For the fsspec file system of the URLs, such as credentials.
    on_error
        "skip" fills a bad record's row as an empty one, and marks it in ``result.valid``. A damaged
        file always raises `TFRecordError`, after the records before the damage.
    max_record_bytes
        A longer record is refused as damage is.
    threads
        By default one for each CPU, up to 8.

    >>> for batch in TFRecordDataset("train/*.gz", features, batch_size=256, shuffle_buffer=10_000):
    ...     train_on(batch)
    """

    def __init__(
        self,
        files: Files,
        features: Specs | Config,
        *,
        batch_size: int,
        shuffle_buffer: int = 0,
        interleave: int | None = None,
        seed: int = 0,
        shard: tuple[int, int] | None = (0, 1),
        threads: int | None = None,
        drop_remainder: bool = False,
        even_shards: bool = False,
        record_counts: RecordCounts | None = None,
        storage_options: Mapping[str, Any] | None = None,
        on_error: Literal["raise", "skip"] = "raise",
        max_record_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        self._skip = skips({"on_error": on_error})
        self._max_record_bytes = record_limit(max_record_bytes)
        self._threads = None if threads is None else thread_count(threads)
        self._config = own_config(features)
        Compiled.of(self._config.freeze())
        self._files = find_files(files, storage_options)
        if interleave is None:
            interleave = INTERLEAVE if all(file.can_interleave for file in self._files) else 1
        self._interleave = whole_number("interleave", interleave, 1, MOST_INTERLEAVE)
        # It is that of the current pass, which a loaded state may give another interleave.
        self._order = Order(
            whole_number("batch_size", batch_size, 1),
            bool(drop_remainder),
            whole_number("shuffle_buffer", shuffle_buffer, 0),
            whole_number("seed", seed, -(2**63), 2**64 - 1) % 2**64,
            *checked_shard(shard),
            bool(even_shards),
            self._interleave,
        )
        if record_counts is None and even_shards and not self._has_counts():
            self.refuse_pipes("even_shards reads it twice")
            record_counts = count_by_reading(self._files, self._threads, self._max_record_bytes)
        if record_counts is not None:
            set_counts(self._files, record_counts)
            # No even shard would read a file that is counted as empty, and so find that it is not.
            empty = [
                file for file in self._files if even_shards and file.records == 0 and file.size != 0
            ]
            count_by_reading(empty, self._threads, self._max_record_bytes)
        self._files_described = saved.describe_files(self._files)
        self._has_started = False
        self._next_pass: Literal["starts", "resumes", "advances"] = "starts"
        # A list, which the newest iterator alone keeps up to date.
        self._position: list[Position | Reached] = [saved.START]

    @property
    def files(self) -> list[str]:
        """The names of the files that were found, in the order of an unshuffled epoch."""
        return [file.name for file in self._files]

    @property
    def is_resuming(self) -> bool:
        """True if the next iterator will go on from a loaded position."""
        return self._next_pass == "resumes"

    @property
    def has_steady_length(self) -> bool:
        """True if every epoch has the same number of batches."""
        order = self._order
        return order.even_shards or order.shard_count == 1 or order.shuffle_buffer == 0

    def set_epoch(self, epoch: int) -> None:
        """Chooses the shuffle of the next pass. Otherwise each pass takes the epoch after the last.

        A loaded position holds for its own epoch.
        """
        epoch = whole_number("epoch", epoch, 0)
        if epoch != self._order.epoch or not self.is_resuming:
            self._order = self._order._replace(epoch=epoch, interleave=self._interleave)
            self._position, self._next_pass = [saved.START], "starts"

    def state_dict(self) -> dict[str, Any]:
        """The epoch, and the position after the last batch that was yielded. It is plain JSON."""
        return {
            "version": saved.VERSION,
            "epoch": self._order.epoch,
            "interleave": self._order.interleave,
            "position": _as_dict(self._position[0]),
            "files": self._files_described,
            **saved.settings_of(self._order),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iterator go on from that position, in the order that its epoch had."""
        self._order, position = saved.read_state(state, self._files, self._order)
        self._position, self._next_pass = [position], "resumes"

    def __iter__(self) -> Iterator[Any]:
        self._order = self._next_order()
        self._position = [self._position[0] if self.is_resuming else saved.START]
        self._next_pass = "advances"
        return self._read(self._order, self._position)

    def __len__(self) -> int:
        """The batches in the next pass's epoch. Raises TypeError if the counts are unknown."""
        if not self._has_counts():
            raise TypeError("a dataset has a length only with record_counts or even_shards")
        order = self._next_order()
        with giving_causes(self._files):
            return order.batches_in(
                native.count_selected(self._files, order, self._max_record_bytes)
            )

    def __bool__(self) -> bool:
        return True

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_position": [_as_dict(self._position[0])]}

    def for_part(self, shard: tuple[int, int], threads: int) -> TFRecordDataset:
        """A copy for another shard. It has `threads` unless this one was given a number."""
        part = object.__new__(TFRecordDataset)
        order = self._order._replace(shard_index=shard[0], shard_count=shard[1])
        vars(part).update(vars(self), _order=order, _threads=self._threads or threads)
        return part

    def refuse_pipes(self, reason: str) -> None:
        """Raises if any file can be read only once."""
        refuse_pipes(self._files, reason)

    def _has_counts(self) -> bool:
        return all(file.records is not None for file in self._files)

    def _next_order(self) -> Order:
        if self._next_pass != "advances":
            return self._order
        return self._order._replace(epoch=self._order.epoch + 1, interleave=self._interleave)

    def _read(self, order: Order, position: list[Position | Reached]) -> Generator[Any, None, None]:
        config = self._config.freeze()
        compiled = Compiled.of(config)
        layout = compiled.layout(single=False)
        process = None
        with giving_causes(self._files), contextlib.ExitStack() as readers:
            while True:
                # After a fork the threads are gone, so the child starts its own.
                if process != os.getpid():
                    reader, process = (
                        self._start(compiled, order, _as_dict(position[0])),
                        os.getpid(),
                    )
                    readers.callback(reader.close)
                if (batch := reader.next()) is None:
                    return
                arrays, details, count, after = batch
                result = layout.assemble(arrays, details, count)
                config.restore_names(result)
                position[0] = after
                yield result

    def _start(self, compiled: Compiled, order: Order, position: Position) -> Epoch:
        if self._has_started:
            self.refuse_pipes("a pass over it has already begun")
        self._has_started = True
        threads = thread_count(self._threads)
        return native.Epoch(
            compiled.plan, self._files, order, position, self._skip, self._max_record_bytes, threads
        )

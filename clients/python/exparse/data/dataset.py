"""From TFRecord files to batches of tensors."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Generator, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from exparse.data import state as saved
from exparse.data.files import giving_causes
from exparse.data.options import record_limit, thread_count, whole_number
from exparse.data.sources import Files, find_files
from exparse.data.tfrecord import MAX_RECORD_BYTES
from exparse.errors import TFRecordError
from exparse.extension import native
from exparse.parsing.local import Compiled, own_config
from exparse.parsing.records import skips
from exparse.specs.config import Config, Specs

if TYPE_CHECKING:
    from exparse._native import Epoch, Position


def checked_shard(shard: tuple[int, int] | None) -> tuple[int, int]:
    index, count = (0, 1) if shard is None else shard
    count = whole_number("a shard's count", count, 1)
    return whole_number("a shard's index", index, 0, count - 1), count


class TFRecordDataset:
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
    shard
        ``(index, count)``: reads one of `count` parts, which together have each record once. All
        parts need the same files, `seed` and epoch.
    even_shards
        Gives every shard the same number of batches. For that the records are counted first, and
        up to one record for each shard may be left out of an epoch.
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
        seed: int = 0,
        shard: tuple[int, int] | None = (0, 1),
        threads: int | None = None,
        drop_remainder: bool = False,
        even_shards: bool = False,
        on_error: Literal["raise", "skip"] = "raise",
        max_record_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        self._options: dict[str, Any] = {
            "batch_size": whole_number("batch_size", batch_size, 1),
            "shuffle_buffer": whole_number("shuffle_buffer", shuffle_buffer, 0),
            "seed": whole_number("seed", seed, -(2**63), 2**64 - 1) % 2**64,
            "drop_remainder": bool(drop_remainder),
            "skip": skips({"on_error": on_error}),
            "max_record_bytes": record_limit(max_record_bytes),
        }
        self._shard = checked_shard(shard)
        self._threads = None if threads is None else thread_count(threads)
        self._config = own_config(features)
        Compiled.of(self._config.freeze())
        self._files = find_files(files)
        self._has_started = False
        self._record_counts = self._count_records() if even_shards else []
        self._files_described = saved.describe_files(self._files)
        self._epoch = 0
        self._next_pass: Literal["starts", "resumes", "advances"] = "starts"
        # A list, which the newest iterator alone keeps up to date.
        self._position = [saved.START]

    @property
    def files(self) -> list[str]:
        """The names of the files that were found, in the order of an unshuffled epoch."""
        return [file.name for file in self._files]

    @property
    def is_resuming(self) -> bool:
        """True if the next iterator will go on from a loaded position."""
        return self._next_pass == "resumes"

    def set_epoch(self, epoch: int) -> None:
        """Chooses the shuffle of the next pass. Otherwise each pass takes the epoch after the last.

        A loaded position holds for its own epoch.
        """
        epoch = whole_number("epoch", epoch, 0)
        if epoch != self._epoch or not self.is_resuming:
            self._epoch, self._position, self._next_pass = epoch, [saved.START], "starts"

    def state_dict(self) -> dict[str, Any]:
        """The epoch, and the position after the last batch that was yielded. It is plain JSON."""
        return {
            "version": saved.VERSION,
            "epoch": self._epoch,
            "position": dict(self._position[0]),
            "files": self._files_described,
            **self._settings(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iterator go on from that position."""
        self._epoch, position = saved.read_state(state, self._files, self._settings())
        self._position, self._next_pass = [position], "resumes"

    def __iter__(self) -> Iterator[Any]:
        self._epoch += self._next_pass == "advances"
        self._position = [self._position[0] if self.is_resuming else saved.START]
        self._next_pass = "advances"
        return self._read(self._epoch, self._position)

    def for_part(self, shard: tuple[int, int], threads: int) -> TFRecordDataset:
        """A copy for another shard. It has `threads` unless this one was given a number."""
        part = object.__new__(TFRecordDataset)
        vars(part).update(vars(self), _shard=shard, _threads=self._threads or threads)
        return part

    def refuse_pipes(self, reason: str) -> None:
        """Raises if any file can be read only once."""
        for file in self._files:
            if not file.can_reread:
                error = TFRecordError(f"{file.name} can be read only once, and {reason}")
                error.file = file.name
                raise error

    def _settings(self) -> dict[str, Any]:
        """What the order of records depends on, beside the files and the epoch."""
        size, drop = self._options["batch_size"], self._options["drop_remainder"]
        even = f"batches of {size}{', whole' if drop else ''}" if self._record_counts else None
        return {
            "shuffle_buffer": self._options["shuffle_buffer"],
            "seed": self._options["seed"],
            "shard": "{} of {}".format(*self._shard),
            "even_shards": even,
        }

    def _count_records(self) -> list[int]:
        self.refuse_pipes("even_shards reads it twice")
        limit, threads = self._options["max_record_bytes"], thread_count(self._threads)
        with giving_causes(self._files):
            return native.count_records(self._files, limit, threads)

    def _read(self, epoch: int, position: list[Position]) -> Generator[Any, None, None]:
        config = self._config.freeze()
        compiled = Compiled.of(config)
        layout = compiled.layout(single=False)
        process = None
        with giving_causes(self._files), contextlib.ExitStack() as readers:
            while True:
                # After a fork the threads are gone, so the child starts its own.
                if process != os.getpid():
                    reader, process = self._start(compiled, epoch, position[0]), os.getpid()
                    readers.callback(reader.close)
                if (batch := reader.next()) is None:
                    return
                arrays, details, count, after = batch
                result = layout.assemble(arrays, details, count)
                config.restore_names(result)
                position[0] = after
                yield result

    def _start(self, compiled: Compiled, epoch: int, position: Position) -> Epoch:
        if self._has_started:
            self.refuse_pipes("a pass over it has already begun")
        self._has_started = True
        return native.Epoch(
            compiled.plan,
            self._files,
            position,
            epoch=epoch,
            shard_index=self._shard[0],
            shard_count=self._shard[1],
            record_counts=self._record_counts,
            threads=thread_count(self._threads),
            **self._options,
        )

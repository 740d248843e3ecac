"""What the order of a dataset's records depends on, beside its files."""

from __future__ import annotations

from typing import NamedTuple

#: How many files a shuffle draws from at once, by default and at most.
INTERLEAVE, MOST_INTERLEAVE = 16, 256


class Order(NamedTuple):
    """As EpochOptions in io/selection.h."""

    batch_size: int
    drop_remainder: bool
    shuffle_buffer: int
    seed: int
    shard_index: int
    shard_count: int
    even_shards: bool
    interleave: int
    epoch: int = 0

    def batches_in(self, records: int) -> int:
        return (records + (0 if self.drop_remainder else self.batch_size - 1)) // self.batch_size

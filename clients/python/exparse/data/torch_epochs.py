"""Counts a dataset's epochs across the processes that a DataLoader starts."""

from __future__ import annotations

from typing import Any

import torch

_MOST_WORKERS = 1024
_NOT_CHOSEN = -1


class SharedEpochs:
    """Gives every worker of a pass the same epoch, and each pass the next.

    A worker has only a copy of the dataset, which may end with the pass, so the count is in shared
    memory. It needs no lock, since each worker writes only slots of its own.
    """

    def __init__(self) -> None:
        self._chosen = torch.tensor(_NOT_CHOSEN).share_memory_()
        # For each worker: its next epoch, the seed of the pass that it last joined, and whether
        # its next pass leaves the epoch as it is.
        self._held = torch.zeros(_MOST_WORKERS, dtype=torch.bool).share_memory_()
        self._next = torch.zeros(_MOST_WORKERS, dtype=torch.int64).share_memory_()
        self._seeds = torch.zeros(_MOST_WORKERS, dtype=torch.int64).share_memory_()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A deep copy has memory of its own, which its workers must share.
        vars(self).update({name: tensor.share_memory_() for name, tensor in state.items()})

    def choose(self, epoch: int) -> None:
        self._chosen.fill_(epoch)
        self._held.fill_(False)
        self._next.fill_(epoch)

    def upcoming(self) -> int:
        """The epoch of this process's next pass."""
        worker, _, seed = _worker()
        own = int(self._next[worker])
        ahead = int(self._next.argmax())
        if (highest := int(self._next[ahead])) == own:
            return own
        # Another worker has joined this pass already, or this one ended before it joined the last.
        return highest - 1 if int(self._seeds[ahead]) == seed else highest

    def note_pass(self, epoch: int) -> None:
        """Records that this process has begun a pass."""
        worker, workers, seed = _worker()
        if not self._held[worker]:
            self._seeds[worker::workers] = seed
            self._next[worker::workers] = epoch + 1
        self._held[worker] = False

    def overrules(self, saved_epoch: int) -> bool:
        """True if a later epoch than a loaded state's was chosen, and has yet to begin.

        StatefulDataLoader loads a state only as it starts to iterate, after the user's `set_epoch`.
        It may then make an iterator and discard it, so the choice holds for one more.
        """
        chosen, worker = int(self._chosen), _worker()[0]
        self._held[worker] = held = chosen > saved_epoch and int(self._next[worker]) == chosen
        return held


def _worker() -> tuple[int, int, int]:
    """This worker's number, how many there are, and a seed that those of one pass share."""
    info = torch.utils.data.get_worker_info()
    return (
        (0, 1, -1) if info is None else (info.id, info.num_workers, (info.seed - info.id) % 2**63)
    )

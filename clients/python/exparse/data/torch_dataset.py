"""`TFRecordDataset` for PyTorch. Importing this module imports PyTorch."""

from __future__ import annotations

import inspect
import os
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from exparse.data.dataset import TFRecordDataset, checked_shard
from exparse.data.options import thread_count, whole_number
from exparse.data.sources import Files
from exparse.data.tfds import FromTfds
from exparse.data.torch_epochs import SharedEpochs
from exparse.results.convert import to_torch
from exparse.specs.config import Config, Specs

_USE_STATEFUL = "use torchdata's StatefulDataLoader, or num_workers=0"


def _rank() -> tuple[int, int]:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


def _workers_of_caller() -> int:
    """A DataLoader asks for its dataset's length, and does not say how many workers share that."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == "__len__":
            loader = frame.f_locals.get("self")
            if isinstance(loader, torch.utils.data.DataLoader):
                return int(loader.num_workers)
    return 0


class TorchDataset(FromTfds, torch.utils.data.IterableDataset):  # type: ignore[misc]
    """Batches that are split among distributed ranks and DataLoader workers, each record once.

    It takes the arguments of `TFRecordDataset`. Its items are whole batches, so give the DataLoader
    ``batch_size=None``.

    Parameters
    ----------
    shard
        ``(rank, world_size)``. By default they come from ``torch.distributed``, or else from the
        environment's RANK and WORLD_SIZE.
    transform
        Is called on each result, in the worker. By default it is `to_torch`.
    even_shards
        Gives every rank the same number of batches, if each has the same number of workers.

    >>> DataLoader(TorchDataset("train/", features, batch_size=256), batch_size=None, num_workers=2)
    """

    def __init__(
        self,
        files: Files,
        features: Specs | Config,
        *,
        shard: tuple[int, int] | None = None,
        transform: Callable[[Any], Any] | None = None,
        **options: Any,
    ) -> None:
        if transform is None and options.get("on_error") == "skip":
            raise ValueError(
                'on_error="skip" needs a transform that uses result.valid, or the rows of bad '
                "records would be trained on"
            )
        self._whole = TFRecordDataset(files, features, **options)
        self._shard = None if shard is None else checked_shard(shard)
        self._transform = transform or to_torch
        self._epochs = SharedEpochs()
        self._read_by_workers = torch.zeros((), dtype=torch.bool).share_memory_()
        self._loaded_in: int | None = None
        self._part: tuple[tuple[int, int], TFRecordDataset] | None = None

    def set_epoch(self, epoch: int) -> None:
        """Chooses the shuffle of the next pass. Otherwise each pass takes the epoch after the last.

        Call it on every rank, or on none.
        """
        self._refuse_second_sharding()
        self._epochs.choose(whole_number("epoch", epoch, 0))
        if self._part is not None:
            self._part[1].set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """This process's position. With workers, torchdata's StatefulDataLoader asks each one."""
        if self._read_by_workers and torch.utils.data.get_worker_info() is None:
            raise ValueError(f"only the workers know their positions; {_USE_STATEFUL}")
        return self._own_part().state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from that position, unless `set_epoch` chose a later epoch."""
        part = self._own_part()
        part.load_state_dict(state)
        self._loaded_in = os.getpid()
        if self._epochs.overrules(state["epoch"]):
            part.set_epoch(self._epochs.upcoming())

    def __iter__(self) -> Iterator[Any]:
        self._refuse_second_sharding()
        in_worker = torch.utils.data.get_worker_info() is not None
        self._read_by_workers.fill_(in_worker)
        if in_worker:
            self._whole.refuse_pipes("each worker reads it anew")
        part = self._own_part()
        if not part.is_resuming:
            part.set_epoch(self._epochs.upcoming())
        self._epochs.note_pass(part.state_dict()["epoch"])
        return map(self._transform, iter(part))

    def __len__(self) -> int:
        """The batches that this rank gets in an epoch. Raises TypeError if that is not known.

        Each worker may end with a short batch, so ask the DataLoader for its length, if it has any.
        """
        if torch.utils.data.get_worker_info() is not None:
            parts = [self._own_part()]
        else:
            workers = max(_workers_of_caller(), 1)
            parts = [self._whole.for_part(self._shard_of(i, workers), 1) for i in range(workers)]
        # Trainers ask once, and would cut a longer epoch short.
        if not parts[0].has_steady_length:
            raise TypeError("without even_shards, the length of a shard changes with each shuffle")
        return sum(map(len, parts))

    def __bool__(self) -> bool:
        return True

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker is in no process group, so it cannot ask for its rank.
        rank = _rank()
        return vars(self) | {"_shard": self._shard or (rank if rank[1] > 1 else None)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._read_by_workers.share_memory_()

    def _refuse_second_sharding(self) -> None:
        """Accelerate's loaders shard what they are given, and tell a dataset nothing of that."""
        if (self._shard or _rank())[1] > 1 and any(
            frame.f_globals.get("__name__") == "accelerate.data_loader"
            for frame, _ in traceback.walk_stack(inspect.currentframe())
        ):
            raise ValueError(
                "both this dataset and accelerator.prepare(loader) would shard the records, and "
                "most would be lost; leave the loader out of prepare, or pass shard=(0, 1) to the "
                "dataset"
            )

    def _shard_of(self, worker: int, workers: int) -> tuple[int, int]:
        rank, ranks = self._shard or _rank()
        return checked_shard((worker * ranks + rank, workers * ranks))

    def _own_part(self) -> TFRecordDataset:
        info = torch.utils.data.get_worker_info()
        worker, workers = (0, 1) if info is None else (info.id, info.num_workers)
        shard = self._shard_of(worker, workers)
        if self._part is not None and self._part[1].is_resuming and self._loaded_in != os.getpid():
            raise ValueError(f"a position was loaded outside the workers; {_USE_STATEFUL}")
        if self._part is None or self._part[0] != shard:
            threads = max(1, thread_count() // workers)
            self._part = shard, self._whole.for_part(shard, threads)
            self._part[1].set_epoch(self._epochs.upcoming())
        return self._part[1]

"""Times one pass from TFRecord shards to batches: exparse beside tf.data and `tfrecord`.

Usage: files.py FOLDER ROUNDS WORKLOAD...

bench.py runs it in a process of its own, since there TensorFlow is held to one thread.
"""

from __future__ import annotations

import gzip
import itertools
import json
import multiprocessing
import shutil
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import exparse
import peers

BATCH, SHARDS, SHARD_BYTES = 256, 8, 12 << 20
# The package parses in Python, so a few batches of it take long enough.
SLOW_BATCHES = 8
# Whether the files are compressed, and the size of the shuffle buffer.
FORMS = {"plain": (False, 0), "shuffled": (False, 10_000), "gzip": (True, 0)}
TITLES = {"exparse": "exparse", "tensorflow": "tf.data", "tfrecord": "tfrecord"}


def write_shards(
    data: Path, folder: Path, compressed: bool = False, size: int = SHARD_BYTES
) -> list[str]:
    content = data.read_bytes()
    content *= max(1, size // len(content))
    folder.mkdir(exist_ok=True)
    paths = [folder / f"part-{i}.tfrecord" for i in range(SHARDS)]
    paths[0].write_bytes(gzip.compress(content, 6) if compressed else content)
    for path in paths[1:]:
        shutil.copy(paths[0], path)
    return list(map(str, paths))


def rate(batches: Iterable[Any]) -> float:
    """The records a second of one pass."""
    start = time.perf_counter()
    return BATCH * sum(1 for _ in batches) / (time.perf_counter() - start)


def tfrecord_rate(config: dict[str, Any], path: str, compressed: bool) -> float:
    records = peers.tfrecord(config, path, compressed)
    next(records)  # Imports the package.
    return rate(list(itertools.islice(records, BATCH)) for _ in range(SLOW_BATCHES))


def best_rates(
    config: Path, paths: list[str], compressed: bool, shuffle: int, rounds: int
) -> dict[str, float]:
    described = json.loads(config.read_text())
    ours = exparse.TFRecordDataset(
        paths,
        exparse.Config.load(config),
        batch_size=BATCH,
        drop_remainder=True,
        shuffle_buffer=shuffle,
    )
    runs: list[tuple[str, Callable[[], float]]] = [("exparse", partial(rate, ours))]
    if peers.version("tensorflow"):
        pipelines = peers.tf_data(described, paths, compressed, BATCH, shuffle)
        runs += [("tensorflow", partial(rate, pipeline)) for pipeline in pipelines]
    best: dict[str, float] = {}
    # That package declares TensorFlow's messages again, so the two cannot be in one process.
    with multiprocessing.get_context("spawn").Pool(1) as apart:
        if peers.version("tfrecord") and not shuffle:
            arguments = described, paths[0], compressed
            runs.insert(0, ("tfrecord", partial(apart.apply, tfrecord_rate, arguments)))
        for _ in range(rounds):
            for name, run in runs:
                best[name] = max(best.get(name, 0), run())
    return best


def print_table(folder: Path, workloads: list[str], rounds: int) -> None:
    """`folder` has each workload's config and data, as ``exparse-load generate`` writes them."""
    print("| records a second", *TITLES.values(), "over tf.data |", sep=" | ")
    print("|---" + "|--:" * (len(TITLES) + 1) + "|")
    (shards := folder / "shards").mkdir()
    for name, (form, (compressed, shuffle)) in itertools.product(workloads, FORMS.items()):
        paths = write_shards(folder / f"{name}.tfrecord", shards, compressed)
        best = best_rates(folder / f"{name}.json", paths, compressed, shuffle, rounds)
        rates = [best.get(peer, float("nan")) for peer in TITLES]
        cells = (f"{best[peer]:,.0f}" if peer in best else "" for peer in TITLES)
        print(f"| {name}, {form}", *cells, f"{rates[0] / rates[1]:.1f}x |", sep=" | ")


if __name__ == "__main__":
    print_table(Path(sys.argv[1]), sys.argv[3:], int(sys.argv[2]))

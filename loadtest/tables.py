"""Times TFRecord files to Arrow beside tfx-bsl's reader, and to Parquet under Ray beside Ray's own.

Usage: tables.py BUILD ROUNDS

It starts a local Ray cluster, so run it under scripts/offline.
"""

from __future__ import annotations

import json
import logging
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset
import ray

import exparse
import exparse.ray
import peers
from bench import output
from files import write_shards

WORKLOADS = ("clicks", "multi_hot", "tokens")

# Ray's reader would take many minutes over all that.
RAY_SHARD_BYTES = 4 << 20


def best_rate(count_rows: Callable[[], int], rounds: int) -> float:
    def rate() -> float:
        start = time.perf_counter()
        return count_rows() / (time.perf_counter() - start)

    return max(rate() for _ in range(rounds))


def rows_in(read: Callable[[], Iterable[Any]]) -> int:
    return sum(batch.num_rows for batch in read())


def to_arrow(paths: list[str], config: Path, rounds: int) -> tuple[float, float]:
    features = exparse.Config.load(config)

    def ours() -> Any:
        return pa.RecordBatchReader.from_stream(exparse.read_arrow(paths, features))

    theirs = peers.tfx_bsl_reader(json.loads(config.read_text()), paths)
    return best_rate(partial(rows_in, ours), rounds), best_rate(partial(rows_in, theirs), rounds)


def to_parquet(read: Callable[[list[str]], Any], paths: list[str], out: Path) -> int:
    shutil.rmtree(out, ignore_errors=True)
    read(paths).write_parquet(str(out))
    return int(pyarrow.dataset.dataset(out).count_rows())


def under_ray(paths: list[str], out: Path, rounds: int) -> tuple[float, float]:
    rates = []
    for read, times in ((exparse.ray.read_tfrecords, rounds), (ray.data.read_tfrecords, 1)):
        to_parquet(read, paths[:2], out)  # Starts the workers, which import their modules.
        rates.append(best_rate(partial(to_parquet, read, paths, out), times))
    return rates[0], rates[1]


def print_row(title: str, ours: float, theirs: float) -> None:
    print(f"| {title} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.1f}x |")


def main() -> None:
    build, rounds = Path(sys.argv[1]), min(int(sys.argv[2]), 3)
    print("| Tables, in records a second | exparse | peer | over the peer |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for workload in WORKLOADS:
            output(build / "exparse-load", "generate", workload, folder)
            paths = write_shards(folder / f"{workload}.tfrecord", folder / workload)
            rates = to_arrow(paths, folder / f"{workload}.json", rounds)
            print_row(f"{workload} to Arrow, beside tfx-bsl", *rates)
        ray.init(include_dashboard=False, log_to_driver=False)
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        ray.data.DataContext.get_current().enable_progress_bars = False
        paths = write_shards(folder / "clicks.tfrecord", folder / "ray", size=RAY_SHARD_BYTES)
        print_row(
            "clicks to Parquet, beside Ray's reader", *under_ray(paths, folder / "out", rounds)
        )
        ray.shutdown()
    print()


if __name__ == "__main__":
    main()

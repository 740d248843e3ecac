"""Times a pass over shards on an S3 mock that has latency, against plain parallel downloads.

Usage: object_store.py BUILD ROUNDS

It needs s3fs and moto, and runs the mock on loopback, in a process of its own.
"""

from __future__ import annotations

import logging
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import fsspec

import exparse
from bench import output
from peers import seconds

LATENCY_SECONDS, DOWNLOADS_AT_ONCE = 0.05, 16
SHARDS = {"16 shards of 10 MB": (16, 10_000_000), "256 shards of 100 KB": (256, 100_000)}


def serve(ports: Any) -> None:
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    mock = DomainDispatcherApplication(create_backend_app)

    def slowly(environment: Any, respond: Any) -> Any:
        time.sleep(LATENCY_SECONDS)
        return mock(environment, respond)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, slowly, threaded=True)
    ports.put(server.server_port)
    server.serve_forever()


def shard_of(records: list[bytes], size: int, path: Path) -> bytes:
    count = size * len(records) // sum(map(len, records))
    exparse.write_tfrecord(path, (records[i % len(records)] for i in range(count)))
    return path.read_bytes()


def download(system: Any, paths: list[str]) -> None:
    with ThreadPoolExecutor(DOWNLOADS_AT_ONCE) as pool:
        for _ in pool.map(system.cat_file, paths):
            pass


def one_pass(dataset: exparse.TFRecordDataset) -> None:
    for _ in dataset:
        pass


def print_table(folder: Path, options: dict[str, Any], rounds: int) -> None:
    pool = {"max_pool_connections": DOWNLOADS_AT_ONCE}
    # With more concurrency, s3fs would first ask for the size of each file.
    system = fsspec.filesystem("s3", config_kwargs=pool, max_concurrency=1, **options)
    system.mkdir("bench")
    records = list(exparse.read_tfrecord(folder / "clicks.tfrecord"))
    config = exparse.Config.load(folder / "clicks.json")
    print("| Time of a pass over 16 parallel downloads | in order | shuffled |\n|---|--:|--:|")
    for title, (count, size) in SHARDS.items():
        paths = [f"bench/{count}/part-{i:05}-of-{count:05}" for i in range(count)]
        system.pipe(dict.fromkeys(paths, shard_of(records, size, folder / "shard")))
        runs = [partial(download, system, paths)]
        for buffer in (0, 10_000):
            url = f"s3://bench/{count}/part@{count}"
            dataset = exparse.TFRecordDataset(
                url, config, batch_size=256, shuffle_buffer=buffer, storage_options=options
            )
            runs.append(partial(one_pass, dataset))
        plain, *ours = map(
            min, zip(*(list(map(seconds, runs)) for _ in range(rounds)), strict=True)
        )
        print(f"| {title}", *(f"{one / plain:.2f}x" for one in ours), sep=" | ", end=" |\n")
    print()


def main() -> None:
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    context = multiprocessing.get_context("spawn")
    ports = context.Queue()
    context.Process(target=serve, args=[ports], daemon=True).start()
    options = {
        "endpoint_url": f"http://127.0.0.1:{ports.get(timeout=60)}",
        "key": "test",
        "secret": "test",
    }
    with tempfile.TemporaryDirectory() as folder:
        output(Path(sys.argv[1]) / "exparse-load", "generate", "clicks", folder)
        print_table(Path(folder), options, max(int(sys.argv[2]), 3))


if __name__ == "__main__":
    main()

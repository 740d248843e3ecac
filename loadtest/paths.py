"""Times the paths around the parse, each as a multiple of the work that it is measured against.

Usage: paths.py BUILD ROUNDS
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import exparse
import ids
import peers
from bench import free_address, output, parse_seconds, serving
from exparse.protos.messages import message_class
from peers import seconds

#: The records in a batch, and the megabytes of files.
SIZES = {"small": (32, 8), "large": (1024, 96)}
BATCHES = 8
Work = Callable[[], object]


def each(function: Callable[[Any], object], inputs: Sequence[Any]) -> Work:
    return lambda: sum(function(one) is None for one in inputs)


def int_record(values: dict[str, int]) -> bytes:
    record = message_class("Example")()
    for key, value in values.items():
        record.features.feature[key].int64_list.value.append(value)
    return bytes(record.SerializeToString())


class Paths:
    def __init__(self, build: Path, folder: Path, rounds: int, size: tuple[int, int]) -> None:
        self.build, self.folder, self.rounds = build, folder, rounds
        self.batch, self.megabytes = size

    def ratio(self, top: Work, bottom: Work, clock: Callable[[Work], float] = seconds) -> float:
        times = [(clock(top), clock(bottom)) for _ in range(self.rounds)]
        return min(t for t, _ in times) / min(b for _, b in times)

    def load(self, name: str) -> tuple[exparse.Config, list[list[bytes]]]:
        if not (data := self.folder / f"{name}.tfrecord").exists():
            output(self.build / "exparse-load", "generate", name, self.folder)
        records = list(exparse.read_tfrecord(data))
        records *= -(-self.batch * BATCHES // len(records))
        batches = [records[i * self.batch :][: self.batch] for i in range(BATCHES)]
        return exparse.Config.load(data.with_suffix(".json")), batches

    def converting(self, convert: Callable[[Any], object], name: str, dtype: str = "") -> float:
        config, batches = self.load(name)
        features = config.message.features
        for i in reversed([i for i, spec in enumerate(features) if dtype not in spec.dtype]):
            del features[i]
        config = config.copy()
        method = exparse.parse_sequence_example if name == "sessions" else exparse.parse_example

        def parse(batch: list[bytes]) -> Any:
            return method(batch, config)

        return self.ratio(each(lambda b: convert(parse(b)), batches), each(parse, batches)) - 1

    def from_bytes(self, name: str) -> float:
        config, batches = self.load(name)
        parse = partial(exparse.parse_example, features=config)
        return self.ratio(each(parse, batches), each(parse, [pa.array(b) for b in batches]))

    def rare_features(self) -> float:
        def parsing(count: int) -> Work:
            draw = np.random.default_rng(0)
            chosen = (draw.choice(count, 50, replace=False) for _ in range(4 * self.batch))
            records = [int_record({f"key/{i}": int(i) for i in keys}) for keys in chosen]
            config = exparse.Config(
                {f"key/{i}": exparse.VarLenFeature("int64") for i in range(count)}
            )
            return lambda: exparse.parse_example(records, config)

        return self.ratio(parsing(5000), parsing(50))

    def concatenated(self) -> float:
        config, batches = self.load("clicks")
        user = int_record({f"viewer/{i}": i for i in range(8)})
        joined = [[user + record for record in batch] for batch in batches]
        read = message_class("Example").FromString
        merged = [[read(record).SerializeToString() for record in batch] for batch in joined]
        metrics = free_address()
        in_server = partial(parse_seconds, metrics)
        target = f"unix:{self.folder}/socket"
        with serving(self.build, target, metrics, self.folder), exparse.Client(target) as client:
            parse = partial(client.parse_example, features=config)
            return self.ratio(each(parse, joined), each(parse, merged), in_server)

    def to_ids(self) -> float:
        records = ids.records(self.batch * BATCHES)
        batches = [records[i * self.batch :][: self.batch] for i in range(BATCHES)]
        ours, theirs = partial(exparse.parse_example, features=ids.config()), ids.by_tensorflow()
        for name, expected in theirs(batches[0]).items():
            np.testing.assert_array_equal(ours(batches[0])[name], expected)
        return self.ratio(each(ours, batches), each(theirs, batches))

    def on_files(self) -> Iterator[tuple[str, float]]:
        config, _ = self.load("clicks")
        content = (self.folder / "clicks.tfrecord").read_bytes()
        paths = [
            self.folder / f"part-{i}" for i in range(max(1, (self.megabytes << 20) // len(content)))
        ]
        for path in paths:
            path.write_bytes(content)
        dataset = exparse.TFRecordDataset(paths, config, batch_size=4096)

        def one_pass() -> int:
            return sum(1 for _ in dataset)

        for name in ("check", "infer", "stats"):
            flags = [] if name == "infer" else ["--config", self.folder / "clicks.json"]
            command = partial(output, self.build / "exparse", name, *flags, *paths)
            yield f"`{name}` over a dataset's pass", self.ratio(command, one_pass)
        raw = each(lambda path: sum(1 for _ in exparse.read_tfrecord(path)), paths)
        yield "`read_tfrecord` over a dataset's pass", self.ratio(raw, one_pass)

    def rows(self) -> Iterator[tuple[str, float]]:
        for name in ("clicks", "multi_hot"):
            yield f"`to_arrow` over its parse, {name}", self.converting(exparse.to_arrow, name)
        yield (
            "`to_dense` over its parse, int64 lists",
            self.converting(exparse.to_dense, "multi_hot", "int"),
        )
        for name in ("clicks", "sessions"):
            yield f"`to_numpy` over its parse, {name}", self.converting(exparse.to_numpy, name)
        for name in ("wide", "embeddings"):
            yield f"A list of `bytes` over Arrow input, {name}", self.from_bytes(name)
        yield "50 values among 5,000 features over among 50", self.rare_features()
        yield "Concatenated over plain records, in a server", self.concatenated()
        yield from self.on_files()
        if peers.version("tensorflow"):
            yield "Records to IDs over TensorFlow and Keras", self.to_ids()


def print_table(title: str, kind: type[Paths], build: Path, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        columns = [dict(kind(build, Path(folder), rounds, size).rows()) for size in SIZES.values()]
    print(f"| {title}", *SIZES, sep=" | ", end=" |\n")
    print("|---" + "|--:" * len(SIZES) + "|")
    for name in columns[0]:
        print(f"| {name}", *(f"{column[name]:.2f}x" for column in columns), sep=" | ", end=" |\n")


if __name__ == "__main__":
    print_table("Time", Paths, Path(sys.argv[1]), int(sys.argv[2]))

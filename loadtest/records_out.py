"""Times encoding, writing files and a whole ranking request, each beside its peer.

Usage: records_out.py BUILD ROUNDS
"""

from __future__ import annotations

import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import exparse
import ids
import peers
from bench import serving
from paths import Paths, each, print_table

WORKLOADS = ("clicks", "wide", "tokens", "multi_hot", "embeddings")
SHARDS, BATCHES_TO_WRITE = 4, 4


def by_protobuf() -> Callable[[dict[str, Any]], bytes]:
    """Serializes a row the usual way, by filling a message in place."""
    import tensorflow as tf

    kinds = {int: "int64_list", float: "float_list", bytes: "bytes_list"}

    def serialize(row: dict[str, Any]) -> bytes:
        example = tf.train.Example()
        features = example.features.feature
        for key, cell in row.items():
            if values := cell if isinstance(cell, list) else [cell]:
                getattr(features[key], kinds[type(values[0])]).value.extend(values)
        return bytes(example.SerializeToString())

    return serialize


def as_lists(column: Any) -> Any:
    """The only form that tfx-bsl encodes."""
    values = getattr(column.type, "value_type", column.type)
    cells = column.to_pylist()
    lists = [[cell] for cell in cells] if values == column.type else cells
    return pa.array(lists, pa.large_list(pa.large_binary() if values == pa.binary() else values))


class RecordsOut(Paths):
    def tables(self, name: str) -> list[Any]:
        config, batches = self.load(name)
        return [
            pa.RecordBatch.from_pydict(exparse.to_arrow(exparse.parse_example(batch, config)))
            for batch in batches
        ]

    def encoding(self, name: str) -> float:
        from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder

        tables = [
            pa.RecordBatch.from_arrays(list(map(as_lists, table.columns)), table.schema.names)
            for table in self.tables(name)
        ]
        return self.ratio(
            each(RecordBatchToExamplesEncoder().encode, tables),
            each(exparse.encode_examples, tables),
        )

    def writing(self, name: str) -> float:
        import tensorflow as tf

        tables, serialize = self.tables(name)[:BATCHES_TO_WRITE], by_protobuf()

        def theirs() -> None:
            writers = [
                tf.io.TFRecordWriter(f"{self.folder}/theirs-{i}", "GZIP") for i in range(SHARDS)
            ]
            for table in tables:
                for number, row in enumerate(table.to_pylist()):
                    writers[number % SHARDS].write(serialize(row))
            for writer in writers:
                writer.close()

        return self.ratio(
            theirs,
            lambda: exparse.write_tfrecord(
                f"{self.folder}/ours@{SHARDS}.gz", map(exparse.encode_examples, tables)
            ),
        )

    def request(self, parser: Any) -> float:
        """One viewer, and a batch of candidates."""
        draw = np.random.default_rng(0)
        viewer = {"viewer": 2**40 + 7, "watched": draw.integers(2**32, size=30).tolist()}
        candidates = {
            "channel": np.array(
                [b"channel/%d" % n for n in draw.integers(11_000, size=self.batch)], object
            ),
            "genre": draw.choice(ids.GENRES, self.batch),
            "minutes": draw.exponential(10, self.batch).astype(np.float32),
        }
        serialize, graph, config = by_protobuf(), ids.by_tensorflow(), ids.config()

        def theirs() -> Any:
            context = serialize(viewer)
            rows = zip(*(column.tolist() for column in candidates.values()), strict=True)
            return graph(
                [context + serialize(dict(zip(candidates, row, strict=True))) for row in rows]
            )

        def ours() -> Any:
            context = exparse.encode_examples([viewer])[0]
            return parser.parse_example(
                exparse.encode_examples(candidates), config, context=context
            )

        for name, expected in theirs().items():
            np.testing.assert_array_equal(ours()[name], expected)
        return self.ratio(each(lambda _: theirs(), range(20)), each(lambda _: ours(), range(20)))

    def rows(self) -> Iterator[tuple[str, float]]:
        jobs = [
            ("tfx_bsl", "Encoding over tfx-bsl", self.encoding),
            ("tensorflow", "A table to gzip shards over protobuf and TensorFlow", self.writing),
        ]
        for peer, title, measure in jobs:
            if peers.version(peer):
                ratios = list(map(measure, WORKLOADS))
                yield f"{title}, geometric mean", statistics.geometric_mean(ratios)
                yield f"{title}, worst", min(ratios)
        if peers.version("tensorflow"):
            title, target = (
                "A ranking request over protobuf and TensorFlow",
                f"unix:{self.folder}/socket",
            )
            yield f"{title}, in process", self.request(exparse)
            with (
                serving(self.build, target, "127.0.0.1:0", self.folder),
                exparse.Client(target) as client,
            ):
                yield f"{title}, by a Unix socket", self.request(client)


if __name__ == "__main__":
    print_table("Speed", RecordsOut, Path(sys.argv[1]), int(sys.argv[2]))

"""Prints exparse beside its peers, and the ratios that show how it scales, from one run.

Every figure is the best of several rounds, and each round measures everything once, so that a
noisy neighbour slows both sides of a ratio.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import http.client
import json
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import exparse
import peers

BATCH = 256
PARSE_BOUND = ["clicks", "clicks_shuffled", "wide", "tokens", "multi_hot", "sessions"]
COPY_BOUND = ["embeddings", "images"]
# As the server runs the parser, by Highway's name for each SIMD target.
SERVED = {"AVX-512": "served_AVX3_DL", "AVX2": "served_AVX2"}
CORE_VARIANTS = ["parse", "memcpy", "libprotobuf", "no_statistics", "metrics", *SERVED.values()]
PYTHON_CALLS = {
    "in process": "local_call",
    "by a Unix socket": "client_call",
    "by gRPC": "grpc_client_call",
}
CPP_CALLS = {"by a Unix socket": "stream", "by gRPC": "grpc_stream"}
PEERS = {"tensorflow": peers.tensorflow, "tfx_bsl": peers.tfx_bsl}
SCALING = "two_threads/(clicks|sessions)|parse/(clicks|sessions)/(1|32|2560|4096)/|tenfold"
FROM_FILES = ["clicks", "tokens", "multi_hot", "sessions"]
SMALL_BATCHES = [1, 32]
BY_GRPC = ["--shared-memory", "false"]
ROUND_TRIPS = {"unary": ["--unary"], "grpc_stream echo": ["--echo"]}


def output(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True
    ).stdout


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def parse_seconds(metrics: str, calls: Callable[[], object]) -> float:
    """What the server's own metric makes of these calls."""

    def so_far() -> float:
        with contextlib.closing(http.client.HTTPConnection(metrics)) as server:
            server.request("GET", "/metrics")
            page = server.getresponse().read().decode()
        return sum(
            map(float, re.findall(r"^exparse_parse_duration_seconds_sum.* (.*)", page, re.M))
        )

    before = so_far()
    calls()
    return so_far() - before


@contextlib.contextmanager
def serving(build: Path, target: str, metrics: str, configs: Path, *more: str) -> Iterator[None]:
    flags = ["--listen", target, "--metrics-listen", metrics, "--config-dir", str(configs)]
    command = [str(build / "exparse"), "serve", "--threads", "1", *flags, *more]
    with tempfile.NamedTemporaryFile() as log, subprocess.Popen(command, stderr=log) as server:
        try:
            while " ready " not in Path(log.name).read_text():
                time.sleep(0.01)
                if server.poll() is not None:
                    raise RuntimeError("the server did not start")
            yield
        finally:
            server.terminate()


@dataclass
class Workload:
    name: str  # As the C++ benchmarks know it.
    title: str
    config: Path
    data: Path


class Bench:
    def __init__(self, build: Path, folder: Path, files: list[Path]) -> None:
        self.build, self.target = build, f"unix:{folder}/socket"
        self.metrics = free_address()
        self.workloads = [
            Workload(n, n, folder / f"{n}.json", folder / f"{n}.tfrecord")
            for n in [*PARSE_BOUND, "categories", *COPY_BOUND]
        ]
        for workload in self.workloads:
            output(build / "exparse-load", "generate", workload.name, folder)
        self.files = [
            Workload(f"file{i}", path.parent.name, folder / f"{i}.json", path)
            for i, path in enumerate(files)
        ]
        for workload in self.files:
            workload.config.write_text(output(build / "exparse", "infer", workload.data))
        self.workloads += self.files
        #: Nanoseconds per record, by VARIANT/WORKLOAD/BATCH.
        self.best: dict[str, float] = defaultdict(lambda: float("inf"))
        self.memory: dict[str, float] = {}

    def _peer_timers(self, workload: Workload) -> dict[str, tuple[peers.Timer, int]]:
        records = list(exparse.read_tfrecord(workload.data))
        records *= max(-(-(4 << 20) // sum(map(len, records))), -(-BATCH // len(records)))
        batches = [records[i : i + BATCH] for i in range(0, len(records) - BATCH + 1, BATCH)]
        config = json.loads(workload.config.read_text())
        makers = {name: make for name, make in PEERS.items() if peers.version(name)}
        if "tensorflow" in makers:
            makers["tensorflow_call"] = peers.tensorflow_call
            makers["local_call"] = self._local_call
        for name, shared_memory in ("client_call", True), ("grpc_client_call", False):
            makers[name] = functools.partial(self._client_call, workload.config.stem, shared_memory)
        timers = {name: make(config, batches) for name, make in makers.items()}
        timers["in_server"] = functools.partial(parse_seconds, self.metrics, timers["client_call"])
        return {name: (timer, BATCH * len(batches)) for name, timer in timers.items()}

    def _client_call(
        self, name: str, shared_memory: bool, config: dict[str, Any], batches: peers.Batches
    ) -> peers.Timer:
        client = exparse.Client(self.target, shared_memory=shared_memory)
        parse = client.parse_sequence_example if "feature_lists" in config else client.parse_example
        return peers.timer(lambda: all(parse(batch, name) for batch in batches))

    def _local_call(self, config: dict[str, Any], batches: peers.Batches) -> peers.Timer:
        parse = peers.parse_function(exparse, config)
        return peers.timer(lambda: all(map(parse, batches)))

    def _run_load(self, variant: str, workload: Workload, batch: int, *flags: str) -> None:
        source = ["--config", workload.config, "--files", workload.data, "--batch", batch]
        report = output(
            self.build / "exparse-load",
            "run",
            self.target,
            *source,
            "--seconds",
            0.3,
            "--json",
            *flags,
        )
        self._note(f"{variant}/{workload.name}/{batch}", 1e6 * json.loads(report)["p50_ms"] / batch)

    def _note(self, name: str, nanoseconds: float) -> None:
        self.best[name] = min(self.best[name], nanoseconds)

    def _run_core(self, pattern: str) -> None:
        flags = [
            f"--benchmark_filter={pattern}",
            "--benchmark_min_time=0.05",
            "--benchmark_format=json",
        ]
        files = [path for w in self.files for path in (w.config, w.data)]
        for run in json.loads(output(self.build / "exparse-benchmark", *flags, *files))[
            "benchmarks"
        ]:
            name = run["name"].removesuffix("/real_time").removesuffix("/manual_time")
            self._note(name, 1e9 / run["items_per_second"])
            self.memory[name] = run.get("memory", 0)

    def run(self, rounds: int) -> None:
        timers = [self._peer_timers(w) for w in self.workloads]
        for _ in range(rounds):
            for w, peer_timers in zip(self.workloads, timers, strict=True):
                self._run_core(f"^({'|'.join(CORE_VARIANTS)})/{w.name}/{BATCH}/")
                for peer, (timer, count) in peer_timers.items():
                    timer()  # The others have had the caches, and idle memory has been given back.
                    self._note(f"{peer}/{w.name}/{BATCH}", 1e9 * timer() / count)
                self._run_load("stream", w, BATCH)
                self._run_load("grpc_stream", w, BATCH, *BY_GRPC)
            self._run_core(SCALING)
            for variant, flags in ROUND_TRIPS.items():
                self._run_load(variant, self.workloads[0], BATCH, *flags)
            for batch in SMALL_BATCHES:
                self._run_load("stream", self.workloads[0], batch)

    def ns(self, variant: str, workload: str, batch: int = BATCH) -> float:
        return self.best.get(f"{variant}/{workload}/{batch}", float("nan"))

    def speed_up(self, workload: Workload) -> float:
        return self.ns("tensorflow", workload.name) / self.ns("parse", workload.name)

    def print_table(self) -> None:
        titles = [f"{name} {peers.version(name) or '(not installed)'}" for name in PEERS]
        print("| ns per record | exparse", *titles, "libprotobuf | memcpy | speed-up |", sep=" | ")
        print("|---" + "|--:" * 6 + "|")
        for w in self.workloads:
            times = " | ".join(
                f"{self.ns(v, w.name):,.0f}" for v in ("parse", *PEERS, "libprotobuf", "memcpy")
            )
            print(f"| {w.title} | {times} | {self.speed_up(w):.1f}x |")

    def print_beside(self, peer: str, title: str, variants: dict[str, str], scale: float) -> None:
        """A table of the peer's time, and of each variant's time and speed-up over the peer."""
        print(f"| {title}", *variants, sep=" | ", end=" |\n")
        print("|---" + "|--:" * (1 + len(variants)) + "|")
        for w in self.workloads:
            theirs, *ours = (self.ns(v, w.name) * scale for v in (peer, *variants.values()))
            cells = [f"{time:,.0f} ({theirs / time:.1f}x)" for time in ours]
            print(f"| {w.title} | {theirs:,.0f}", *cells, sep=" | ", end=" |\n")
        print()

    def ratios(self) -> dict[str, float]:
        ns, clicks = self.ns, self.ns("parse", "clicks")

        def mean_over_parse(variant: str) -> float:
            return statistics.geometric_mean(ns(variant, w) / ns("parse", w) for w in PARSE_BOUND)

        def tenfold(what: str, name: str, base: str, records: int = 1) -> dict[str, float]:
            base = f"parse/{base}/{BATCH}"
            return {
                f"Ten times the {what}: time": records * self.best[name] / self.best[base],
                f"Ten times the {what}: memory": self.memory[name] / self.memory[base],
            }

        ratios = {
            "Over TensorFlow, geometric mean of the first six": mean_over_parse("tensorflow"),
            "The same, in a server": mean_over_parse("tensorflow") / mean_over_parse("in_server"),
            "In process over TensorFlow's call, the same six": mean_over_parse("tensorflow_call")
            / mean_over_parse("local_call"),
            "Python client over TensorFlow's call, the same six": mean_over_parse("tensorflow_call")
            / mean_over_parse("client_call"),
            "The same by gRPC": mean_over_parse("tensorflow_call")
            / mean_over_parse("grpc_client_call"),
            "Time with statistics over time without, the same six": mean_over_parse("metrics")
            / mean_over_parse("no_statistics"),
            "Time per record at batch 1 over batch 256, clicks": ns("parse", "clicks", 1) / clicks,
        }
        ratios |= {f"Time over memcpy, {w}": ns("parse", w) / ns("memcpy", w) for w in COPY_BOUND}
        for w, batch in ((w, batch) for batch in (4096, 32) for w in ("clicks", "sessions")):
            ratios[f"Two threads over one, {w}, batch {batch}"] = ns("parse", w, batch) / ns(
                "two_threads", w, batch
            )
        for call in ("stream", "unary"):
            trip = ns(call, "clicks")
            title = f"Round trip of clicks ({call}, {trip * BATCH / 1e3:.0f} us)"
            ratios[f"{title}: speed over TensorFlow's op"] = ns("tensorflow", "clicks") / trip
        echo = ns("grpc_stream echo", "clicks")
        title = (
            f"Round trip of clicks by gRPC: time over echo ({echo * BATCH / 1e3:.0f} us) plus parse"
        )
        ratios[title] = ns("grpc_stream", "clicks") / (echo + clicks)
        for batch in SMALL_BATCHES:
            trip = ns("stream", "clicks", batch)
            title = f"Round trip of clicks (batch {batch}, {trip * batch / 1e3:.0f} us)"
            ratios[f"{title}: speed over TensorFlow's op at its best"] = (
                ns("tensorflow", "clicks") / trip
            )
        return (
            ratios
            | tenfold("records", "parse/clicks/2560", "clicks", records=10)
            | tenfold("features", f"tenfold/clicks/{BATCH}", "clicks")
            | tenfold("values in a list", f"tenfold/multi_hot/{BATCH}", "multi_hot")
            | tenfold("steps", f"tenfold/sessions/{BATCH}", "sessions")
        )

    def draw(self, path: Path) -> None:
        from matplotlib import pyplot

        count = len(self.workloads)
        axes: Any = pyplot.subplots(figsize=(7, 0.55 * count + 1), layout="constrained")[1]
        for i, (title, variant) in enumerate(PYTHON_CALLS.items()):
            ratios = [
                self.ns("tensorflow_call", w.name) / self.ns(variant, w.name)
                for w in self.workloads
            ]
            rows = [row + 0.28 * (i - 1) for row in range(count)]
            bars = axes.barh(rows, [ratio - 1 for ratio in ratios], 0.26, left=1, label=title)
            axes.bar_label(bars, [f"{ratio:.1f}x" for ratio in ratios], padding=2, fontsize=8)
        axes.set_yticks(range(count), [w.title for w in self.workloads])
        axes.set(xscale="log", ylim=(count - 0.5, -0.5))
        axes.use_sticky_edges = False
        axes.margins(x=0.1)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.spines[["top", "right"]].set_visible(False)
        axes.figure.legend(loc="outside upper center", ncols=len(PYTHON_CALLS), frameon=False)
        axes.set_xlabel(
            f"Speed of a Python call over TensorFlow {peers.version('tensorflow')}, batch {BATCH}"
        )
        pyplot.savefig(path, dpi=110)


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("build", type=Path, help="the build folder")
    cli.add_argument("--files", type=Path, nargs="+", default=[], help="TFRecord files to time too")
    cli.add_argument("--rounds", type=int, default=7)
    cli.add_argument("--chart", type=Path, help="an image to write")
    args = cli.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args.build, Path(folder), args.files)
        with serving(args.build, bench.target, bench.metrics, Path(folder)):
            bench.run(args.rounds)
        script = Path(__file__).with_name("files.py")
        files_table = output(sys.executable, script, folder, min(args.rounds, 3), *FROM_FILES)
    others = [
        script.with_name(name)
        for name in ("paths.py", "records_out.py", "tables.py", "remote.py", "watching.py")
        if name != "tables.py" or (peers.version("ray") and peers.version("tfx_bsl"))
    ]
    tables = [output(sys.executable, other, args.build, args.rounds) for other in others]
    us = BATCH / 1e3
    bench.print_beside("tensorflow_call", "us per batch | TensorFlow", PYTHON_CALLS, us)
    print(*tables, sep="\n", end="")
    print(f"\n{files_table}")
    bench.print_table()
    print()
    served = SERVED | {"in a server": "in_server"}
    bench.print_beside("tensorflow", "ns per record | TensorFlow's op", served, 1)
    bench.print_beside("tensorflow", "us per batch | TensorFlow's op", CPP_CALLS, us)
    print("| Ratio | |\n|---|--:|")
    for name, ratio in bench.ratios().items():
        print(f"| {name} | {ratio:.2f}x |")
    if args.chart:
        bench.draw(args.chart)


if __name__ == "__main__":
    main()

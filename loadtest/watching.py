"""Times a call whose config has a baseline and is captured, against one whose config has neither.

Usage: watching.py BUILD ROUNDS

Two servers differ by more than this cost, so the two configs take turns on one. The figure is from
the throughput of a caller who never pauses, since few calls are sampled and other threads read the
samples.
"""

from __future__ import annotations

import json
import statistics
import sys
import tempfile
from pathlib import Path

from bench import BATCH, output, serving

WORKLOADS = ("clicks", "multi_hot", "tokens")
TURN_SECONDS = 2
TURNS_IN_A_ROUND = 8  # One pair of turns can be off by a third on a shared machine.


def cost(build: Path, folder: Path, workload: str, turns: int) -> float:
    output(build / "exparse-load", "generate", workload, folder)
    watched, data = folder / f"{workload}.json", folder / f"{workload}.tfrecord"
    baseline = watched.with_suffix(".stats.pb")
    output(build / "exparse", "stats", "--config", watched, data, "--output", baseline)
    # With one tensor renamed, the config has another ID, and so is a client's own.
    config = json.loads(watched.read_text())
    first = config["features"][0]
    first |= {"key": first["name"], "name": first["name"] + "_"}
    (plain := folder / ".plain.json").write_text(json.dumps(config))
    target = f"unix:{folder}/socket"

    def speed(config: Path) -> float:
        flags = ["--files", data, "--batch", BATCH, "--seconds", TURN_SECONDS, "--json"]
        report = output(build / "exparse-load", "run", target, "--config", config, *flags)
        return float(json.loads(report)["records_per_second"])

    with serving(build, target, "127.0.0.1:0", folder, "--capture-dir", f"{folder}/captured"):
        ratio = statistics.median(speed(plain) / speed(watched) for _ in range(turns))
    if not any(folder.glob("captured/*/sampled/*")):
        raise RuntimeError("the server captured nothing")
    return ratio


def main() -> None:
    print("| Time of a call | with a baseline and capture, over without |\n|---|--:|")
    for workload in WORKLOADS:
        with tempfile.TemporaryDirectory() as folder:
            turns = TURNS_IN_A_ROUND * int(sys.argv[2])
            print(f"| {workload} | {cost(Path(sys.argv[1]), Path(folder), workload, turns):.2f}x |")
    print()


if __name__ == "__main__":
    main()

"""Very many features, very many callers, and a system that refuses memory."""

import random
import re
import resource
from pathlib import Path

import pytest

import exparse
from harness import example


@pytest.mark.both_transports
def test_rare_features_take_no_memory_in_records_that_lack_them(serve):
    draw = random.Random(0)
    chosen = [draw.sample(range(5000), 50) for _ in range(2048)]
    records = [example({f"f{i}": [row] for i in keys}) for row, keys in enumerate(chosen)]
    features = {f"f{i}": exparse.VarLenFeature("int64") for i in range(5000)}
    result = serve("--memory-budget", "256MiB").client().parse_example(records, features)
    for i in (0, 777, 4999):
        rows = [row for row, keys in enumerate(chosen) if i in keys]
        assert result[f"f{i}"].values.tolist() == rows
        assert result[f"f{i}"].indices.tolist() == [[row, 0] for row in rows]


def test_a_failed_allocation_is_an_overload_and_not_resident_for_good(serve):
    server = serve()
    features = {"v": exparse.FixedLenFeature([100_000], "float32", [0.0] * 100_000)}
    client = server.client()
    client.parse_example([b""], features)
    pid = server.process.pid
    used = int(re.search(r"VmSize:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10
    _, most = resource.prlimit(pid, resource.RLIMIT_AS)
    resource.prlimit(pid, resource.RLIMIT_AS, (used + (200 << 20), most))
    with pytest.raises(exparse.UnavailableError, match="memory"):
        client.parse_example([b""] * 1000, features, timeout=2)
    assert server.metric("exparse_refusals_total", limit="system-memory") >= 1
    resource.prlimit(pid, resource.RLIMIT_AS, (most, most))
    assert len(client.parse_example([b""] * 1000, features)["v"]) == 1000

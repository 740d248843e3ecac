"""What the commands report, and what they do when their output fails."""

import json
import subprocess

import pytest

import exparse
from drifting import FEATURES, make_baseline, records
from harness import BINARY, example, process, run, tfrecord


@pytest.mark.parametrize("command", [["show"], ["parse", "--config", "shop.json"]])
def test_reading_stops_once_the_output_has_failed(tmp_path, command):
    make_baseline(tmp_path, FEATURES, records(500, 0))
    endless = "while cat train; do :; done"
    with (
        process("sh", "-c", endless, cwd=tmp_path, stdout=subprocess.PIPE) as source,
        open("/dev/full", "w") as full,
    ):
        done = subprocess.run(
            [BINARY, *command, "/dev/stdin"],
            cwd=tmp_path,
            stdin=source.stdout,
            stdout=full,
            stderr=subprocess.PIPE,
            text=True,
            timeout=30,
        )
    assert done.returncode != 0
    assert "output" in done.stderr


def test_check_reports_the_share_of_unknown_words(tmp_path):
    exparse.Config(FEATURES).save(tmp_path / "shop.json")
    (tmp_path / "live").write_bytes(
        tfrecord([example(city=[b"Oslo"])] * 3 + [example(city=[b"Pune"]), b""])
    )
    report = json.loads(run("check", "shop.json", "live", "--json", cwd=tmp_path).stdout)
    assert report["unknown_share"] == {"city": 0.25}
    assert "1 of 4 values (25.0%)" in run("check", "shop.json", "live", cwd=tmp_path).stdout

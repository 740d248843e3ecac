"""`exparse stats`: its table, and the baseline file that it writes."""

import os
import re
import subprocess

from drifting import FEATURES, make_baseline, records
from exparse import FixedLenFeature, VarLenFeature
from harness import BINARY, example, run, sh, tfrecord


def test_the_table(tmp_path):
    training = [example(n=[i], s=[b"\x1b[m"] * (i % 2) or bytes, other=[1]) for i in range(1, 101)]
    table = make_baseline(
        tmp_path, {"n": VarLenFeature("int64"), "s": VarLenFeature("string")}, training
    )
    assert [line.split() for line in table.splitlines()[3:5]] == [
        ["n", "100.0%", "1", "1", "10", "50", "90", "100"],
        ["s", "50.0%", "0-1", '"\\033[m"', "100.0%,", "1", "distinct"],
    ]
    assert table.endswith("does not read: other\n")


def test_stats_loses_nothing(tmp_path):
    make_baseline(tmp_path, FEATURES, records(10, 0))
    (tmp_path / "bad").write_bytes(tfrecord([*records(3, 0), example(price=[1])]))
    (tmp_path / "other").write_bytes(tfrecord([example(z=[1])]))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for files, output, cause in [
        ("bad", "shop.stats.pb", r'bad: record 3\b.*"price"'),
        ("train", "train", "is not a baseline, so it is not overwritten"),
        ("other", "shop.stats.pb", "no record has any of the config's features"),
        ("train", "shop.json", "is not a baseline"),
        ("train", "no/such.stats.pb", "folder does not exist"),
    ]:
        done = run("stats", "--config", "shop.json", files, "--output", output, cwd=tmp_path)
        assert done.returncode == 1
        assert re.search(cause, done.stderr)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    done = run("stats", "--config", "shop.json", "bad", "--skip-bad-records", cwd=tmp_path)
    assert (done.stdout.split("\n")[0], done.stderr) == ("3 records", "skipped 1 bad records\n")


def stats_command(folder):
    return [
        BINARY,
        "stats",
        "--config",
        folder / "shop.json",
        folder / "train",
        "--output",
        folder / "shop.stats.pb",
    ]


def test_a_replaced_baseline_keeps_its_permissions(tmp_path):
    make_baseline(tmp_path, FEATURES, records(10, 0))
    (tmp_path / "shop.stats.pb").chmod(0o600)
    make_baseline(tmp_path, FEATURES, records(20, 0))
    assert (tmp_path / "shop.stats.pb").stat().st_mode & 0o777 == 0o600


def test_the_baseline_is_written_though_nobody_reads_the_table(tmp_path):
    make_baseline(tmp_path, FEATURES, records(10, 0))
    (tmp_path / "shop.stats.pb").unlink()
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run(stats_command(tmp_path), stdout=writer)
    os.close(writer)
    assert sorted(os.listdir(tmp_path)) == ["shop.json", "shop.stats.pb", "train"]


def test_a_signal_leaves_no_draft(tmp_path):
    make_baseline(tmp_path, FEATURES, records(10, 0))
    before = (tmp_path / "shop.stats.pb").read_bytes()
    # This limit has the kernel send SIGXFSZ in the middle of the write.
    limited = ["prlimit", "--fsize=16", "--core=0", *stats_command(tmp_path)]
    assert subprocess.run(limited, capture_output=True, timeout=30).returncode != 0
    assert sorted(os.listdir(tmp_path)) == ["shop.json", "shop.stats.pb", "train"]
    assert (tmp_path / "shop.stats.pb").read_bytes() == before


def test_unique_ids_have_no_top_share_to_speak_of(tmp_path):
    unique = [example(user=[b"%d" % i]) for i in range(10_000)]
    assert "<0.1%" in make_baseline(tmp_path, {"user": FixedLenFeature([], "string")}, unique)


def test_statistics_do_not_depend_on_the_number_of_cpus(tmp_path):
    make_baseline(tmp_path, FEATURES, records(30_000, 0))
    on_all = (tmp_path / "shop.stats.pb").read_bytes()
    sh("taskset", "--cpu-list", min(os.sched_getaffinity(0)), *stats_command(tmp_path))
    assert (tmp_path / "shop.stats.pb").read_bytes() == on_all

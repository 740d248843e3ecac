"""From a report to the record behind it."""

import json
import re

import pytest

import exparse
from exparse import FixedLenFeature, VarLenFeature
from harness import example, ranking_list, run, tfrecord

FEATURES = {"a": FixedLenFeature([], "int64", 7, value_range=(0, 9)), "b": VarLenFeature("string")}
RECORDS = [
    example(a=[1], b=[b"x"]),
    example(b=[b"\xff"]),
    example(a=[10]),
    example(a=[0.5], b=None),
]


@pytest.fixture
def here(tmp_path):
    exparse.Config(FEATURES).save(tmp_path / "mine.json")
    (tmp_path / "data").write_bytes(tfrecord(RECORDS))
    return lambda *arguments, **options: run(*arguments, cwd=tmp_path, **options)


def test_check_counts_defaults_and_broken_ranges(here):
    done = here("check", "--config", "mine.json", "data")
    assert (done.returncode, done.stdout) == (1, here("check", "mine.json", "data").stdout)
    assert re.search(
        r"DEFAULT USED\na +1 of 3 records \(33.3%\)\n\n.*OUT OF RANGE\na +1 of 2 values",
        done.stdout,
    )
    report = json.loads(here("check", "data", "--json", "--config", "mine.json").stdout)
    counts = [report[name] for name in ("refusals", "defaults_used", "out_of_range")]
    assert counts == [{"a": {"dtype": 1}}, {"a": 1}, {"a": 1}]
    assert [
        here("check", *words).returncode for words in ([], ["mine.json", "--baseline", "x"])
    ] == [2, 2]


def test_show_jumps_to_the_record_that_check_cites(here):
    [number] = re.findall(r"data: record (\d+)", here("check", "mine.json", "data").stdout)
    shown = json.loads(here("show", "data", "--record", number, "--json").stdout)
    assert shown == {"file": "data", "record": 3, "features": {"a": [0.5], "b": None}}
    assert re.findall(r"record (\d)", here("show", "data", "--record", 1, "-n", 2).stdout) == [
        "1",
        "2",
    ]
    assert "no record 4; it has 4" in here("show", "data", "--record", 4).stderr
    assert "takes one file" in here("show", "data", "data", "--record", 0).stderr


def test_show_selects_features(here):
    done = here("show", "--feature", "b", "--feature", "c", "data", "--json")
    assert [json.loads(line)["features"] for line in done.stdout.splitlines()] == [
        {"b": ["x"]},
        {"b": [{"base64": "/w=="}]},
        {},
        {"b": None},
    ]
    assert done.stderr == 'note: no record shown has the key "c"\n'
    assert here("show", "data", "-n", 1, "--feature", "a").stdout.splitlines()[1:] == [
        "  a  int64[1]  1"
    ]


@pytest.mark.parametrize(
    ("record", "parts"),
    [
        (RECORDS[0], {"features": {"a": [1], "b": ["x"]}}),
        (
            example({"a": [1]}, {"s": [[1, 2], int]}),
            {"features": {"a": [1]}, "feature_lists": {"s": [[1, 2], []]}},
        ),
        (
            ranking_list({"a": [1]}, [{"i": [2]}, {}]),
            {"features": {"a": [1]}, "items": [{"i": [2]}, {}]},
        ),
    ],
)
def test_show_reads_a_bare_record(here, tmp_path, record, parts):
    (tmp_path / "one").write_bytes(record)
    assert "use --bare" in here("show", "one").stderr
    assert (
        json.loads(here("show", "--bare", "one", "--json").stdout)
        == {"file": "one", "record": 0} | parts
    )
    assert "max-record-bytes" in here("show", "--bare", "one", "--max-record-bytes", 3).stderr


def test_parse_takes_the_name_of_a_servers_config(here, serve, tmp_path):
    target = serve("--config-dir", tmp_path, "--client-configs=false").target
    named = here("parse", "--target", target, "--config", "mine", "data", "-n", 3)
    assert (named.returncode, named.stdout) == (
        0,
        here("parse", "--config", "mine.json", "data", "-n", 3).stdout,
    )
    assert (
        "neither a file nor a config"
        in here("parse", "--target", target, "--config", "yours", "data").stderr
    )

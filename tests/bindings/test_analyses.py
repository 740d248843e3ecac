"""`infer`, `stats` and `check` in Python, beside the commands of those names."""

import errno
import io
import json
import os
import pickle
import pty
import random
import sys

import numpy as np
import pytest

import drifting
import exparse
from drifting import FEATURES
from exparse import FixedLenFeature, Statistics, VarLenFeature
from harness import ID, example, numbered, process, ranking_list, run, tfrecord
from reading import write


def file_of(records):
    return io.BytesIO(tfrecord(records))


def test_infer_gives_the_commands_config(tmp_path):
    write(tmp_path, {"data": tfrecord(drifting.records(300, 0))})
    (tmp_path / "c.json").write_text(run("infer", tmp_path / "data").stdout)
    with open(tmp_path / "data", "rb") as file:
        assert exparse.infer(file).message == exparse.Config.load(tmp_path / "c.json").message


def test_infer_warns_of_a_key_that_it_leaves_out():
    with pytest.warns(UserWarning, match='the key "x" has conflicting dtypes'):
        config = exparse.infer(file_of([example(x=[1], y=[1]), example(x=[b"a"], y=[2])]))
    assert config.specs() == {"y": FixedLenFeature([], "int64")}


def test_stats_print_and_save_as_the_command_does(tmp_path):
    printed = drifting.make_baseline(tmp_path, FEATURES, drifting.records(9000, 0))
    found = exparse.stats(FEATURES, f"file://{tmp_path}/train")
    found.save(tmp_path / "own")
    assert f"{found}\n" == printed
    assert (tmp_path / "own").read_bytes() == (tmp_path / "shop.stats.pb").read_bytes()
    with pytest.raises(exparse.WriteError, match="is not a baseline"):
        found.save(tmp_path / "train")
    with pytest.raises(exparse.WriteError) as raised:
        found.save("/proc/own")  # No file can be made there.
    assert raised.value.errno == errno.ENOENT


def test_the_figures_of_a_key():
    records = [example(x=[1.0, 2.0], s=[b"a"], other=[1]), example(x=[6.0], s=[b"a", b"b"]), b""]
    found = exparse.stats(
        {"x": VarLenFeature("float32"), "s": VarLenFeature("string")}, file_of(records)
    )
    x = found.features["x"]
    assert (x.present, x.missing, x.values, x.mean, x.min, x.median, x.max) == (2, 1, 3, 3, 1, 2, 6)
    assert found.features["s"] == exparse.KeyStatistics(2, 1, 3, distinct=2, top={"a": 2, "b": 1})
    assert found.features["other"] == exparse.KeyStatistics(1, 2, 1)


def test_merged_statistics_equal_those_of_one_pass(tmp_path):
    draw = np.random.default_rng(0)
    sizes = [40_000, 0, 3, 25_000, 9000, *[500] * 60]
    # The parts differ, so that a merge which favoured one would show.
    prices = [
        draw.lognormal(part % 5, 1, size).astype("float32") for part, size in enumerate(sizes)
    ]
    for part, price in enumerate(prices):
        words = [None if n % 7 == 0 else f"w{n}" for n in draw.zipf(1.5, len(price)) % 900]
        columns = {"price": price, "word": words, f"unread{part % 2}": price}
        exparse.write_tfrecord(tmp_path / f"{part:02}", exparse.encode_examples(columns))
    features = {"price": FixedLenFeature([], "float32"), "word": VarLenFeature("string")}
    parts = [exparse.stats(features, path, allow_empty=True) for path in sorted(tmp_path.iterdir())]
    before = parts[0].to_bytes()
    merged = Statistics.merge(pickle.loads(pickle.dumps(part)) for part in parts)
    whole = exparse.stats(features, tmp_path)

    assert merged.to_bytes() == Statistics.merge(parts).to_bytes()
    assert parts[0].to_bytes() == before
    assert merged.records == whole.records == sum(sizes)
    for name in ("word", "unread0", "unread1"):
        assert merged.features[name] == whole.features[name]
    ours, theirs = merged.features["price"], whole.features["price"]
    for name in ("present", "missing", "values", "min", "max"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert (ours.mean, ours.std) == pytest.approx((theirs.mean, theirs.std), rel=1e-12)
    ranks = np.searchsorted(np.sort(np.concatenate(prices)), ours.quantiles) / sum(sizes)
    assert ranks == pytest.approx(np.linspace(0, 1, 41), abs=0.003)
    assert exparse.check(features, tmp_path, merged)


def test_merged_statistics_of_items_and_skipped_records():
    config = exparse.Config(item_features={"x": FixedLenFeature([], "int64")})
    records = [ranking_list({}, [{"x": [i]}] * (i % 4) + [{}] * (i == 5)) for i in range(20)]
    whole, *parts = (
        exparse.stats(config, file_of(some), on_error="skip")
        for some in (records, records[:9], records[9:])
    )
    merged = pickle.loads(pickle.dumps(Statistics.merge(parts)))
    assert (merged.records, merged.skipped, repr(merged)) == (19, 1, repr(whole))


def test_only_statistics_of_the_same_features_merge():
    parts = [
        exparse.stats(f, file_of([example(id=[1])])) for f in (ID, {"id": VarLenFeature("int64")})
    ]
    with pytest.raises(exparse.InvalidSpecError, match="of the same features"):
        Statistics.merge(parts)
    version, config, packed = parts[0].__getstate__()
    for state in [("0.0.1", config, packed), (version, config, packed[:-1])]:
        with pytest.raises(ValueError, match="pickled"):
            object.__new__(Statistics).__setstate__(state)


def test_a_sample_is_from_across_the_files(tmp_path):
    write(tmp_path, {f"data/{i}": numbered([i] * 2000) for i in range(10)})
    found = exparse.stats(ID, tmp_path / "data", sample=2000)
    assert (found.records, found.features["id"].mean) == (2000, 4.5)
    exparse.Config(ID).save(tmp_path / "c.json")
    assert (
        run("stats", "--config", "c.json", "data", "--sample", 2000, cwd=tmp_path).stdout
        == f"{found}\n"
    )


@pytest.mark.parametrize("sizes", [[2] * 300, [1, 5000, 1], [0, 3, 700, 0, 2, 900]])
def test_a_sample_makes_up_for_short_files(sizes):
    files = [io.BytesIO(numbered(range(size))) for size in sizes]
    assert exparse.stats(ID, files, sample=200).records == pytest.approx(200, rel=0.1)


def test_check_has_the_commands_fields_and_draws_what_drifted(tmp_path):
    drifting.make_baseline(tmp_path, FEATURES, drifting.records(2000, 0))
    live = drifting.records(1000, 1, lambda row: {"price": [row["price"][0] * 100]})
    expected = drifting.check(tmp_path, live)
    for baseline in (tmp_path / "shop.stats.pb", exparse.stats(FEATURES, tmp_path / "train")):
        report = exparse.check(FEATURES, file_of(live), baseline)
        assert json.loads(json.dumps(dict(report))) == expected
    assert (list(report.drifted), report.failure, bool(report)) == (
        ["price"],
        "1 feature has drifted",
        False,
    )
    assert (
        f"{report}\n"
        == run("check", "shop.json", "live", "--baseline", "shop.stats.pb", cwd=tmp_path).stdout
    )
    html = report._repr_html_()
    assert html.count("<svg") == 1
    assert 'aria-label="price"' in html and "class=baseline" in html
    assert exparse.check(FEATURES, tmp_path / "train", baseline).ok


def test_check_reports_bad_records_and_damage():
    report = exparse.check(ID, io.BytesIO(tfrecord([example(id=[1]), b"", example(id=[2])])[:-1]))
    assert (report.records, report.refused, report.read_to_end, report.ok) == (2, 1, False, False)
    assert "cut short" in report.failure and "cut short" in repr(report)


def test_users_text_stays_text_in_a_notebook():
    name, draw = "<script>", random.Random(0)
    features = {name: VarLenFeature("string")}
    baseline = exparse.stats(
        features,
        file_of([example({name: [b"<script>%d" % draw.randrange(3)]}) for _ in range(500)]),
    )
    report = exparse.check(features, file_of([example({name: [b"<script>1"]})] * 500), baseline)
    assert report.drifted
    for shown in (baseline, report, exparse.Config(features)):
        assert "<table" in shown._repr_html_() and "&lt;script&gt;" in shown._repr_html_()
        assert name not in shown._repr_html_()


@pytest.mark.parametrize("analyze", [exparse.infer, lambda files: exparse.stats(ID, files)])
def test_a_files_error_has_its_place_and_its_cause(analyze):
    class Failing(io.RawIOBase):
        def read(self, size):
            raise ConnectionResetError

    with pytest.raises(exparse.TFRecordError, match="cut short") as caught:
        analyze(io.BytesIO(numbered(range(5))[:-1]))
    assert caught.value.record == 4
    with pytest.raises(exparse.TFRecordError) as caught:
        analyze(Failing())
    assert isinstance(caught.value.__cause__, ConnectionResetError)


def test_a_long_pass_shows_progress_on_a_terminal_and_erases_it():
    program = """
import io, time, exparse
class Slow(io.BytesIO):
    def read(self, size):
        time.sleep(0.1)
        return super().read(size)
exparse.write_tfrecord(file := io.BytesIO(), exparse.encode_examples({"id": range(80_000)}))
exparse.infer(Slow(file.getvalue()))
"""
    ours, theirs = pty.openpty()
    with process(sys.executable, "-c", program, stderr=theirs) as running:
        assert running.wait(60) == 0
    shown = os.read(ours, 1 << 16)
    os.close(ours), os.close(theirs)
    assert b"%  " in shown and shown.endswith(b" records\r\x1b[K")

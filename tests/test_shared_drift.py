"""Drift on real data, in files and live."""

import json
import random
import re
import sys
import time

import pytest

import exparse
from drifting import check, make_baseline
from exparse.protos.messages import message_class
from harness import SHARED, eventually, run, sh
from monitoring import prometheus, sending
from test_shared import data_of, sources

TFDV = SHARED / "drift/tfx-taxi.stats.pb"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="there is no ../shared")


def inferred(path, folder):
    (folder / "shop.json").write_text(run("infer", path).stdout)
    return exparse.Config.load(folder / "shop.json")


@pytest.mark.shared
@pytest.mark.parametrize("config", ["schema", "inferred"])
def test_taxi_raises_nothing_against_tfdvs_statistics(tmp_path, config):
    data = data_of("tfx-taxi")
    inferred(data, tmp_path)
    config = data.with_name("schema.pbtxt") if config == "schema" else "shop.json"
    report = check(tmp_path, exparse.read_tfrecord(data), TFDV, config)
    assert (report["judged"], report["drifted"], report["new_keys"]) == (True, {}, [])


@pytest.mark.shared
@pytest.mark.parametrize("folder", [folder for folder, _ in sources()])
def test_random_splits_raise_nothing(tmp_path, folder):
    records = list(exparse.read_tfrecord(data_of(folder)))
    if len(records) < 200:
        pytest.skip("a half is too few to be judged")
    config = inferred(data_of(folder), tmp_path)
    for seed in range(20):
        random.Random(seed).shuffle(records)
        make_baseline(tmp_path, config, records[::2])
        report = check(tmp_path, records[1::2])
        assert (report["judged"], report["drifted"], report["new_keys"]) == (True, {}, []), seed


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Their folder, and the features and keys that each must name."""
    folder = tmp_path_factory.mktemp("cases")
    sh(sys.executable, SHARED / "drift/cases.py", folder)
    names = json.loads((folder / "expected.json").read_text())
    assert len(names) == 11
    expected = {fault: {name} for fault, name in names.items()}
    return folder, expected | {"renamed": {"trip_miles", "renamed_key"}, "clean": set()}


@needs_shared
@pytest.mark.tensorflow
def test_check_names_exactly_what_is_broken(cases, tmp_path):
    folder, expected = cases
    config = exparse.Config.load(folder / "config.json")
    make_baseline(tmp_path, config, exparse.read_tfrecord(folder / "baseline.tfrecord"))
    for fault, names in expected.items():
        report = check(tmp_path, exparse.read_tfrecord(folder / f"{fault}.tfrecord"))
        assert {*report["drifted"], *report["new_keys"]} == names, fault


@needs_shared
@pytest.mark.tensorflow
@pytest.mark.timeout(400)
def test_live_faults_show_fire_and_clear(cases, serve, tmp_path):
    """Each fault strikes a config of its own, at 200 records a second."""
    folder, expected = cases
    config = exparse.Config.load(folder / "config.json")
    files = {fault: list(exparse.read_tfrecord(folder / f"{fault}.tfrecord")) for fault in expected}
    (configs := tmp_path / "configs").mkdir()
    for fault in expected:
        make_baseline(configs, config, exparse.read_tfrecord(folder / "baseline.tfrecord"), fault)
    server, broken, draw = serve("--config-dir", configs), [], random.Random(0)

    def send(client):
        for fault in expected:
            client.parse_example(draw.choices(files[fault if broken else "clean"], k=20), fault)

    def named(pairs):
        pairs = list(pairs)
        return {fault: {name for config, name in pairs if config == fault} for fault in expected}

    def shown():
        series = r'^exparse_(?:feature_drifted|new_key_share){config="(\w+)",\w+="(\w+)"} (?!0$)'
        return named(re.findall(series, server.scrape(), re.M))

    def seconds_until(state):
        start = time.monotonic()
        while (now := shown()) != state:
            assert all(now[fault] <= expected[fault] for fault in expected)
            time.sleep(0.5)
        return round(time.monotonic() - start)

    def firing():
        alerts = query(
            'ALERTS{alertstate="firing", alertname=~"ExparseFeatureDrifted|ExparseNewKey"}'
        )
        return named(
            (labels["config"], labels.get("feature") or labels["key"]) for labels, _ in alerts
        )

    with prometheus(server, tmp_path, "15s") as query, sending(server, send, every=0.1):
        while server.metric("exparse_examples_total", config="clean") < 8000:
            assert shown() == named([])
            time.sleep(0.5)
        broken.append(True)
        print(f"\nevery fault showed within {seconds_until(expected)} s")
        eventually(lambda: firing() == expected, 120)
        broken.clear()
        print(f"and cleared within {seconds_until(named([]))} s")


@pytest.mark.shared
@pytest.mark.parametrize("name", ["steps", "sketch", "allowlist"])
def test_records_raise_nothing_against_tfdvs_statistics_of_them(tmp_path, name):
    stem = SHARED / "drift/tfdv" / name
    live = exparse.read_tfrecord(f"{stem}.tfrecord.gz")
    report = check(tmp_path, live, f"{stem}.stats.pb", f"{stem}.json")
    assert (report["judged"], report["drifted"]) == (True, {})


@pytest.mark.shared
def test_the_same_values_in_other_steps_are_drift_against_tfdvs_statistics(tmp_path):
    stem, live = SHARED / "drift/tfdv/steps", []
    for data in exparse.read_tfrecord(f"{stem}.tfrecord.gz"):
        record = message_class("SequenceExample").FromString(data)
        steps = record.feature_lists.feature_list["emb"].feature
        values = [value for step in steps for value in step.float_list.value]
        del steps[:]
        for value in values:
            steps.add().float_list.value.append(value)
        live.append(record.SerializeToString())
    assert list(check(tmp_path, live, f"{stem}.stats.pb", f"{stem}.json")["drifted"]) == ["emb"]

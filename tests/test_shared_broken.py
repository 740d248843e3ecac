"""The verdict `broken` on real data: faults get it, and healthy traffic never does."""

import math
import random
import re
import zlib

import pytest

import exparse
from drifting import check, make_baseline
from exparse.protos.messages import message_class
from harness import eventually
from monitoring import sending
from test_shared import data_of
from test_shared_drift import TFDV, inferred

pytestmark = pytest.mark.shared
Example = message_class("SequenceExample")


def halves(folder):
    records = list(exparse.read_tfrecord(data_of(folder)))
    random.Random(0).shuffle(records)
    return records[::2], records[1::2]


def values_of(message, key):
    feature = message.context.feature.get(key)
    kind = feature and feature.WhichOneof("kind")
    return getattr(feature, kind).value if kind else []


def struck(records, key, change, share):
    """`change` maps a value to a new one, or to None for none."""
    draw, result = random.Random(1), []
    for message in map(Example.FromString, records):
        if (values := values_of(message, key)) and draw.random() < share:
            values[:] = [new for old in values if (new := change(old)) is not None]
        result.append(message.SerializeToString())
    return result


FAULTS = {
    "missing": ("fare", lambda _: None, 1),
    "missing_in_15_percent": ("fare", lambda _: None, 0.15),
    "times_100": ("fare", lambda value: value * 100, 1),
    "divided_by_100": ("fare", lambda value: value / 100, 1),
    "stuck": ("trip_start_hour", lambda _: 13, 1),
    "sentinel_in_a_third": ("trip_start_hour", lambda _: -1, 1 / 3),
    "upper_case": ("payment_type", bytes.upper, 1),
    "empty_string": ("payment_type", lambda _: b"", 1),
    "empty_list": ("payment_type", lambda _: None, 1),
    "rare_sentinel": ("trip_start_hour", lambda _: -1, 0.05),
    "rare_high_sentinel": ("trip_miles", lambda _: 99999.0, 0.05),
    "rare_zero": ("trip_start_month", lambda _: 0, 0.05),
    "rare_unknown_string": ("payment_type", lambda _: b"null", 0.05),
    "rare_nan": ("fare", lambda _: math.nan, 0.05),
    "one_time_in_a_third": ("trip_start_timestamp", lambda _: 1400000400, 1 / 3),
}


@pytest.mark.parametrize("baseline", ["shop.stats.pb", TFDV], ids=["ours", "TFDV's"])
def test_each_fault_breaks_its_feature_alone(tmp_path, baseline):
    training, live = halves("tfx-taxi")
    make_baseline(tmp_path, inferred(data_of("tfx-taxi"), tmp_path), training)
    assert check(tmp_path, live, baseline)["broken"] == {}
    found = {}
    for name, fault in FAULTS.items():
        report = check(tmp_path, struck(live, *fault), baseline)
        assert report["broken"].keys() <= report["drifted"].keys()
        found[name] = list(report["broken"])
    assert found == {name: [key] for name, (key, *_) in FAULTS.items()}


def test_each_fault_is_broken_live_within_a_minute(serve, tmp_path):
    """Each fault strikes a config of its own, after healthy traffic, at 200 records a second."""
    training, live = halves("tfx-taxi")
    config = inferred(data_of("tfx-taxi"), tmp_path)
    (configs := tmp_path / "configs").mkdir()
    for name in FAULTS:
        make_baseline(configs, config, training, name)
    faulty = {name: struck(live, *fault) for name, fault in FAULTS.items()}
    server, traffic, draw = serve("--config-dir", configs), {}, random.Random(0)

    def send(client):
        for name in FAULTS:
            client.parse_example(draw.choices(traffic.get(name, live), k=20), name, on_error="skip")

    def broken():
        series = r'^exparse_feature_broken{config="(\w+)",feature="(\w+)"} 1$'
        return set(re.findall(series, server.scrape(), re.M))

    with sending(server, send, every=0.1):
        eventually(lambda: server.metric("exparse_examples_total", config="stuck") > 1500, 30)
        assert broken() == set()
        traffic.update(faulty)
        eventually(lambda: broken() == {(name, key) for name, (key, *_) in FAULTS.items()}, 60)


def day_of(records, key, draw):
    """Each hour's records. Those with one value of `key` swing together, by 60% either way."""
    labels = [repr(list(values_of(Example.FromString(record), key))[:1]) for record in records]
    phases = [zlib.crc32(label.encode()) % 24 for label in labels]
    for hour in range(24):
        weights = [1 + 0.6 * math.sin(math.tau * (hour + phase) / 24) for phase in phases]
        yield draw.choices(records, weights, k=3000)


@pytest.mark.parametrize(
    ("folder", "key"),
    [
        ("tfx-taxi", "trip_start_hour"),
        ("tfx-taxi-float", "payment_type"),
        ("tfx-taxi-transformed", "payment_type_xf"),
        ("tfx-sequence", "i"),
    ],
)
def test_no_hour_of_a_healthy_day_is_broken(tmp_path, folder, key):
    training, live = halves(folder)
    config = inferred(data_of(folder), tmp_path)
    assert key in str(config.message)
    make_baseline(tmp_path, config, training)
    hours = day_of(live, key, random.Random(0))
    assert [check(tmp_path, hour)["broken"] for hour in hours] == [{}] * 24

"""The verdicts of `exparse check --baseline`."""

import gzip
import itertools
import json
import math
import random
import re
from pathlib import Path

import numpy as np
import pytest

import exparse
from drifting import FEATURES, check, make_baseline, records, rows
from exparse import FixedLenFeature, VarLenFeature
from harness import example, ranking_list, run, sh, tfrecord

PINNED = Path(__file__).with_name("baseline_v1.stats.pb")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    make_baseline(folder, FEATURES, records(3000, 0))
    return folder


def sometimes(share, change):
    draw = random.Random(0)
    return lambda row: change if draw.random() < share else {}


FAULTS = {
    "gone": (lambda row: {"price": ...}, "price", "missing in 100% of records, was 0%"),
    "gone from some": (
        sometimes(0.15, {"price": ...}),
        "price",
        r"missing in 1[4-6]% of records, was 0%",
    ),
    "no kind": (lambda row: {"hour": None}, "hour", "missing in 100%"),
    "rare, and gone": (
        lambda row: {"coupon": ...},
        "coupon",
        r"missing in 100% of records, was 9\d%",
    ),
    "empty": (lambda row: {"tags": bytes}, "tags", "empty or missing in 100%"),
    "another type": (lambda row: {"price": [1]}, "price", "of another type"),
    "cents": (
        lambda row: {"price": [100 * row["price"][0]]},
        "price",
        "100% of values are above the baseline's range",
    ),
    "a fifth dearer": (
        lambda row: {"price": [1.2 * row["price"][0]]},
        "price",
        "of values are in the highest",
    ),
    "stuck": (
        lambda row: {"hour": [13]},
        "hour",
        "100% of values are (the same|in one narrow band)",
    ),
    "sentinel": (sometimes(0.3, {"hour": [-1]}), "hour", r"\d\d% of values are below"),
    "NaN": (sometimes(0.3, {"price": [math.nan]}), "price", r"NaN in \d\d% of values, was 0%"),
    "capitals": (
        lambda row: {"city": [row["city"][0].upper()]},
        "city",
        "100% of values are strings that were rare or unknown",
    ),
    # Both have the same ID.
    "another unknown word": (
        lambda row: {"city": [b"Bern"]} if row["city"] != [b"Oslo"] else {},
        "city",
        "rare or unknown",
    ),
    "one string": (
        lambda row: {"city": [b"Lima"]},
        "city",
        r'100% of values are "Lima", was \d\d%',
    ),
    "empty IDs": (lambda row: {"user": [b""]}, "user", "100% of values are empty strings"),
    "cut lists": (lambda row: {"tags": row["tags"][:1]}, "tags", "fewer values than usual"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_alone_with_its_cause(shop, fault):
    change, feature, cause = FAULTS[fault]
    report = check(shop, records(2000, 1, change))
    assert (list(report["drifted"]), report["new_keys"]) == ([feature], [])
    assert re.search(cause, report["drifted"][feature])


@pytest.mark.parametrize("count", [100, 300, 5000])
def test_more_of_the_same_raises_nothing(shop, count):
    for seed in range(1, 6):
        report = check(shop, records(count, seed))
        assert (report["judged"], report["drifted"], report["new_keys"]) == (True, {}, [])


def test_a_slight_change_is_no_drift_however_sure(shop):
    report = check(shop, records(20_000, 1, sometimes(0.02, {"price": ...})))
    assert report["drifted"] == {}
    assert report["scores"]["price"] == pytest.approx(0.02, abs=0.005)


def test_too_few_records_are_not_judged(shop):
    assert check(shop, records(99, 1, FAULTS["gone"][0]))["judged"] is False
    assert (
        "not judged"
        in run("check", "shop.json", "live", "--baseline", "shop.stats.pb", cwd=shop).stdout
    )


def test_new_keys_are_reported_and_do_not_fail(shop):
    rare = sometimes(0.004, {"one person's": [1]})
    report = check(
        shop, records(2000, 1, lambda row: {"added": [1.0], "no values": bytes} | rare(row))
    )
    assert (report["drifted"], report["new_keys"]) == ({}, ["added"])
    report = check(shop, records(2000, 1, lambda row: {"hour": ..., "hour2": row["hour"]}))
    assert (list(report["drifted"]), report["new_keys"]) == (["hour"], ["hour2"])


def test_thresholds_and_exclusions_keep_the_id(shop):
    config = json.loads((shop / "shop.json").read_text())
    settings = {"price": {"threshold": 0.5}, "hour": {"exclude": True}, "city": {"threshold": 0.02}}
    for spec in config["features"]:
        spec["drift"] = settings.get(spec["name"], {})
    (shop / "tuned.json").write_text(json.dumps(config))
    price, city = sometimes(0.3, {"price": ...}), sometimes(0.025, {"city": ...})
    live = records(3000, 1, lambda row: {"hour": [99]} | price(row) | city(row))
    plain, tuned = check(shop, live), check(shop, live, config="tuned.json")
    assert (set(plain["drifted"]), set(tuned["drifted"])) == ({"price", "hour"}, {"city"})
    assert plain["id"] == tuned["id"]
    config["features"][0]["drift"] = {"threshold": 2}
    (shop / "tuned.json").write_text(json.dumps(config))
    assert "threshold" in run("check", shop / "tuned.json").stderr


def test_feature_lists(tmp_path):
    def sessions(seed, scale=1, steps=6):
        return [
            example(
                {"x": row["hour"]},
                {"x": [[scale * row["price"][0]]] * (1 + row["hour"][0] % steps)},
            )
            for row in rows(1000, seed)
        ]

    config = exparse.Config(
        {"x": VarLenFeature("int64")}, feature_lists={"x": VarLenFeature("float32")}
    )
    assert "x (list)" in make_baseline(tmp_path, config, sessions(0))
    assert check(tmp_path, sessions(1))["drifted"] == {}
    assert "above" in check(tmp_path, sessions(1, scale=100))["drifted"].pop("feature_lists/x")
    assert "fewer steps" in check(tmp_path, sessions(1, steps=2))["drifted"]["feature_lists/x"]
    hollow = [
        example({"x": row["hour"]}, {"x": [float] * (1 + row["hour"][0] % 6)})
        for row in rows(500, 1)
    ]
    assert check(tmp_path, hollow)["drifted"] == {
        "feature_lists/x": "its steps have 0% as many values as they had"
    }


def test_ranking_items(tmp_path):
    def lists(seed, change=dict):
        return [
            ranking_list(
                {"hour": row["hour"]}, [{"price": row["price"]}, change({"price": row["price"]})]
            )
            for row in rows(1000, seed)
        ]

    config = exparse.Config({"hour": FEATURES["hour"]}, item_features={"price": FEATURES["price"]})
    make_baseline(tmp_path, config, lists(0))
    assert check(tmp_path, lists(1))["drifted"] == {}
    report = check(tmp_path, lists(1, lambda item: {"cost": item["price"]}))
    assert (report["drifted"], report["new_keys"]) == (
        {"price": "missing in 50% of items, was 0%"},
        ["cost"],
    )
    no_items = [ranking_list({"hour": row["hour"]}, []) for row in rows(200, 1)]
    assert check(tmp_path, no_items)["drifted"] == {"price": "no record has any items"}


def test_raw_values_are_judged_as_they_are_decoded(tmp_path):
    def vectors(seed, scale):
        return [
            example(v=[row.tobytes()])
            for row in scale * np.random.default_rng(seed).normal(size=(500, 8)).astype("<f4")
        ]

    make_baseline(tmp_path, {"v": FixedLenFeature([8], "float32", decode="raw")}, vectors(0, 1))
    assert [bool(check(tmp_path, vectors(1, scale))["drifted"]) for scale in (1, 100)] == [
        False,
        True,
    ]


def test_a_baseline_of_the_first_format_still_gives_the_same_verdicts(shop):
    assert check(shop, records(2000, 1), PINNED)["drifted"] == {}
    for change, feature, cause in FAULTS.values():
        assert re.search(cause, check(shop, records(2000, 1, change), PINNED)["drifted"][feature])

    def fields(path):
        """The order of additions decides the last bits of a mean, so those are left out."""
        with path.open("rb") as file:
            text = re.sub(r"(0x\w{13})\w{3}", r"\1", sh("protoc", "--decode_raw", stdin=file))
        # A reader passes over a custom statistic that it does not know, or does without one.
        return re.sub(r' *6 \{\s*1: "exparse_placeholders"[^}]*\}\n', "", text)

    assert fields(shop / "shop.stats.pb") == fields(PINNED), "the format has changed"


def test_a_baseline_may_be_in_a_tfrecord_file(shop):
    (shop / "framed").write_bytes(tfrecord([PINNED.read_bytes()]))
    assert list(check(shop, records(500, 1, FAULTS["cents"][0]), "framed")["drifted"]) == ["price"]


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"secret",
        PINNED.read_bytes()[:-9],
        tfrecord([example(secret=[1])]),
        b"datasets { secret",
        gzip.compress(b""),
    ],
    ids=["empty", "text", "cut", "records", "cut text", "gzip"],
)
def test_what_is_no_baseline_is_refused_and_never_quoted(shop, content):
    (shop / "bad").write_bytes(content)
    done = run("check", "shop.json", "train", "--baseline", "bad", cwd=shop)
    assert (done.returncode, done.stdout) == (1, "")
    assert (
        done.stderr
        == "exparse: bad: it is cut short, or is not a baseline (a DatasetFeatureStatisticsList)\n"
    )


def test_a_baseline_of_other_data_is_refused(shop, tmp_path):
    make_baseline(tmp_path, {"z": VarLenFeature("int64")}, [example(z=[1])])
    assert (
        "of other data"
        in run(
            "check", "shop.json", "train", "--baseline", tmp_path / "shop.stats.pb", cwd=shop
        ).stderr
    )


def in_runs(draw):
    """One user's features, in each of 200 records."""
    while True:
        yield from [{"x": [draw.randrange(80)], "y": [b"%d" % draw.randrange(8)]}] * 200


def long_tailed(draw):
    while True:
        count = min(1 + int(draw.lognormvariate(0, 2)), 2000)
        yield {"x": [draw.randrange(80)] * count, "y": [b"%d" % draw.randrange(8)] * count}


def take(source, count, seed):
    return [example(row) for row in itertools.islice(source(random.Random(seed)), count)]


@pytest.mark.parametrize(
    ("source", "training", "live"), [(in_runs, 200_000, 4000), (long_tailed, 1000, 1000)]
)
def test_values_that_come_together_are_less_evidence(tmp_path, source, training, live):
    make_baseline(
        tmp_path,
        {"x": VarLenFeature("int64"), "y": VarLenFeature("string")},
        take(source, training, 0),
    )
    assert [check(tmp_path, take(source, live, seed))["drifted"] for seed in range(1, 11)] == [
        {}
    ] * 10
    broken = take(
        lambda draw: (
            {"x": [100 + row["x"][0]] * len(row["x"]), "y": [b""] * len(row["y"])}
            for row in source(draw)
        ),
        live,
        1,
    )
    assert set(check(tmp_path, broken)["drifted"]) == {"x", "y"}


# How many records, a value, and what breaks it.
AWKWARD = {
    "mostly zero, in cents": (
        3000,
        lambda d: d.uniform(1, 9) * (d.random() < 0.08),
        lambda v, d: v * 100,
    ),
    "mostly zero, in hundreds": (
        3000,
        lambda d: d.uniform(1, 9) * (d.random() < 0.08),
        lambda v, d: v / 100,
    ),
    "a rare flag, stuck": (3000, lambda d: int(d.random() < 0.08), lambda v, d: 0),
    "a sentinel in few records": (
        150,
        lambda d: d.randrange(20),
        lambda v, d: -1 if d.random() < 1 / 3 else v,
    ),
    "binary strings, emptied": (1000, lambda d: b"\xff" + d.randbytes(1), lambda v, d: b""),
    "thin categories, in capitals": (
        3000,
        lambda d: b"c%d" % d.randrange(400),
        lambda v, d: v.upper(),
    ),
    "many categories, in capitals": (
        60_000,
        lambda d: b"c%d" % d.randrange(3000),
        lambda v, d: v.upper(),
    ),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_distributions(tmp_path, case):
    count, value, fault = AWKWARD[case]
    draw = random.Random(0)
    dtype = {int: "int64", float: "float32", bytes: "string"}[type(value(draw))]
    make_baseline(
        tmp_path, {"x": VarLenFeature(dtype)}, [example(x=[value(draw)]) for _ in range(count)]
    )
    for _ in range(3):
        live = [value(draw) for _ in range(min(count, 5000))]
        assert check(tmp_path, [example(x=[v]) for v in live])["drifted"] == {}
    assert list(check(tmp_path, [example(x=[fault(v, draw)]) for v in live])["drifted"]) == ["x"]


def test_a_feature_that_was_added_after_the_baseline_is_pointed_out(tmp_path):
    make_baseline(tmp_path, FEATURES, records(500, 0))
    exparse.Config(FEATURES | dict.fromkeys(["unread", "novel"], VarLenFeature("int64"))).save(
        tmp_path / "shop.json"
    )
    report = check(tmp_path, records(500, 1, lambda row: {"novel": [1]}))
    assert report["values_not_compared"] == ["unread"]
    assert report["drifted"] == {"novel": "in 100% of records, and the baseline lacks it"}


def test_all_of_many_new_keys_are_listed(shop):
    added = {f"k{i}": [1] for i in range(300)}
    assert set(check(shop, records(200, 1, lambda row: added))["new_keys"]) == set(added)


def test_categorical_numbers_in_tfdvs_way(tmp_path):
    ranks = "".join(f'buckets {{ label: "{hour}" sample_count: 100 }}' for hour in range(24))
    common = "num_non_missing: 2400 min_num_values: 1 max_num_values: 1 tot_num_values: 2400"
    strings = f"common_stats {{ {common} }} rank_histogram {{ {ranks} }}"
    hour = f'path {{ step: "hour" }} type: INT string_stats {{ {strings} }}'
    (tmp_path / "shop.stats.pb").write_text(
        f"datasets {{ num_examples: 2400 features {{ {hour} }} }}"
    )
    exparse.Config({"hour": FEATURES["hour"]}).save(tmp_path / "shop.json")
    assert check(tmp_path, records(1000, 1))["drifted"] == {}
    assert check(tmp_path, records(1000, 1, FAULTS["stuck"][0]))["drifted"] == {
        "hour": "100% of values are the same"
    }

"""Made-up records of each kind for the tests of drift, and the commands that judge them."""

import json
import random

import exparse
from exparse import FixedLenFeature, VarLenFeature
from harness import example, run, tfrecord

FEATURES = {
    "price": FixedLenFeature([], "float32", 0.0),
    "hour": FixedLenFeature([], "int64", -1),
    "city": FixedLenFeature([], "string", "", vocabulary=["Oslo", "Lima"], oov_buckets=1),
    "tags": VarLenFeature("string"),
    "user": FixedLenFeature([], "string", ""),
    "coupon": VarLenFeature("int64"),
}


def rows(count, seed):
    draw = random.Random(seed)
    for _ in range(count):
        row = {
            "price": [draw.lognormvariate(2, 0.5)],
            "hour": [draw.randrange(24)],
            "city": draw.choices([b"Oslo", b"Lima", b"Pune"], [6, 3, 1]),
            "tags": [b"t%d" % draw.randrange(30) for _ in range(draw.randint(1, 4))],
            "user": [b"user%d" % draw.getrandbits(40)],
            "unread": [1],
        }
        yield row | ({"coupon": [draw.randrange(5)]} if draw.random() < 0.08 else {})


def records(count, seed, change=dict):
    """`change` gives what to replace in a row, where ``...`` takes a key away."""
    changed = (row | change(row) for row in rows(count, seed))
    return [example({k: v for k, v in row.items() if v is not ...}) for row in changed]


def make_baseline(folder, config, training, name="shop"):
    """Writes NAME.json and NAME.stats.pb, and returns the table that was printed."""
    config = exparse.Config(config) if isinstance(config, dict) else config
    config.save(folder / f"{name}.json")
    (folder / "train").write_bytes(tfrecord(training))
    done = run(
        "stats", "--config", f"{name}.json", "train", "--output", f"{name}.stats.pb", cwd=folder
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def check(folder, live, baseline="shop.stats.pb", config="shop.json"):
    (folder / "live").write_bytes(tfrecord(live))
    done = run("check", config, "live", "--baseline", baseline, "--json", cwd=folder)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == bool(report["drifted"] or report["refused"]), done.stderr
    return report

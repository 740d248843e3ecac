"""The verdict `broken`, which tells a fault from a shift in the mix of values."""

import math
import random

import pytest

from drifting import FEATURES, check, make_baseline, records, rows
from exparse import VarLenFeature
from harness import example


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    make_baseline(made := tmp_path_factory.mktemp("broken"), FEATURES, records(3000, 0))
    return made


@pytest.mark.parametrize(
    ("key", "value", "share"),
    [
        ("hour", [-1], 0.05),
        ("price", [math.nan], 0.05),
        ("price", [0.0], 0.05),
        ("price", ..., 0.05),
        ("city", [b"null"], 0.05),
        ("tags", [b"t1"] * 9, 0.05),
        ("user", [b"null"], 0.05),
        ("user", [b"someone"], 1 / 3),
        ("city", [b"Oslo"], 1),
    ],
)
def test_a_new_kind_of_value_is_broken_and_drifted(folder, key, value, share):
    draw = random.Random(0)
    report = check(
        folder, records(2000, 1, lambda _: {key: value} if draw.random() < share else {})
    )
    assert list(report["broken"]) == list(report["drifted"]) == [key]
    assert "null" not in report["broken"][key]


def test_a_shift_in_the_mix_has_drifted_and_is_not_broken(folder):
    draw = random.Random(0)
    cities = [b"Oslo", b"Lima", b"Pune"]
    report = check(folder, records(3000, 1, lambda _: {"city": draw.choices(cities, [24, 48, 16])}))
    assert (list(report["drifted"]), report["broken"]) == (["city"], {})


@pytest.mark.parametrize("users", [2, 5, 20])
def test_a_few_users_candidates_are_not_broken(folder, users):
    for seed in range(5):
        live = [
            example(item | {key: user[key] for key in ("user", "city", "hour")})
            for number, user in enumerate(rows(users, 100 + seed))
            for item in rows(500, 1000 * seed + number + 1)
        ]
        assert check(folder, live)["broken"] == {}


@pytest.mark.parametrize(
    ("usual", "fault"),
    [
        (lambda draw: draw.gauss(10, 10), -1.0),
        (lambda draw: int(draw.gauss(0, 200)), -1),
        (lambda draw: draw.lognormvariate(4, 1.5), 999.0),
        (lambda draw: b"city%d" % int(draw.paretovariate(0.3)), b"atlantis"),
    ],
)
def test_a_fault_shows_amid_the_usual_values(tmp_path, usual, fault):
    draw = random.Random(0)

    def sample(share):
        return [example(x=[fault if draw.random() < share else usual(draw)]) for _ in range(5000)]

    dtype = {float: "float32", int: "int64", bytes: "string"}[type(fault)]
    make_baseline(tmp_path, {"x": VarLenFeature(dtype)}, sample(0))
    assert [list(check(tmp_path, sample(share))["broken"]) for share in (0, 0.05)] == [[], ["x"]]

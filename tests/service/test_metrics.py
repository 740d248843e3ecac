import math
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import exparse
from exparse import FixedLenFeature, FixedLenSequenceFeature, VarLenFeature
from harness import ID, example, ranking_list

pytestmark = pytest.mark.both_transports
SEVEN = example(
    {
        "": None,
        "e1": bytes,
        "e2": float,
        "e3": int,
        "s": [b"a", b"b"],
        "f": [1.0, 2.0],
        "i": [1, 2, 3],
    }
)
DTYPES = {"s": ("string", 2), "f": ("float32", 2), "i": ("int64", 3)}
LAYOUTS = {
    "dense": lambda dtype, count: FixedLenFeature([count], dtype),
    "padded": lambda dtype, count: FixedLenSequenceFeature([], dtype, True),
    "sparse": lambda dtype, count: VarLenFeature(dtype),
}


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize(
    "layouts", [*([name] * 3 for name in LAYOUTS), list(LAYOUTS)], ids="-".join
)
def test_seven_features_and_seven_values(serve, layouts, copies):
    server = serve()
    features = {
        key: LAYOUTS[layout](*DTYPES[key]) for key, layout in zip(DTYPES, layouts, strict=True)
    }
    out = server.client().parse_example([SEVEN * copies], features, statistics=True)
    assert (out.statistics.features.tolist(), out.statistics.values.tolist()) == ([7], [7])
    for name in ("exparse_features_per_example", "exparse_feature_values_per_example"):
        assert (server.metric(name + "_sum"), server.metric(name + "_count")) == (7, 1)
        assert (server.metric(name + "_bucket", le=6), server.metric(name + "_bucket", le=8)) == (
            0,
            1,
        )


def test_feature_counts(serve):
    server = serve()
    client = server.client()
    features = ID | {"f": VarLenFeature("float32"), "quiet": VarLenFeature("string")}
    good = [
        example(id=[1], f=[math.nan, math.inf, 1.0]),
        example(id=[1], f=float),
        example(id=[1], f=None),
    ]
    bad = [example(id=[b"x"], f=[1]), example(id=[1, 2], f=[math.nan]), b"", b"\0"]
    client.parse_example(good + bad, features, on_error="skip")
    with pytest.raises(exparse.InvalidRecordError):
        client.parse_example([*good, b"\0", b"\0"], features)

    assert (
        server.metric("exparse_examples_total")
        == server.metric("exparse_features_per_example_count")
        == 3
    )
    for name, count in {
        "missing": 1,
        "empty": 1,
        "values": 3,
        "nan": 1,
        "infinite": 1,
        "mismatches": 1,
    }.items():
        assert server.metric(f"exparse_feature_{name}_total", feature="f") == count, name
    for reason in ("dtype", "shape", "required"):
        assert server.metric("exparse_feature_mismatches_total", feature="id", reason=reason) == 1
    for reason, count in {"dtype": 1, "shape": 1, "missing": 1, "malformed": 2, "index": 0}.items():
        assert server.metric("exparse_record_errors_total", reason=reason) == count
    assert server.metric("exparse_feature_values_total", feature="quiet") == 0
    # Values are revealed only on request.
    assert server.metric("exparse_feature_recent_values") is None


def test_value_statistics(serve):
    server = serve()
    features = {"x": FixedLenFeature([], "int64", 100, value_range=(0, None))}
    features = exparse.Config(features, value_statistics=True)
    server.client().parse_example([example(x=[-5]), example(x=[2]), b""], features)
    names = [
        "finite_values_total",
        "out_of_range_total",
        "recent_values",
        "recent_mean",
        "recent_stddev",
    ]
    # The mean of so few would give them away.
    assert [server.metric(f"exparse_feature_{name}") for name in names] == [2, 1, 2, None, None]
    server.client().parse_example([example(x=[-5]), example(x=[2])] * 4, features)
    assert [server.metric(f"exparse_feature_{name}") for name in names] == [10, 5, 10, -1.5, 3.5]


def test_lists_and_items_are_counted_apart_from_the_context(serve):
    server = serve()
    client, x = server.client(), {"x": VarLenFeature("int64")}
    client.parse_sequence_example(
        [example({"x": [1]}, {"x": [[1, 2], [3]], "other": [[1]]}), b""], x, x
    )
    assert server.metric("exparse_features_per_example_sum") == 3
    assert server.metric("exparse_feature_values_per_example_sum") == 4
    assert server.metric("exparse_feature_values_total", section="list") == 3
    client.parse_example_list(
        [ranking_list({}, [{"x": [1]}, {}, {}]), ranking_list({}, [])], None, x
    )
    assert server.metric("exparse_feature_missing_total", section="item") == 2
    assert server.metric("exparse_items_total") == 3


def test_counts_are_exact_under_concurrency(serve):
    server = serve("--threads", 4)
    client = server.client()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: client.parse_example([example(id=[1])] * 37, ID), range(400)))
    assert (
        server.metric("exparse_examples_total")
        == server.metric("exparse_feature_values_total")
        == 37 * 400
    )
    assert server.metric("exparse_parse_duration_seconds_count") == 400


def test_series_are_bounded_whatever_clients_send(serve):
    server = serve()
    client = server.client()
    for config in range(2000):
        client.parse_example(
            [b""], dict.fromkeys((f"c{config}_f{i}" for i in range(40)), VarLenFeature("float32"))
        )
    assert server.scrape().count("\n") < 30_000
    assert server.metric("exparse_examples_total") == 2000
    assert server.metric("exparse_examples_total", config="_other") > 1000
    assert server.metric("exparse_feature_missing_total", config="_other") is None


def test_one_wide_config_cannot_pass_the_cap_on_series(serve):
    server = serve("--max-feature-series", 12)
    server.client().parse_example([b""], dict.fromkeys("abc", VarLenFeature("int64")))
    assert server.metric("exparse_examples_total", config="_other") == 1


def test_no_two_names_share_a_label(serve):
    server = serve()
    names = [
        "",
        'a"}\\',
        "a\nb",
        "a\\nb",
        "a\rb",
        "a\\rb",
        "a\0",
        "名",
        "x" * 300 + "1",
        "x" * 300 + "2",
    ]
    server.client().parse_example([b""], dict.fromkeys(names, VarLenFeature("int64")))
    line = (
        r'^exparse_feature_missing_total\{config="\w+",feature="((?:[^"\\\n\r\0]|\\["\\n])*)"\} 1$'
    )
    assert len(set(re.findall(line, server.scrape(), re.M))) == len(names)

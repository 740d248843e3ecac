"""Integers, masks, salts, boundaries, crosses and lengths. The expected hashes are TensorFlow's."""

import json
import math
import pickle

import numpy as np
import pytest

import exparse
from drifting import make_baseline
from exparse import (
    CrossFeature,
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    VarLenFeature,
)
from harness import eventually, example, http_get, ranking_list, run, tfrecord

KERAS = {"oov_buckets": 1, "oov_first": True}
CITY, TAGS = FixedLenFeature([], "string", "", key="city"), VarLenFeature("int64", key="tags")


@pytest.mark.parametrize(
    ("dtype", "keywords", "values", "expected"),
    [
        ("int64", {"hash_buckets": 1000}, [0, -1, 2**63 - 1], [735, 430, 319]),
        ("int64", {"hash_buckets": 1000, "mask": 0, "salt": 7}, [0, 1], [0, 151]),
        ("string", {"hash_buckets": 1, "mask": ""}, [b"", b"a"], [0, 0]),
        ("int64", {"vocabulary": np.array([7, -(2**63)])}, [-(2**63), 7, 8], [1, 0, -1]),
        ("int64", {"vocabulary": [7], "oov_buckets": 3, "oov_first": True}, [7, -1, 4], [3, 2, 1]),
        ("int64", {"vocabulary": [0, -1, 7], "mask": 0, **KERAS}, [7, 0, -1], [2, 0, 1]),
        ("string", {"vocabulary": ["", "[UNK]", "a"], "mask": "", **KERAS}, [b"a", b""], [2, 0]),
        ("int32", {"decode": "int64", "vocabulary": [-7, 7]}, [7, -7], [1, 0]),
        ("float32", {"boundaries": [0.1, 1, 1]}, [-math.inf, 0.1, 1.0, math.nan], [0, 1, 3, 3]),
        ("int64", {"boundaries": [2**24 + 4]}, [2**24 + 2, 2**24 + 3], [0, 1]),
    ],
)
def test_steps(parser, dtype, keywords, values, expected):
    ids = parser.parse_example([example(x=values)], {"x": VarLenFeature(dtype, **keywords)})["x"]
    assert (ids.values.dtype, ids.values.tolist()) == (np.int64, expected)


def test_crosses_of_scalars_and_of_lists(parser):
    age = FixedLenFeature([], "float32", 0.0, key="age", boundaries=[18])
    features = {
        "dense": CrossFeature([CITY, age], hash_buckets=1000),
        "lists": CrossFeature([TAGS, CITY], hash_buckets=1000),
    }
    records = [example(city=[b"Oslo"], age=[30.0], tags=[1, 2]), b"", example(age=[b"bad"])]
    result = parser.parse_example(records, features, on_error="skip")
    assert set(exparse.to_numpy(result)) == {"dense", "lists/values", "lists/row_splits_0"}
    assert exparse.to_list(result) == {"dense": [960, 600, 600], "lists": [[430, 988], [], []]}
    assert result.errors[0].feature == "dense"
    assert 'key "age"' in str(result.errors[0])


def test_a_cross_over_the_limit_is_refused(parser):
    features = {"x": CrossFeature([TAGS] * 3, hash_buckets=9)}
    with pytest.raises(exparse.LimitError):
        parser.parse_example([example(tags=[1] * 2000)], features)


def test_a_change_to_an_input_of_a_cross_takes_effect():
    default = ["Oslo"]
    features = {
        "x": CrossFeature(
            [FixedLenFeature([1], "string", default, key="a"), CITY], hash_buckets=2**40
        )
    }
    before = [exparse.parse_example([b""], features)["x"].item() for _ in range(3)]
    default[0] = "Lima"
    assert exparse.parse_example([b""], features)["x"].item() not in before
    assert exparse.parse_example([b""], pickle.loads(pickle.dumps(features)))["x"].shape == (1, 1)


@pytest.mark.parametrize(("keep", "kept"), [("first", [1, 2]), ("last", [2, 3])])
def test_length_fixes_the_shape_in_every_kind_of_record(parser, keep, kept):
    steps = {"x": FixedLenSequenceFeature([], "int64", True, -1, length=2, keep=keep)}
    rows, expected = [[1, 2, 3], [4], []], [kept, [4, -1], [-1, -1]]
    units = [{"x": row or int} for row in rows]
    assert parser.parse_example(list(map(example, units)), steps)["x"].tolist() == expected
    assert parser.parse_example([], steps)["x"].shape == (0, 2)

    records = [example({}, {"x": [[value] for value in row]}) for row in rows]
    _, lists, lengths = parser.parse_sequence_example(records, None, steps)
    assert (lists["x"].tolist(), lengths["x"].tolist()) == (expected, [2, 1, 0])

    assert parser.parse_example_list([ranking_list({}, units)], None, steps)[1]["x"].tolist() == [
        expected
    ]
    items = {"x": FixedLenFeature([], "int64", -1, length=2, keep=keep)}
    records = [ranking_list({}, [{"x": [value]} for value in row]) for row in rows]
    _, features, sizes = parser.parse_example_list(records, None, items)
    assert (features["x"].tolist(), sizes.tolist()) == (expected, [3, 1, 0])


def test_with_no_id_for_unknown_words_they_fail_their_record(parser):
    features = {"x": VarLenFeature("int64", vocabulary=[5], mask=0, oov_buckets=0, oov_first=True)}
    records = [example(x=[5, 0]), example(x=[5, 123456])]
    with pytest.raises(exparse.InvalidRecordError, match=r"record 1.* an unknown word") as caught:
        parser.parse_example(records, features)
    assert "123456" not in str(caught.value)
    assert exparse.to_list(parser.parse_example(records, features, on_error="skip")) == {
        "x": [[1, 0], []]
    }


def cross(*inputs, **keywords):
    return CrossFeature(list(inputs), **{"hash_buckets": 9} | keywords)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (VarLenFeature("float32", boundaries=[2, 1]), "must be sorted, but boundary 2"),
        (VarLenFeature("float32", boundaries=[1, math.nan]), "is NaN"),
        (VarLenFeature("float32", boundaries=[]), "at least one number"),
        (VarLenFeature("string", boundaries=[1]), "numeric dtype"),
        (VarLenFeature("int64", boundaries=[1], hash_buckets=2), "boundaries alone"),
        (VarLenFeature("string", vocabulary=["a", "b"], mask="b", **KERAS), "mask is also a word"),
        (VarLenFeature("int64", vocabulary=[1, 2], mask=2, **KERAS), "mask is also a word"),
        (VarLenFeature("int64", vocabulary=[0, -1, 2], **KERAS), "give that first word as mask"),
        (VarLenFeature("string", vocabulary=["a"], mask=""), "with oov_first"),
        (VarLenFeature("string", mask=""), "mask needs hash_buckets"),
        (VarLenFeature("string", hash_buckets=2, mask=0), "must be str or bytes, not int"),
        (VarLenFeature("int64", hash_buckets=2, mask=""), "mask is not an int64"),
        (VarLenFeature("int64", vocabulary=[1, 2**63]), "word 2 of the vocabulary"),
        (VarLenFeature("int64", vocabulary=[1.5]), "must be integers, not float"),
        (VarLenFeature("int64", vocabulary=["7", "07"]), "repeated word"),
        (VarLenFeature("string", salt=1), "salt needs a hash"),
        (VarLenFeature("string", hash_buckets=2, salt=[1, 2, 3]), "one or two"),
        (
            FixedLenFeature([], "string", "?", vocabulary=["a"], oov_buckets=0, oov_first=True),
            "the default or the padding must be a word",
        ),
        (FixedLenSequenceFeature([], "int64", True, length=0), "length must be positive"),
        (FixedLenSequenceFeature([4], "int64", True, length=2**30), "more than 2147483647"),
        (FixedLenSequenceFeature([], "int64", True, length=2, keep="end"), '"first" or "last"'),
        (FixedLenSequenceFeature([], "int64", True, keep="last"), "keep needs a length"),
        (FixedLenFeature([], "int64", length=2), "length needs a padded feature"),
        (cross(CITY), "2 to 16 inputs"),
        (cross(CITY, TAGS, hash_buckets=None), "needs hash_buckets"),
        (cross(CITY, TAGS, salt=1), "takes only hash_buckets"),
        (cross(CITY, TAGS, length=3), "only a dense cross"),
        (cross(CITY, VarLenFeature("int64")), "input 1: it needs a key"),
        (cross(CITY, "tags"), "a str is not a feature spec"),
        (cross(CITY, VarLenFeature("float32", key="f")), "give other numbers boundaries"),
        (cross(CITY, VarLenFeature("int64", key="city")), "read as both string and int64"),
        (cross(CITY, FixedLenSequenceFeature([], "int64", True, key="p")), "rest of the batch"),
        (cross(CITY, RaggedFeature("int64", "r", [RaggedFeature.RowLengths("n")])), "plain lists"),
        (cross(CITY, cross(CITY, TAGS)), "it is a cross too"),
    ],
)
def test_nonsense_is_refused_with_its_cause(spec, cause):
    with pytest.raises(exparse.InvalidSpecError, match=cause) as caught:
        exparse.parse_example([], {"x": spec})
    assert caught.value.feature == "x"


def test_a_config_file_says_the_same_as_python(tmp_path, client):
    python = exparse.Config(
        {
            "a": VarLenFeature("int64", vocabulary=[5, -3], mask=0, **KERAS),
            "b": FixedLenSequenceFeature([], "int64", True, length=2, hash_buckets=9, salt=1),
            "x": cross(CITY, VarLenFeature("int64", key="a", vocabulary=[5, -3])),
        }
    )
    (tmp_path / "numbers.txt").write_bytes(b"\xef\xbb\xbf5\r\n-3\r\n")
    (tmp_path / "config.json").write_text("""{"features": [
      {"name": "a", "dtype": "int64", "var_len": {}, "vocabulary": [5,
       -3], "oov_buckets": 1, "oov_first": true, "mask": 0},
      {"name": "b", "dtype": "int64", "padded": {"allow_missing": true}, "length": 2,
       "keep": "FIRST", "hash_buckets": 9, "salt": [1, 1]},
      {"name": "x", "hash_buckets": 9, "cross": {"inputs": [
        {"key": "city", "dtype": "string", "fixed": {"default": {"strings": [""]}}},
        {"key": "a", "dtype": "int64", "var_len": {}, "vocabulary_file": "numbers.txt"}]}}]}""")
    expected = exparse.parse_example([], python).config_id
    assert (
        client.parse_example([], exparse.Config.load(tmp_path / "config.json")).config_id
        == expected
    )
    assert exparse.parse_example([], client.get_config(expected)).config_id == expected
    assert "int64  [batch, 2]" in run("check", tmp_path / "config.json").stdout
    (tmp_path / "records").write_bytes(tfrecord([example(a=[-3, 0])]))
    row = json.loads(
        run("parse", "--config", tmp_path / "config.json", tmp_path / "records").stdout
    )
    assert (list(row), row["a"], len(row["x"])) == (["a", "b", "x"], [3, 0], 2)


def test_unknown_integers_are_counted_and_drift_sees_the_values_as_read(serve, tmp_path):
    category = FixedLenFeature([], "int64", key="category", vocabulary=[1, 2], mask=0, **KERAS)
    features = {"n": FixedLenFeature([], "int64", hash_buckets=1), "x": cross(CITY, category)}
    usual = [example(n=[i % 10], category=[i % 3]) for i in range(600)]
    make_baseline(tmp_path, exparse.Config(features), usual)
    server = serve("--config-dir", tmp_path)
    server.client().parse_example(
        [example(n=[99], category=[i % 2 * 9]) for i in range(600)], "shop"
    )
    assert server.metric("exparse_feature_out_of_vocabulary_total", feature="x/input_1") == 300
    for feature in ("n", "x/input_1"):
        eventually(lambda name=feature: server.metric("exparse_feature_drifted", feature=name) == 1)
    status, page = http_get(server.http + "/config?name=shop")
    assert (status, page.count("<figcaption><b>")) == (200, 3)

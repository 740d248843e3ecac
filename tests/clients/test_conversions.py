"""to_list, to_arrow, to_dense and to_numpy, with the extension's kernels and with NumPy's."""

import random
import sys

import numpy as np
import pyarrow as pa
import pytest

import exparse
from exparse import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    VarLenFeature,
    extension,
)
from exparse.results import numpy_kernels
from harness import example, plain, ranking_list, sh

LISTS = [[[1]], [[2], [3], [4]], [], [[], [5], []]]


def steps(values):
    return [step or int for step in values]


def test_no_step_is_invented_or_lost(client):
    records = [example(lists={"a": steps(values)}) for values in LISTS]
    for parser in {client, exparse if hasattr(exparse, "parse_example") else client}:
        lists = parser.parse_sequence_example(records, None, {"a": VarLenFeature("int64")})[1]
        assert exparse.to_list(lists["a"]) == LISTS
        assert exparse.to_arrow(lists)["a"].to_pylist() == LISTS


def test_no_item_is_invented_or_lost(client):
    records = [ranking_list({}, [{"a": step} for step in steps(values)]) for values in LISTS]
    items = client.parse_example_list(records, None, {"a": VarLenFeature("int64")})[1]
    assert exparse.to_list(items["a"]) == LISTS
    assert exparse.to_arrow(items)["a"].to_pylist() == LISTS


def test_a_skipped_record_is_null_in_arrow(client):
    features = {
        "n": FixedLenFeature([], "int64"),
        "v": FixedLenFeature([2], "float32", [0, 0]),
        "s": VarLenFeature("string"),
    }
    good = example(n=[0], s=[b"x"])
    result = client.parse_example([good, b"\xff", good], features, on_error="skip")
    row = {"n": 0, "v": [0, 0], "s": [b"x"]}
    table = pa.table(exparse.to_arrow(result))
    table.validate(full=True)
    assert table.to_pylist() == [row, dict.fromkeys(row), row]


@pytest.mark.parametrize("wrap", [np.array, lambda records: list(np.array(records))])
def test_numpys_own_strings_are_refused(client, wrap):
    with pytest.raises(TypeError, match="dtype S"):
        client.parse_example(wrap([example(n=[0])]), {"n": FixedLenFeature([], "int64")})


@pytest.mark.parametrize("seed", range(10))
def test_both_sets_of_kernels_agree(client, monkeypatch, seed):
    draw = random.Random(seed)
    make = {
        "int64": lambda: draw.getrandbits(40),
        "float32": draw.random,
        "string": lambda: b"w%d" % draw.randrange(3),
    }

    def some(dtype, step=1):
        return [make[dtype]() for _ in range(step * draw.randrange(4))] or type(make[dtype]())

    kinds = {"sparse": VarLenFeature, "ragged": RaggedFeature}
    lists = {f"{name} {dtype}": kind(dtype) for name, kind in kinds.items() for dtype in make}
    context = lists | {
        f"padded {dtype}": FixedLenSequenceFeature([2], dtype, True) for dtype in make
    }
    records = [
        example(
            {name: some(name.split()[1], 2) for name in context if draw.random() < 0.7},
            {name: [some(name.split()[1]) for _ in range(draw.randrange(4))] for name in lists},
        )
        for _ in range(draw.choice([0, 1, 9]))
    ]

    def convert(parts):
        arrow = [pa.table(exparse.to_arrow(part, utf8=bool(seed % 2))) for part in parts]
        for table in arrow:
            table.validate(full=True)
        listed = [{name: exparse.to_list(value) for name, value in part.items()} for part in parts]
        return (
            arrow,
            listed,
            plain([exparse.to_dense(part) for part in parts]),
            plain([exparse.to_numpy(part) for part in parts]),
        )

    first, second = (client.parse_sequence_example(records, context, lists)[:2] for _ in range(2))
    expected = convert(first)
    for name in ("kernels", "columns", "convert", "text"):
        monkeypatch.setattr(f"exparse.results.{name}.kernels", numpy_kernels)
    monkeypatch.setattr("exparse.results.arrow.extension.is_installed", lambda: False)
    assert convert(second) == expected


def test_old_vocabularies_are_forgotten(server):
    program = f"""if True:
        import resource, exparse
        client = exparse.Client({server.target!r})
        for version in range(30):
            words = [f"{{version}}-{{i}}" for i in range(100_000)]
            client.parse_example([b""], {{"w": exparse.VarLenFeature("string", vocabulary=words)}})
            print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
    """
    mib = list(map(int, sh(sys.executable, "-c", program).split()))
    assert mib[-1] - mib[9] < 50


def test_a_config_is_not_serialized_again_after_its_message_was_read():
    words = [f"word{i}" for i in range(20_000)]
    config = exparse.Config({"w": VarLenFeature("string", vocabulary=words)})
    assert len(config.message.features) == 1
    frozen, serialized = config.freeze(), []
    sys.setprofile(lambda _frame, _event, function: serialized.append(repr(function)))
    try:
        assert config.freeze() is frozen
    finally:
        sys.setprofile(None)
    assert not any("SerializeToString" in function for function in serialized)
    config.message.features[0].vocabulary.append("new")
    assert config.freeze() is not frozen


@pytest.mark.parametrize(
    ("hold", "change"),
    [
        (lambda message: message, lambda held: held.features.add(name="more")),
        (lambda message: message.features, lambda held: held.add(name="more")),
        (lambda message: message.feature_lists, lambda held: held.add(name="more")),
        (lambda message: message.features[0], lambda held: setattr(held, "name", "other")),
        (lambda message: message.features[0].vocabulary, lambda held: held.append("new")),
        (lambda message: message.features[0].fixed, lambda held: held.SetInParent()),
    ],
)
def test_a_change_through_a_held_part_of_a_large_message_is_seen(hold, change):
    words = [f"word{i}" for i in range(20_000)]
    config = exparse.Config({"w": VarLenFeature("string", vocabulary=words)})
    held = hold(config.message)
    frozen = config.freeze()
    change(held)
    assert config.freeze() is not frozen


@pytest.mark.skipif(not extension.is_installed(), reason="needs the whole package")
def test_both_kernels_agree_on_which_index_pairs_have_no_gaps():
    rng = np.random.default_rng(0)
    verdicts = set()
    for _ in range(2000):
        lengths = rng.integers(0, 4, rng.integers(1, 5))
        pairs = [(row, at) for row, length in enumerate(lengths) for at in range(length)]
        indices = np.array(pairs, np.int64).reshape(-1, 2)
        for _ in range(rng.integers(0, 3) if pairs else 0):
            indices.flat[rng.integers(indices.size)] += rng.choice([-1, 1, 1 << 32, -(1 << 32)])
        native = extension.native.row_splits(indices, [len(lengths)], None)
        expected = numpy_kernels.row_splits(indices, [len(lengths)], None)
        assert np.array_equal(native, expected), indices
        verdicts.add(native is None)
    assert verdicts == {True, False}

"""A spec parses with the arguments that it shows, in whichever form they are given."""

import copy
import pickle
import sys
from collections import namedtuple

import numpy as np
import pytest

import exparse
from exparse import FixedLenFeature, RaggedFeature, SparseFeature, VarLenFeature
from harness import ID, example, sh


def parsed(client, spec, **values):
    return client.parse_single_example(example(values), {"x": spec})["x"]


@pytest.mark.parametrize("code", [">f2", ">f4", ">f8", ">i2", ">u4", ">i8", ">u1", "<i2", "f4"])
@pytest.mark.parametrize("form", [str, np.dtype])
def test_raw_values_in_either_byte_order_come_back_native(client, code, form):
    stored, default = np.array([1.5, 100]).astype(code), np.array([3, 4], code)
    fixed = FixedLenFeature([2], form(code), default, decode="raw")
    found = [
        parsed(client, fixed, x=[stored.tobytes()]),
        parsed(client, VarLenFeature(form(code), decode="RAW"), x=[stored.tobytes()]).values,
        parsed(client, fixed),
    ]
    assert [array.tolist() for array in found] == [stored.tolist(), stored.tolist(), [3, 4]]
    assert {array.dtype for array in found} == {stored.dtype.newbyteorder("=")}


def test_byte_order_means_nothing_to_a_list_of_numbers(client):
    for dtype, decode, values in [(">f4", None, [1.5]), (">i8", None, [2]), (">i4", "int64", [3])]:
        assert parsed(client, FixedLenFeature([], dtype, decode=decode), x=values) == values[0]
    ids = {client.register_config({"x": VarLenFeature(d)}) for d in (np.dtype(">f4"), "float32")}
    assert len(ids) == 1


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (FixedLenFeature([2], "int64", np.array([0.0, -2.7])), [0, -2]),
        (FixedLenFeature([], "int64", np.uint64(2**64 - 1)), -1),
        (FixedLenFeature([2], "uint8", np.ones(2), decode="raw"), [1, 1]),
        (FixedLenFeature({}, 9, 4), 4),
        (FixedLenFeature(iter([1]), 7, "a"), [b"a"]),
    ],
)
def test_unusual_arguments(client, spec, expected):
    assert parsed(client, spec).tolist() == expected


TheirFixed = namedtuple("FixedLenFeature", "shape dtype default_value")


@pytest.mark.parametrize("kind", [FixedLenFeature, TheirFixed])
@pytest.mark.parametrize(
    ("default", "inner"),
    [
        (np.zeros(2), lambda d: d),
        (np.zeros(2, object), lambda d: d),
        ([0, 0], lambda d: d),
        ([[0.0, 0.0]], lambda d: d[0]),
        ((np.zeros(2),), lambda d: d[0]),
    ],
)
def test_default_changed_in_place(client, kind, default, inner):
    spec = kind([2], "float32", copy.deepcopy(default))
    for value in (0.0, -0.0, 7.0):
        inner(spec.default_value)[0] = value
        assert parsed(client, spec).tobytes() == np.float32([value, 0]).tobytes()


@pytest.mark.parametrize(
    "clone", [lambda s: s, copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
@pytest.mark.parametrize(
    ("make", "field", "before", "after"),
    [
        (lambda v: FixedLenFeature(v, "int64"), "shape", [1], [2]),
        (lambda v: FixedLenFeature(v, "int64"), "shape", np.array([1]), [2]),
        (lambda v: SparseFeature(v, "v", "int64", 3), "index_key", ["i"], ["j"]),
        (lambda v: SparseFeature("i", "v", "int64", v), "size", [3], [4]),
        (lambda v: VarLenFeature("int64", names=v), "names", list("abc"), list("abd")),
        (lambda v: VarLenFeature("int64", value_range=v), "value_range", [0, 1], [0, 2]),
        (
            lambda v: RaggedFeature("int64", partitions=v),
            "partitions",
            [RaggedFeature.RowLengths("n")],
            [RaggedFeature.RowSplits("n")],
        ),
    ],
)
def test_other_argument_changed_in_place(client, clone, make, field, before, after):
    spec = make(copy.copy(before))
    first = client.register_config({"x": spec})
    spec = clone(spec)
    getattr(spec, field)[:] = after
    assert first != client.register_config({"x": spec})
    assert client.register_config({"x": spec}) == client.register_config({"x": make(after)})


def test_unchanged_spec_is_converted_once():
    spec = FixedLenFeature([2], "float32", np.zeros(2), value_range=[0, 1])
    assert spec.serialized is spec.serialized


def test_config_message_changed_after_use(client):
    first, record = client.register_config(ID), example(id=[1], other=[2])
    for config in (exparse.Config(ID), client.get_config(first)):
        feature = config.message.features[0]
        assert client.register_config(config) == first
        feature.key = "other"
        assert client.parse_single_example(record, config)["id"] == 2
        assert config.id != first
        assert client.parse_single_example(record, first)["id"] == 1


def test_specs_convert_after_a_garbage_collection():
    program = """
import gc, exparse
gc.collect()
print(exparse.Config({"x": exparse.FixedLenFeature([], "int64", 17)}).message)
"""
    assert "ints: 17" in sh(sys.executable, "-c", program)


EVERY_OPTION = """
features { name: "scalar" dtype: "int64" fixed { default { ints: -1 } } range { min: 0 } drift { exclude: true } }
features { name: "one" key: "k" dtype: "string" fixed { shape: 1 default { bytes: "\\377" } } hash_buckets: 9 salt: 3 mask: "" }
features { name: "ids" dtype: "int64" var_len { names { values: "v" } } vocabulary: ["4", "-2"] oov_buckets: 1 oov_first: true mask: "0" }
features { name: "raw" dtype: "float32" decode: "raw" big_endian: true fixed_length: 8 fixed { shape: 2 } empty_as_missing: true }
features { name: "recent" dtype: "float32" padded { allow_missing: true pad { floats: 0.1 } } length: 3 keep: "last" boundaries: [1, 2] }
features { name: "sparse" dtype: "float32" sparse { index_keys: "i" size: -1 already_sorted: true } }
features { name: "ragged" dtype: "string" ragged { partitions { row_lengths: "n" } partitions { uniform_row_length: 2 } row_splits_dtype: "int64" } }
features { name: "cross" hash_buckets: 7 var_len {} drift { threshold: 0.3 } cross { inputs { key: "a" dtype: "int64" } inputs { name: "own" key: "b" dtype: "int64" } } }
feature_lists { name: "steps" dtype: "int64" padded { shape: 2 pad_steps: true } }
feature_lists { name: "plain" dtype: "int64" }
"""  # noqa: E501


def test_a_config_gives_back_specs_that_mean_the_same(tmp_path):
    if not exparse.extension.is_installed():
        pytest.skip("loading a config needs the extension")

    def canonical(config):
        config.save(tmp_path / "again.json")
        return exparse.Config.load(tmp_path / "again.json").message

    (tmp_path / "config").write_text(EVERY_OPTION)
    config = exparse.Config.load(tmp_path / "config")
    fields = {field.name for spec in config.message.features for field, _ in spec.ListFields()}
    every_field = set(config.message.features[0].DESCRIPTOR.fields_by_name)
    assert every_field - fields == {"binary_vocabulary", "vocabulary_file"}
    assert (
        canonical(exparse.Config(config.specs(), config.specs("feature_lists"))) == config.message
    )
    names = vars(exparse) | vars(exparse.RaggedFeature)
    assert canonical(eval(repr(config), names)) == config.message


def test_a_config_prints_as_it_is_typed():
    config = exparse.Config(
        {
            "age": exparse.FixedLenFeature([], "int64", 0),
            "tag": exparse.VarLenFeature("string", vocabulary=map(str, range(1000))),
        }
    )
    assert repr(config).splitlines() == [
        "Config(",
        "    features={",
        "        'age': FixedLenFeature([], 'int64', default_value=0),",
        "        'tag': VarLenFeature('string', vocabulary=('0', '1', '2', '3', '4', '5', ...)),",
        "    },",
        ")",
    ]

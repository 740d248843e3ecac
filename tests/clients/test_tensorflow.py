"""The client and a live TensorFlow in one process, given the same ``tf.io`` spec objects."""

import itertools
import math
import random
import warnings

import numpy as np
import pytest

import exparse
from harness import SERVICE, Request, Response, example, plain

pytestmark = pytest.mark.tensorflow


class Generator:
    """Each spec comes with a function that fills one record or step."""

    def __init__(self, tf, seed):
        self.tf, self.rng, self.keys = tf, random.Random(seed), (f"k{i}" for i in itertools.count())

    def values(self, dtype, count):
        rng = self.rng
        kind, draw = {
            "int64": (int, lambda: rng.getrandbits(rng.choice([3, 20, 63])) * rng.choice([1, -1])),
            "float32": (float, lambda: rng.choice([rng.uniform(-9, 9), -0.0, math.inf])),
            "string": (bytes, lambda: rng.randbytes(rng.choice([0, 3, 200]))),
        }[dtype.name]
        return [draw() for _ in range(count)] or kind

    def ragged(self, name, dtype):
        rng, ragged = self.rng, self.tf.io.RaggedFeature
        kinds = rng.choices(
            [
                "RowLengths",
                "RowSplits",
                "RowStarts",
                "RowLimits",
                "ValueRowIds",
                "UniformRowLength",
            ],
            k=rng.randint(0, 2),
        )
        partitions = [
            getattr(ragged, kind)(2 if kind[0] == "U" else next(self.keys)) for kind in kinds
        ]

        def fill():
            unit, count = {}, rng.randint(1, 3)
            for kind, partition in zip(kinds, partitions, strict=True):
                lengths = [2 if kind[0] == "U" else rng.randint(1, 2) for _ in range(count)]
                splits = [0, *itertools.accumulate(lengths)]
                rowids = np.repeat(range(count), lengths).tolist()
                numbers = {
                    "RowLengths": lengths,
                    "RowSplits": splits,
                    "RowStarts": splits[:-1],
                    "RowLimits": splits[1:],
                    "ValueRowIds": rowids,
                }
                unit |= {partition.key: numbers[kind]} if kind in numbers else {}
                count = splits[-1]
            return unit | {name: self.values(dtype, count)}

        return ragged(dtype, None, partitions, rng.choice([self.tf.int32, self.tf.int64])), fill

    def spec(self, name, layout):
        rng, io = self.rng, self.tf.io
        dtype = rng.choice([self.tf.int64, self.tf.float32, self.tf.string])
        shape = [rng.randint(1, 3) for _ in range(rng.randint(0, 2))]
        size = math.prod(shape)

        def sometimes(count):
            return {name: self.values(dtype, count)} if rng.random() < 0.7 else {}

        if layout == "required":
            return io.FixedLenFeature(self.tf.TensorShape(shape), dtype), lambda: {
                name: self.values(dtype, size)
            }
        if layout == "default":
            default = rng.choice([list, lambda v: self.tf.constant(v, dtype, shape)])(
                self.values(dtype, size)
            )
            return io.FixedLenFeature(shape, dtype, default), lambda: sometimes(size)
        if layout == "padded":
            return io.FixedLenSequenceFeature(
                shape, dtype, True, self.values(dtype, 1)[0]
            ), lambda: sometimes(size * rng.randint(0, 3))
        if layout == "steps":
            return io.FixedLenSequenceFeature(shape, dtype, True), lambda: {
                name: self.values(dtype, size)
            }
        if layout == "var_len":
            return io.VarLenFeature(dtype), lambda: {name: self.values(dtype, rng.randint(0, 4))}
        if layout == "sparse":
            rows, columns = next(self.keys), next(self.keys)
            return io.SparseFeature([rows, columns], name, dtype, [2, 9]), lambda: {
                rows: rng.choices([0, 1], k=3),
                columns: rng.sample(range(9), 3),
                name: self.values(dtype, 3),
            }
        return self.ragged(name, dtype)

    def section(self, layouts):
        made = {
            name: self.spec(name, self.rng.choice(layouts))
            for name in itertools.islice(self.keys, self.rng.randint(1, 5))
        }
        return {name: spec for name, (spec, _) in made.items()}, [fill for _, fill in made.values()]

    def record(self, fills, list_fills=()):
        lists = {}
        for fill in list_fills:
            for _ in range(self.rng.randint(1, 4)):
                for key, step in fill().items():
                    lists.setdefault(key, []).append(step)
        return example({key: values for fill in fills for key, values in fill().items()}, lists)


@pytest.mark.parametrize("seed", range(200))
def test_examples(tf, client, seed):
    generator = Generator(tf, seed)
    specs, fills = generator.section(
        ["required", "default", "padded", "var_len", "sparse", "ragged"]
    )
    records = [generator.record(fills) for _ in range(seed % 9 + 1)]
    assert plain(client.parse_example(tf.constant(records), specs)) == plain(
        tf.io.parse_example(records, specs)
    )
    assert plain(client.parse_single_example(records[0], specs)) == plain(
        tf.io.parse_single_example(records[0], specs)
    )


@pytest.mark.parametrize("seed", range(200))
def test_sequence_examples(tf, client, seed):
    generator = Generator(tf, seed)
    context, fills = generator.section(["required", "default", "var_len", "ragged"])
    lists, list_fills = generator.section(["steps", "var_len", "ragged"])
    records = [generator.record(fills, list_fills) for _ in range(seed % 9 + 1)]
    for method, serialized in [
        ("parse_sequence_example", records),
        ("parse_sequence_example", records[0]),
        ("parse_single_sequence_example", records[0]),
    ]:
        assert plain(getattr(client, method)(serialized, context, lists)) == plain(
            getattr(tf.io, method)(serialized, context, lists)
        )


@pytest.mark.parametrize("encoding", ["ENCODING_TENSOR_PROTO", "ENCODING_VALUES"])
def test_dense_output_loads_as_a_tensor_proto(tf, server, encoding):
    from tensorflow.core.framework.tensor_pb2 import TensorProto

    specs = {
        "f": tf.io.FixedLenFeature([1, 2], tf.float32),
        "i": tf.io.FixedLenFeature([], tf.int64),
        "none": tf.io.FixedLenSequenceFeature([], tf.int64, True),
        "s": tf.io.FixedLenFeature([2], tf.string),
    }
    records = [example(f=[1.5, 2.5], i=[-3], s=[b"a\0", b""])] * 2
    request = Request(config=exparse.Config(specs).message, records=records, encoding=encoding)
    with server.channel() as channel:
        response = Response.FromString(
            channel.unary_unary(SERVICE + "Parse")(request.SerializeToString())
        )
    loaded = {
        o.name: tf.make_ndarray(TensorProto.FromString(o.tensor.SerializeToString()))
        for o in response.outputs
    }
    assert plain(loaded) == plain(tf.io.parse_example(records, specs))


def test_reads_tensorflows_files(tf, tmp_path):
    for compression in ("", "GZIP", "ZLIB"):
        with tf.io.TFRecordWriter(str(tmp_path / "data"), compression) as writer:
            writer.write(b"record")
        assert list(exparse.read_tfrecord(tmp_path / "data")) == [b"record"]


def test_unusual_specs_and_inputs(tf, client):
    class Scalar(tf.io.FixedLenFeature):
        pass

    features = {
        "subclass": Scalar([], tf.int64, np.bool_(1)),
        b"id": tf.io.FixedLenFeature([], tf.int64),
        "tensors": tf.io.FixedLenFeature([2], tf.int64, [tf.constant(n, tf.int64) for n in (1, 2)]),
        "arrays": tf.io.FixedLenFeature([2], tf.int64, [np.array(1), np.array(2)]),
        "strings": tf.io.FixedLenFeature([2], tf.string, [tf.constant(b"a\0"), tf.constant(b"")]),
        "huge": tf.io.FixedLenFeature([], tf.float32, 2**63),
    }
    records = [tf.constant(example(id=[n])) for n in range(3)]
    for name, spec in features.items():
        expected = tf.io.parse_example(records, {name: spec})
        assert plain(client.parse_example(records, {name: spec})) == plain(expected)


def assert_parses_alike(tf, client, kind, *arguments):
    """With TensorFlow's spec class, and with ours."""
    theirs, records = getattr(tf.io, kind)(*arguments), [b""]
    expected = plain(tf.io.parse_example(records, {"x": theirs}))
    for spec in (theirs, getattr(exparse, kind)(*arguments)):
        assert plain(client.parse_example(records, {"x": spec})) == expected, spec


@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_numpy_defaults_are_cast_as_tensorflow_casts_them(tf, client, dtype):
    arrays = [
        np.zeros(2),
        np.array([1.7, -2.7], ">f4"),
        np.array([np.inf, 1e30]),
        np.array([2**64 - 1, 1], np.uint64),
        np.array([2**53 + 2**29 + 1, 2**60 + 2**36 + 1]),  # Rounding these twice would show.
        np.array([1, 2], np.longdouble),
        np.array([1, 2], tf.bfloat16.as_numpy_dtype),
        np.array([1.5, 2], object),
        np.array([1 + 1j, 2]),
        np.array([1, 2], "m8[s]"),
        np.array(["1", "2"]),
        memoryview(b"ab"),
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # NumPy warns of what these casts lose.
        for array in arrays:
            assert_parses_alike(tf, client, "FixedLenFeature", [2], dtype, array)
    for scalar in (np.uint64(2**64 - 1), np.float64(1.5), np.float16(3), np.zeros((1, 1))):
        assert_parses_alike(tf, client, "FixedLenFeature", [], dtype, scalar)
        spec = {"x": tf.io.FixedLenSequenceFeature([], tf.as_dtype(dtype), True, scalar)}
        records = [example(x=[1 if dtype == "int64" else 1.0]), b""]
        assert plain(client.parse_example(records, spec)) == plain(
            tf.io.parse_example(records, spec)
        )


def test_every_form_of_shape(tf, client):
    for shape in ({}, set(), "", tf.TensorShape([]).as_proto()):
        assert_parses_alike(tf, client, "FixedLenFeature", shape, tf.int64, 1)
    for shape in ({2}, {2: 0}.keys(), b"\2", tf.constant([2]), tf.TensorShape([1, 2]).as_proto()):
        assert_parses_alike(tf, client, "FixedLenFeature", shape, tf.int64, [1, 2])
    for shape in (tf.TensorShape(None), tf.TensorShape([None])):
        with pytest.raises(exparse.InvalidSpecError, match="unknown"):
            client.parse_example([], {"x": tf.io.FixedLenFeature(shape.as_proto(), tf.int64)})


def test_every_form_of_dtype(tf, client):
    for dtype in (1, 7, 9, np.int32(9), 109, "float32_ref", tf.as_dtype(109)):
        assert_parses_alike(tf, client, "VarLenFeature", dtype)
        assert_parses_alike(tf, client, "SparseFeature", "i", "v", dtype, 3)


def test_variable_as_a_default_is_followed(tf, client):
    default = tf.Variable([1, 2], dtype=tf.int64)
    specs = {m.__name__: m.FixedLenFeature([2], tf.int64, default) for m in (tf.io, exparse)}
    for values in ([1, 2], [3, 4]):
        default.assign(values)
        out = client.parse_single_example(b"", specs)
        assert exparse.to_list(out) == dict.fromkeys(specs, values)

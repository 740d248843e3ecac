"""The options that stand for ops after TensorFlow's parse, against those ops on random inputs."""

import random

import numpy as np
import pytest

import exparse
from exparse import FixedLenFeature, FixedLenSequenceFeature, VarLenFeature
from harness import example, plain, ranking_list

pytestmark = pytest.mark.tensorflow
# Those that tf.io.decode_raw takes with a fixed length.
NUMBERS = ["float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16"]


@pytest.fixture(params=["in process", "on a server"])
def parser(request):
    return exparse if request.param == "in process" else request.getfixturevalue("client")


def test_hash_of_every_length(tf):
    rng = random.Random(0)
    strings = [rng.randbytes(size) for size in [*range(400), 1 << 20] for _ in range(5)]
    for buckets in (1, 1000, 2**32, 2**63 - 1):
        ours = exparse.parse_single_example(
            example(s=strings), {"s": VarLenFeature("string", hash_buckets=buckets)}
        )
        assert plain(ours["s"].values) == plain(tf.strings.to_hash_bucket_fast(strings, buckets))


def mappings(tf, rng, words):
    """Pairs of our keywords and TensorFlow's function."""
    import keras

    buckets, others = rng.choice([2, 1000, 2**40]), rng.choice([1, 2, 50])
    pairs = tf.lookup.KeyValueTensorInitializer(words, tf.range(len(words), dtype=tf.int64))
    return [
        (
            {"hash_buckets": buckets},
            lambda strings: tf.strings.to_hash_bucket_fast(strings, buckets),
        ),
        ({"hash_buckets": buckets}, keras.layers.Hashing(buckets)),
        ({"vocabulary": words}, tf.lookup.StaticHashTable(pairs, -1).lookup),
        (
            {"vocabulary": words, "oov_buckets": others},
            tf.lookup.StaticVocabularyTable(pairs, others).lookup,
        ),
        (
            {"vocabulary": words, "oov_buckets": others, "oov_first": True},
            keras.layers.StringLookup(vocabulary=words, num_oov_indices=others),
        ),
    ]


def mapped(tf, lookup, parsed):
    def one(value):
        if isinstance(value, tf.SparseTensor):
            return value.with_values(lookup(value.values))
        if isinstance(value, tf.RaggedTensor):
            return value.with_flat_values(lookup(value.flat_values))
        return lookup(value)

    return {name: one(value) for name, value in parsed.items()}


@pytest.mark.parametrize("seed", range(12))
def test_ids_in_every_layout_and_kind(tf, parser, seed):
    rng = random.Random(seed)
    pool = list({"".join(rng.choices("abé", k=rng.choice([1, 4, 8, 16, 40]))) for _ in range(60)})
    words = pool[::2]

    def some(count):
        return [word.encode() for word in rng.choices([*pool, ""], k=count)] or bytes

    outer = {
        "fixed": ("FixedLenFeature", [2], tf.string, [words[0], "never seen"]),
        "padded": ("FixedLenSequenceFeature", [], tf.string, True, rng.choice([None, words[1]])),
        "var_len": ("VarLenFeature", tf.string),
        "ragged": ("RaggedFeature", tf.string),
        "sparse": ("SparseFeature", "at", "sparse", tf.string, 9),
    }
    inner = {
        "steps": ("FixedLenSequenceFeature", [2], tf.string, True),
        "sparse_steps": ("VarLenFeature", tf.string),
        "ragged_steps": ("RaggedFeature", tf.string),
    }
    units = [
        {name: some(rng.randint(0, 40)) for name in ("padded", "var_len", "ragged")}
        | {"sparse": some(3), "at": rng.sample(range(9), 3)}
        | ({"fixed": some(2)} if rng.random() < 0.6 else {})
        for _ in range(30)
    ]
    lists = [{name: [some(2) for _ in range(rng.randint(1, 4))] for name in inner} for _ in units]
    records = [example(unit, steps) for unit, steps in zip(units, lists, strict=True)]
    examples = [example(unit) for unit in units]

    def specs(io, table, **keywords):
        return {name: getattr(io, kind)(*rest, **keywords) for name, (kind, *rest) in table.items()}

    theirs = tf.io.parse_example(examples, specs(tf.io, outer))
    their_lists = tf.io.parse_sequence_example(records, None, specs(tf.io, inner))[1]
    for keywords, lookup in mappings(tf, rng, words):
        ours, expected = specs(exparse, outer, **keywords), mapped(tf, lookup, theirs)
        assert plain(parser.parse_example(examples, ours)) == plain(expected)
        context, steps, _ = parser.parse_sequence_example(
            records, ours, specs(exparse, inner, **keywords)
        )
        assert plain([context, steps]) == plain([expected, mapped(tf, lookup, their_lists)])
        # A shorter list is padded with items that take the default.
        ranked = [ranking_list({}, units), ranking_list({}, [])]
        items = parser.parse_example_list(ranked, None, {"fixed": ours["fixed"]})[1]["fixed"]
        assert plain(items[0]) == plain(expected["fixed"])
        assert items[1].tolist() == [lookup(tf.constant(outer["fixed"][3])).numpy().tolist()] * 30


def random_tensor(tf, rng, dtype, shape):
    count = int(np.prod(shape))
    if dtype == "string":
        return tf.constant(
            [rng.randbytes(rng.randint(0, 9)) for _ in range(count)], tf.string, shape
        )
    return tf.constant(
        np.frombuffer(rng.randbytes(count * np.dtype(dtype).itemsize), dtype).reshape(shape)
    )


@pytest.mark.parametrize("dtype", [*NUMBERS, "float16", "uint32", "uint64", "string"])
def test_serialized_tensors(tf, parser, dtype):
    rng = random.Random(dtype)

    def check(spec, serialized):
        expected = tf.stack([tf.io.parse_tensor(bytes_, dtype) for bytes_ in serialized])
        records = [example(t=[bytes_]) for bytes_ in serialized]
        assert plain(parser.parse_example(records, {"t": spec})["t"]) == plain(expected)

    for shape in ([], [1], [0], [5], [2, 3], [3, 1, 200], [2, 0]):
        tensors = [random_tensor(tf, rng, dtype, shape) for _ in range(4)]
        serialized = [tf.io.serialize_tensor(tensor).numpy() for tensor in tensors]
        check(FixedLenFeature(shape, dtype, decode="tensor"), serialized)
        if shape and 0 not in shape[1:]:
            check(FixedLenSequenceFeature(shape[1:], dtype, True, decode="tensor"), serialized)
    # This writes one element in a typed field.
    scalar = b"text" if dtype == "string" else np.array(-100).astype(dtype)
    check(
        FixedLenFeature([], dtype, decode="tensor"),
        [tf.make_tensor_proto(scalar).SerializeToString()],
    )


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("order", "<>")
def test_raw_with_a_fixed_length(tf, parser, dtype, order):
    rng, width = random.Random(dtype), np.dtype(dtype).itemsize
    strings = [rng.randbytes(rng.randint(0, 9 * width)) for _ in range(50)]
    spec = FixedLenFeature(
        [5], np.dtype(dtype).newbyteorder(order), decode="raw", fixed_length=5 * width
    )
    ours = parser.parse_example([example(r=[string]) for string in strings], {"r": spec})["r"]
    assert plain(ours) == plain(tf.io.decode_raw(strings, dtype, order == "<", 5 * width))


@pytest.mark.parametrize("seed", range(10))
def test_padded_steps(tf, parser, seed):
    rng = random.Random(seed)
    steps = [
        [rng.sample(range(99), rng.randint(0, 5)) or int for _ in range(rng.randint(0, 4))]
        for _ in range(9)
    ]
    records = [example({}, {"s": lists}) for lists in steps]
    ragged = tf.io.parse_sequence_example(records, None, {"s": tf.io.RaggedFeature(tf.int64)})[1][
        "s"
    ]
    spec = FixedLenSequenceFeature([], "int64", True, -1, pad_steps=True)
    _, lists, lengths = parser.parse_sequence_example(records, None, {"s": spec})
    assert plain(lists["s"]) == plain(ragged.to_tensor(-1))
    assert lengths["s"].tolist() == list(map(len, steps))

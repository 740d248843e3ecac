"""Every step that makes an ID, against TensorFlow and Keras on random inputs."""

import math
import random

import numpy as np
import pytest

import exparse
from exparse import (
    CrossFeature,
    FixedLenFeature,
    FixedLenSequenceFeature,
    VarLenFeature,
)
from harness import example, plain, ranking_list

pytestmark = pytest.mark.tensorflow
EXTREMES = [0, 1, -1, 2**63 - 1, -(2**63), 2**31, -(2**31) - 1, 2**24 + 1, 2**53 + 1]


def test_hash_of_every_length(tf):
    rng = random.Random(0)
    strings = [rng.randbytes(size) for size in [*range(400), 1 << 20] for _ in range(5)]
    for buckets in (1, 1000, 2**32, 2**63 - 1):
        ours = exparse.parse_single_example(
            example(s=strings), {"s": VarLenFeature("string", hash_buckets=buckets)}
        )
        assert plain(ours["s"].values) == plain(tf.strings.to_hash_bucket_fast(strings, buckets))
        salted = VarLenFeature("string", hash_buckets=buckets, salt=[-5, 2**63 - 1])
        ours = exparse.parse_single_example(example(s=strings), {"s": salted})
        theirs = tf.strings.to_hash_bucket_strong(strings, buckets, [-5, 2**63 - 1])
        assert plain(ours["s"].values) == plain(theirs)


def pool_of(rng, dtype):
    if dtype == "string":
        words = {"".join(rng.choices("abé", k=rng.choice([1, 4, 8, 16, 40]))) for _ in range(60)}
        return [*sorted(words), ""]
    if dtype == "int64":
        numbers = {rng.getrandbits(bits) - 2 ** (bits - 1) for bits in [5, 25, 64] * 20}
        return [*sorted(numbers - set(EXTREMES)), *EXTREMES[:0:-1], 0]
    numbers = [float(np.float32(rng.gauss(0, 9))) for _ in range(40)]
    return [*numbers, 0.1, math.nan, math.inf, -math.inf, -1e-40, 1e-40, -0.0, 0.0]


def bucketings(tf, pool, dtype):
    """Every other value is a boundary, so there are ties."""
    import keras

    boundaries = sorted(float(value) for value in [*pool[::2], pool[0], 0] if math.isfinite(value))

    def by_op(values):
        return tf.cast(tf.raw_ops.Bucketize(input=values, boundaries=boundaries), tf.int64)

    def by_layer(values):
        return tf.cast(keras.layers.Discretization(boundaries)(values), tf.int64)

    def by_search(values):
        flat = tf.searchsorted(boundaries, tf.reshape(values, [-1]), "right", tf.int64)
        return tf.reshape(flat, tf.shape(values))

    ways = [by_op, by_layer, by_search] if dtype == "float32" else [by_op]
    return [({"boundaries": boundaries}, way) for way in ways]


def mappings(tf, rng, pool, dtype):
    """Pairs of our keywords and TensorFlow's function. The pool's last value is the mask."""
    import keras

    if dtype == "float32":
        return bucketings(tf, pool, dtype)
    words, mask = [word for word in pool[:-1:2] if word != -1], pool[-1]
    buckets, others = rng.choice([1, 2, 1000, 2**40]), rng.choice([1, 2, 50])
    salt = rng.choice([0, 133, [rng.getrandbits(63), rng.getrandbits(63)]])
    keys, ids = tf.constant(words, dtype), tf.range(len(words), dtype=tf.int64)
    pairs = tf.lookup.KeyValueTensorInitializer(keys, ids)
    lookup = keras.layers.StringLookup if dtype == "string" else keras.layers.IntegerLookup
    like_keras = {"oov_buckets": others, "oov_first": True}
    masked = lookup(vocabulary=words, num_oov_indices=others, mask_token=mask)
    hashing = keras.layers.Hashing
    return [
        ({"hash_buckets": buckets}, hashing(buckets)),
        ({"hash_buckets": buckets, "mask": mask}, hashing(buckets, mask)),
        ({"hash_buckets": buckets, "mask": mask, "salt": salt}, hashing(buckets, mask, salt)),
        ({"hash_buckets": buckets, "salt": salt}, hashing(buckets, salt=salt)),
        ({"vocabulary": words}, tf.lookup.StaticHashTable(pairs, -1).lookup),
        (
            {"vocabulary": words, "oov_buckets": others},
            tf.lookup.StaticVocabularyTable(pairs, others).lookup,
        ),
        ({"vocabulary": words} | like_keras, lookup(vocabulary=words, num_oov_indices=others)),
        ({"vocabulary": words, "mask": mask} | like_keras, masked),
        ({"vocabulary": masked.get_vocabulary(), "mask": mask} | like_keras, masked),
        *(bucketings(tf, pool, dtype) if dtype == "int64" else []),
    ]


def drawing(rng, pool, dtype):
    """A function that draws so many values, as `example` takes them."""
    values = [value.encode() for value in pool] if dtype == "string" else pool
    return lambda count: rng.choices(values, k=count) or type(values[0])


def mapped(tf, lookup, parsed):
    def one(value):
        if isinstance(value, tf.SparseTensor):
            return value.with_values(lookup(value.values))
        if isinstance(value, tf.RaggedTensor):
            return value.with_flat_values(lookup(value.flat_values))
        return lookup(value)

    return {name: one(value) for name, value in parsed.items()}


@pytest.mark.parametrize("dtype", ["string", "int64", "float32"])
@pytest.mark.parametrize("seed", range(6))
def test_ids_in_every_layout_and_kind(tf, parser, dtype, seed):
    rng = random.Random(seed)
    pool = pool_of(rng, dtype)
    some = drawing(rng, pool, dtype)
    outer = {
        "fixed": ("FixedLenFeature", [2], dtype, pool[:2]),
        "padded": ("FixedLenSequenceFeature", [], dtype, True, rng.choice([None, pool[2]])),
        "var_len": ("VarLenFeature", dtype),
        "ragged": ("RaggedFeature", dtype),
        "sparse": ("SparseFeature", "at", "sparse", dtype, 9),
    }
    inner = {
        "steps": ("FixedLenSequenceFeature", [2], dtype, True),
        "sparse_steps": ("VarLenFeature", dtype),
        "ragged_steps": ("RaggedFeature", dtype),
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
    for keywords, lookup in mappings(tf, rng, pool, dtype):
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
        assert items[1].tolist() == [lookup(tf.constant(pool[:2], dtype)).numpy().tolist()] * 30


@pytest.mark.parametrize("seed", range(20))
def test_crosses_in_every_kind(tf, parser, seed):
    import keras

    rng = random.Random(seed)
    buckets, only_scalars = rng.choice([1, 1000, 2**62]), seed % 4 == 0
    ours, theirs, steps, draws = [], {}, {}, {}
    for key in "abcd"[: rng.randint(2, 4)]:
        dtype = rng.choice(["string", "int64", "float32"])
        pool = pool_of(rng, dtype)
        raw = [({}, lambda values: values)] * (0 if dtype == "float32" else 9)
        keywords, steps[key] = rng.choice(raw + mappings(tf, rng, pool, dtype))
        size = 1 if only_scalars else rng.choice([1, 2, None, None])
        fixed = (
            "FixedLenFeature",
            [] if only_scalars else [size],
            dtype,
            pool[0] if only_scalars else pool[: size or 0],
        )
        kind, *rest = fixed if size else (rng.choice(["VarLenFeature", "RaggedFeature"]), dtype)
        ours.append(getattr(exparse, kind)(*rest, key=key, **keywords))
        theirs[key] = getattr(tf.io, kind)(*rest)
        draws[key] = drawing(rng, pool, dtype), size
    units = [
        {
            k: draw(size or rng.randint(0, 4))
            for k, (draw, size) in draws.items()
            if rng.random() < 0.8
        }
        for _ in range(40)
    ]
    records = list(map(example, units))
    parsed = tf.io.parse_example(records, theirs)
    inputs = [mapped(tf, steps[key], {key: parsed[key]})[key] for key in theirs]
    if only_scalars:
        expected = keras.layers.HashedCrossing(buckets)(inputs)
    else:
        expected = tf.ragged.cross_hashed(inputs, buckets)
    features = {"x": CrossFeature(ours, hash_buckets=buckets)}
    found = parser.parse_example(records, features)["x"]
    rows = expected.numpy().tolist() if only_scalars else expected.to_list()
    if only_scalars or hasattr(found, "flat_values"):  # Inputs of shape [1] give a dense array.
        assert plain(found) == plain(expected)
    assert exparse.to_list(found) == rows
    items = parser.parse_example_list([ranking_list({}, units)], None, features)[1]["x"]
    assert exparse.to_list(items) == [rows]


@pytest.mark.parametrize("seed", range(6))
def test_crosses_of_feature_lists(tf, parser, seed):
    rng = random.Random(seed)
    draws = {dtype: drawing(rng, pool_of(rng, dtype), dtype) for dtype in ("string", "int64")}
    records = [
        example(
            {}, {key: [draw(1) for _ in range(rng.randint(0, 4))] for key, draw in draws.items()}
        )
        for _ in range(30)
    ]
    padded = {key: tf.io.FixedLenSequenceFeature([], key, True) for key in draws}
    columns = tf.io.parse_sequence_example(records, None, padded)[1]
    flat = [tf.reshape(tf.pad(columns[key], [[0, 0], [0, 4]])[:, :3], [-1, 1]) for key in draws]
    expected = tf.reshape(tf.ragged.cross_hashed(flat, 1000).values, [-1, 3])
    inputs = [FixedLenSequenceFeature([], key, True, key=key) for key in draws]
    features = {"x": CrossFeature(inputs, hash_buckets=1000, length=3)}
    assert plain(parser.parse_sequence_example(records, None, features)[1]["x"]) == plain(expected)


@pytest.mark.parametrize("keep", ["first", "last"])
@pytest.mark.parametrize("seed", range(6))
def test_lengths(tf, parser, keep, seed):
    import keras

    rng = random.Random(seed)
    length, dtype = rng.choice([1, 3, 20]), rng.choice(["string", "int64"])
    pool = pool_of(rng, dtype)
    some, hashing = drawing(rng, pool, dtype), keras.layers.Hashing(99, pool[-1])
    lists = [[some(1) for _ in range(rng.randint(0, 8))] for _ in range(30)]
    examples = [example(x=[step[0] for step in steps]) if steps else b"" for steps in lists]
    ragged = tf.io.parse_example(examples, {"x": tf.io.RaggedFeature(dtype)})["x"]
    kept = ragged[:, :length] if keep == "first" else ragged[:, -length:]
    dense = kept.to_tensor(shape=[None, length])
    for keywords, expected in [
        ({}, dense),
        ({"hash_buckets": 99, "mask": pool[-1]}, hashing(dense)),
    ]:
        keywords |= {"length": length, "keep": keep}
        padded = {"x": FixedLenSequenceFeature([], dtype, True, **keywords)}
        assert plain(parser.parse_example(examples, padded)["x"]) == plain(expected)
        records = [example({}, {"x": steps}) for steps in lists]
        _, found, lengths = parser.parse_sequence_example(records, None, padded)
        assert plain(found["x"]) == plain(expected)
        assert lengths["x"].tolist() == kept.row_lengths().numpy().tolist()
        records = [ranking_list({}, [{"x": step} for step in steps]) for steps in lists]
        items = parser.parse_example_list(
            records, None, {"x": FixedLenFeature([], dtype, **keywords)}
        )
        assert plain(items[1]["x"]) == plain(expected)

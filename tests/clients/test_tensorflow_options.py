"""The options that stand for ops after TensorFlow's parse, against those ops on random inputs."""

import random

import numpy as np
import pytest

from exparse import FixedLenFeature, FixedLenSequenceFeature
from harness import example, plain

pytestmark = pytest.mark.tensorflow
# Those that tf.io.decode_raw takes with a fixed length.
NUMBERS = ["float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16"]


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


@pytest.mark.parametrize("dtype", [*NUMBERS, "float16", "uint32", "uint64", "string", "bool"])
def test_constants_as_make_tensor_proto_writes_them(tf, parser, dtype):
    first, last = (b"a", b"bc") if dtype == "string" else np.array([0, 3]).astype(dtype).tolist()
    protos = [
        tf.make_tensor_proto(given, dtype, [2, 3])
        for given in (last, [first, last], [first, last] * 3)
    ]
    serialized = [proto.SerializeToString() for proto in protos]
    serialized.append(tf.io.serialize_tensor(tf.make_ndarray(protos[1])).numpy())
    ours = parser.parse_example(
        [example(t=[one]) for one in serialized],
        {"t": FixedLenFeature([2, 3], dtype, decode="tensor")},
    )
    assert plain(ours["t"]) == plain(
        tf.stack([tf.io.parse_tensor(one, dtype) for one in serialized])
    )

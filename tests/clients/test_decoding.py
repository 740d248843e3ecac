"""The dtypes and the encodings that TFDS needs, in process and through a server."""

import zlib

import numpy as np
import pytest

import exparse
from exparse import FixedLenFeature, RaggedFeature, VarLenFeature
from harness import example, field

pytestmark = pytest.mark.both_transports


def parsed(parser, spec, *records):
    return parser.parse_example(list(records), {"x": spec})["x"]


def refusal(parser, spec, record):
    with pytest.raises(exparse.InvalidRecordError) as caught:
        parsed(parser, spec, record)
    return str(caught.value)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "uint32", "bool"])
def test_int64_lists_are_narrowed_or_refused(parser, dtype):
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    spec = FixedLenFeature([2], dtype, [high, low], decode="int64")
    tensor = parsed(parser, spec, example(x=[low, high]), b"")
    assert (tensor.dtype, tensor.tolist()) == (dtype, [[low, high], [high, low]])
    for outside in (low - 1, high + 1):
        assert f"values that fit {dtype}" in refusal(parser, spec, example(x=[0, outside]))


def test_uint64_takes_the_bits_and_floats_are_converted(parser):
    assert parsed(
        parser, FixedLenFeature([], "uint64", decode="int64"), example(x=[-1])
    ).tolist() == [2**64 - 1]
    for dtype in ("float16", "float64"):
        tensor = parsed(parser, FixedLenFeature([], dtype, decode="float32"), example(x=[0.1]))
        assert (tensor.dtype, tensor[0]) == (dtype, np.float32(0.1).astype(dtype))


def test_bools_convert_to_every_form(parser):
    result = parser.parse_example(
        [example(x=[b"\0\7" * 5]), b""], {"x": VarLenFeature(bool, decode="raw")}
    )
    assert result["x"].values.view(np.uint8).tolist() == [0, 1] * 5
    assert (
        exparse.to_arrow(result)["x"].to_pylist()
        == exparse.to_list(result)["x"]
        == [[False, True] * 5, []]
    )
    assert exparse.to_dense(result, True)["x"][1].all()


def test_zlib(parser):
    numbers = np.arange(200_000, dtype="<f8")
    spec = VarLenFeature("float64", decode="zlib")
    whole = zlib.compress(numbers.tobytes())
    assert (
        parsed(parser, spec, example(x=[whole, zlib.compress(b""), whole])).values
        == np.tile(numbers, 2)
    ).all()
    for damaged in (b"", b"plain", whole[:-1], whole[:-1] + b"x"):
        assert "cannot be inflated" in refusal(parser, spec, example(x=[damaged]))
    assert "a multiple of 8 bytes" in refusal(parser, spec, example(x=[zlib.compress(b"odd")]))
    assert "at most 2" in refusal(
        parser, FixedLenFeature([2], "float64", decode="zlib"), example(x=[whole])
    )


def test_a_constant_tensor_repeats_its_last_value(parser):
    def proto(dtype, values):
        return example(x=[bytes([8, dtype]) + field(2, field(2, b"\x08\x03")) + values])

    bools = FixedLenFeature([3], "bool", decode="tensor")
    assert parsed(parser, bools, proto(10, field(11, b"\0\1")), proto(10, b"")).tolist() == [
        [False, True, True],
        [False] * 3,
    ]
    strings = FixedLenFeature([3], "string", decode="tensor")
    assert parsed(parser, strings, proto(7, field(8, b"ab")), proto(7, b"")).tolist() == [
        [b"ab"] * 3,
        [b""] * 3,
    ]
    assert "no such tensor" in refusal(parser, bools, proto(10, field(11, b"\0\1\0\1")))


SHAPED = RaggedFeature("int64", tensor_shape=[None, None, 2], shape_key="s")


def test_a_tensors_shape(parser):
    records = [example(x=[1, 2, 3, 4], s=[2, 1, 2]), b"", example(x=int, s=[2, 0, 2])]
    assert exparse.to_list(parsed(parser, SHAPED, *records)) == [[[[1, 2]], [[3, 4]]], [], [[], []]]
    halves = RaggedFeature("int64", tensor_shape=[2, None])
    assert exparse.to_list(parsed(parser, halves, example(x=[1, 2, 3, 4]))) == [[[1, 2], [3, 4]]]
    assert "whole tensors" in refusal(parser, halves, example(x=[1]))


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ([2, 2], "one whole shape"),
        ([1, 1, 2] * 2, "one whole shape"),
        ([1, 2, 1], "agree with"),
        ([-1, -1, 2], "agree with"),
        ([2, 2, 2], "hold the count"),
        ([2**32 + 1, 2**32, 2], "hold the count"),
        (int, "hold the count"),
    ],
)
def test_a_shape_that_does_not_fit_its_values(parser, shape, cause):
    assert cause in refusal(parser, SHAPED, example(x=[1, 2], s=shape))


def test_a_shape_cannot_ask_for_endless_empty_rows(parser):
    assert "no more rows" in refusal(parser, SHAPED, example(x=int, s=[2**40, 0, 2]))

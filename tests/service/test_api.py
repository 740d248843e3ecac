"""The wire API, as a generated client sees it."""

import grpc
import numpy as np
import pytest

import exparse
from exparse.protos.messages import message_class
from harness import ID, SERVICE, Request, Response, example, parse_stream, run

CONFIG = exparse.Config(ID | {"s": exparse.FixedLenFeature([2], "string", ["", "x"])}).message
RECORDS = [example(id=[7], s=[b"ab", b"c"]), example(id=[-1])]


@pytest.fixture
def parse(server):
    with server.channel() as channel:
        call = channel.unary_unary(
            SERVICE + "Parse", Request.SerializeToString, Response.FromString
        )
        yield lambda **fields: call(Request(**fields))


def test_default_encoding_has_bytes_and_offsets(parse):
    ids, strings = (output.tensor for output in parse(config=CONFIG, records=RECORDS).outputs)
    assert np.frombuffer(ids.tensor_content, "<i8").tolist() == [7, -1]
    assert [dim.size for dim in strings.tensor_shape.dim] == [2, 2]
    assert strings.tensor_content == b"abcx"
    assert np.frombuffer(strings.string_offsets, "<i4").tolist() == [0, 2, 3, 3, 4]


def test_tensor_proto_encoding_has_string_val(parse):
    strings = (
        parse(config=CONFIG, records=RECORDS, encoding="ENCODING_TENSOR_PROTO").outputs[1].tensor
    )
    assert (strings.string_val, strings.tensor_content) == ([b"ab", b"c", b"", b"x"], b"")


def test_shared_buffer_is_plain_protobuf_too(parse):
    response = parse(config=CONFIG, records=RECORDS, encoding="ENCODING_SHARED_BUFFER")
    region = response.outputs[1].region
    assert response.buffer[region.offset :][: region.size] == b"abcx"


def test_failed_call_carries_structured_details(parse):
    with pytest.raises(grpc.RpcError) as failure:
        parse(config=CONFIG, records=[RECORDS[0], b""], record_names=[b"a", b"b"])
    assert failure.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    details = dict(failure.value.trailing_metadata())["grpc-status-details-bin"]
    error = message_class("Error").FromString(
        message_class("StatusDetails").FromString(details).details[0].value
    )
    assert (error.record_index, error.record_name, error.feature) == (1, "b", "id")


def test_stream_goes_on_after_bad_batches(server):
    requests = [
        Request(config=CONFIG, records=[b"\0"]),
        Request(config_id="unknown"),
        Request(),
        Request(config=CONFIG, records=RECORDS),
    ]
    with server.channel() as channel:
        responses = list(parse_stream(channel)(iter(requests)))
    assert [response.error.code for response in responses] == [3, 5, 3, 0]
    assert len(responses[3].outputs) == 2


@pytest.mark.parametrize(
    ("method", "data", "code"),
    [
        ("Parse", b"\x1a\x05ab", "INVALID_ARGUMENT"),
        ("RegisterConfig", b"\xff", "INVALID_ARGUMENT"),
        ("Other", b"", "UNIMPLEMENTED"),
    ],
)
def test_damaged_request_is_refused(server, method, data, code):
    with server.channel() as channel, pytest.raises(grpc.RpcError) as failure:
        channel.unary_unary(SERVICE + method)(data)
    assert failure.value.code().name == code


def test_health_over_both_kinds_of_socket(server):
    assert run("health", server.target).returncode == run("health", server.tcp).returncode == 0
    absent = run("health", server.target + ".absent")
    assert absent.returncode == 1
    assert "No such file" in absent.stderr


def test_threads_do_not_change_a_large_batch(serve):
    records = [example(id=[i], t=[b"x" * 200] * (i % 7 + 1)) for i in range(5000)]
    features = ID | {"t": exparse.VarLenFeature("string")}
    for threads in (1, 8):
        client = serve("--threads", threads).client()
        out = client.parse_example(records, features)
        assert out["id"].tolist() == list(range(5000))
        assert out["t"].indices.tolist() == [[i, j] for i in range(5000) for j in range(i % 7 + 1)]
        with pytest.raises(exparse.InvalidRecordError) as failure:
            client.parse_example([*records[:2500], b"", *records[2500:], b"\0"], features)
        assert failure.value.index == 2500

"""Clients that have only the stubs that protoc generates."""

import json
import shutil
import sys

import grpc
import numpy as np
import pytest

import exparse
from exparse.remote.response import read_with_numpy
from harness import ROOT, SERVICE, Request, Response, example, plain, sh
from proxy import proxy

PRINTED = """\
age[0] = 31
age[1] = 58
tags[0, 0] = news
tags[0, 1] = sport
tags[1, 0] = music
record 1, feature age: REASON_MISSING
"""
FIELDS = {"float32": "float", "float64": "double", "float16": "half"}
FIELDS |= {name: name for name in ("int64", "uint32", "uint64")}


@pytest.mark.integration
@pytest.mark.parametrize("language", ["go", "java"])
def test_example(server, language):
    sources = []

    def be_troublesome(request, call):
        sources.append(request.WhichOneof("source"))
        if len(sources) <= 2:
            call.abort(
                [grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED][len(sources) - 1],
                "later",
            )
        if request.config_id:
            request.config_id = "forgotten"

    with proxy(server, be_troublesome) as target:
        assert sh(ROOT / "examples" / language / "run", target) == PRINTED
    assert sources == ["config", "config", "config", "config_id", "config"]


def test_retry_policy_does_not_repeat_a_request_past_a_limit(serve):
    server = serve("--max-records", 1)
    backoff = {"initialBackoff": "0.01s", "maxBackoff": "0.01s", "backoffMultiplier": 1}
    policy = backoff | {"maxAttempts": 3, "retryableStatusCodes": ["RESOURCE_EXHAUSTED"]}
    methods = [{"name": [{"service": "exparse.v1.ParserService"}], "retryPolicy": policy}]
    with (
        server.channel(("grpc.service_config", json.dumps({"methodConfig": methods}))) as channel,
        pytest.raises(grpc.RpcError),
    ):
        channel.unary_unary(SERVICE + "Parse")(
            Request(config_id="any", records=[b"", b""]).SerializeToString()
        )
    assert server.metric("exparse_batches_total") == 1


INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_travel_at_the_narrowest_width(server, client, dtype):
    def holds(name, edges):
        return np.iinfo(name).min <= min(edges) and max(edges) <= np.iinfo(name).max

    edges = [
        sign * 2**bits + step
        for bits in (7, 8, 15, 16, 31, 32, 63)
        for sign in (1, -1)
        for step in (-1, 0)
    ]
    pairs = [pair for edge in edges for pair in ([0, edge], [-1, edge]) if holds(dtype, pair)]
    arrays = {
        f"{i:02}": np.array([first] * 1023 + [last] + [0] * i, dtype)
        for i, (first, last) in enumerate(pairs)
    }
    features = {
        name: exparse.FixedLenFeature([len(array)], dtype, decode="raw")
        for name, array in arrays.items()
    }
    records = [example({name: [array.tobytes()] for name, array in arrays.items()})]
    body = Request(
        config=exparse.Config(features).message,
        records=records,
        encoding="ENCODING_SHARED_BUFFER",
        narrow_integers=True,
    )
    with server.channel() as channel:
        data = channel.unary_unary(SERVICE + "Parse")(body.SerializeToString())
    response = Response.FromString(data)
    for output, pair in zip(response.outputs, pairs, strict=True):
        narrowest = np.dtype(next(name for name in INTEGERS if holds(name, pair)))
        assert output.region.size == narrowest.itemsize * len(arrays[output.name])
    assert len(response.buffer) < sum(output.region.size + 8 for output in response.outputs) + 64
    wanted = plain([array[None] for array in arrays.values()])
    assert plain(list(client.parse_example(records, features).values())) == wanted
    assert plain(read_with_numpy(data)[0]) == wanted


@pytest.mark.parametrize("dtype", [*FIELDS, "int8", "int16", "int32", "uint8", "uint16"])
def test_typed_values(server, dtype):
    limits = np.finfo(dtype) if "float" in dtype else np.iinfo(dtype)
    values = np.array([limits.min, 0, 1, limits.max] * 600, dtype)
    config = exparse.Config({"x": exparse.VarLenFeature(dtype, decode="raw")}).message
    body = Request(
        config=config, records=[example(x=[values.tobytes()])], encoding="ENCODING_VALUES"
    )
    with server.channel() as channel:
        response = Response.FromString(
            channel.unary_unary(SERVICE + "Parse")(body.SerializeToString())
        )
    tensor = response.outputs[0].tensor
    expected = values.view(np.uint16) if dtype == "float16" else values
    assert list(getattr(tensor, FIELDS.get(dtype, "int") + "_val")) == expected.tolist()
    assert not tensor.tensor_content
    assert list(response.outputs[2].tensor.int64_val) == [1, len(values)]


@pytest.mark.integration
def test_grpcurl_reads_numbers(server):
    config = {
        "features": [{"name": "x", "dtype": "float32", "fixed": {"default": {"floats": [1.5]}}}]
    }
    body = json.dumps({"config": config, "records": [""], "encoding": "ENCODING_VALUES"})
    printed = sh("grpcurl", "-plaintext", "-d", body, server.tcp, "exparse.v1.ParserService/Parse")
    assert json.loads(printed)["outputs"][0]["tensor"]["floatVal"] == [1.5]


STUBS = """
import sys
import exparse
assert exparse.VarLenFeature("int64").serialized
sys.path.append(sys.argv[1])
import grpc
from exparse.v1 import service_pb2, service_pb2_grpc
stub = service_pb2_grpc.ParserServiceStub(grpc.insecure_channel(sys.argv[2]))
config = {"features": [{"name": "x", "dtype": "int64", "fixed": {"default": {"ints": [7]}}}]}
request = service_pb2.ParseRequest(config=config, records=[b""], encoding="ENCODING_VALUES")
print(stub.Parse(request).outputs[0].tensor.int64_val[0])
"""


def test_generated_python_stubs_import_beside_the_package(server, tmp_path):
    protos = sorted((ROOT / "protos/exparse/v1").glob("*.proto"))
    plugin = f"--plugin=protoc-gen-grpc={shutil.which('grpc_python_plugin')}"
    sh(
        "protoc",
        "-I",
        ROOT / "protos",
        plugin,
        f"--python_out={tmp_path}",
        f"--grpc_out={tmp_path}",
        *protos,
    )
    assert sh(sys.executable, "-c", STUBS, tmp_path, server.tcp) == "7\n"

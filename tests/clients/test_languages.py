"""Clients that have only the stubs that protoc generates."""

import json
import shutil
import sys

import numpy as np
import pytest

import exparse
from harness import ROOT, SERVICE, Request, Response, example, sh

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
    assert sh(ROOT / "examples" / language / "run", server.tcp) == PRINTED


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

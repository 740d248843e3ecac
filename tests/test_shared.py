"""The conformance cases, and files that others wrote, checked against stock protobuf."""

import base64
import csv
import functools
import gzip
import json
import sys

import numpy as np
import pyarrow as pa
import pytest
from google.protobuf import empty_pb2
from google.protobuf.message import DecodeError

import exparse
from exparse.protos.messages import message_class
from harness import SHARED, plain, run, sh
from stock_tables import assert_shows

pytestmark = pytest.mark.shared
REAL = SHARED / "real"
KINDS = {
    "Example": "example",
    "SequenceExample": "sequence_example",
    "ExampleListWithContext": "example_list",
}


def sources():
    if not REAL.exists():
        return []
    return [
        (row["folder"], row["kind"])
        for row in csv.DictReader((REAL / "SOURCES.tsv").read_text().splitlines(), delimiter="\t")
    ]


def data_of(folder):
    return next(path for path in (REAL / folder).iterdir() if path.suffix != ".pbtxt")


def values(feature):
    listed = getattr(feature, kind).value if (kind := feature.WhichOneof("kind")) else []
    return [b"NaN" if value != value else value for value in listed]  # As it is printed.


def flat(printed):
    """A value from ``exparse parse`` as protobuf has it."""
    if isinstance(printed, list):
        return [value for part in printed for value in flat(part)]
    if isinstance(printed, dict):
        return [base64.b64decode(printed["base64"])]
    return [
        printed.encode()
        if isinstance(printed, str)
        else float(np.float32(printed))
        if isinstance(printed, float)
        else printed
    ]


def assert_same(printed, features):
    stock = {key: values(feature) for key, feature in features.feature.items() if values(feature)}
    assert {key: flat(value) for key, value in printed.items() if flat(value)} == stock


def assert_conforms(target, capsys, title):
    cases = SHARED.glob("conformance/*.jsonl.gz")
    report = sh(sys.executable, "-B", SHARED / "conformance/run.py", target, *cases)
    with capsys.disabled():
        print(f"\nconformance, {title}:", report.splitlines()[-1])
    assert report.endswith(" passed, 0 failed\n")


def test_conformance_in_process(capsys):
    assert_conforms("local", capsys, "in process")


def outcome(method, *arguments, **options):
    try:
        result = method(*arguments, **options)
    except exparse.InvalidRecordError as error:
        return error.index, error.feature, error.reason
    except exparse.InvalidSpecError as error:
        return str(error)
    return (
        plain(result),
        result.valid.tolist(),
        [(e.index, e.feature, e.reason) for e in result.errors],
        result.statistics.values.tolist(),
    )


def is_message(record):
    try:
        empty_pb2.Empty.FromString(record)
    except DecodeError:
        return False
    return True


@pytest.mark.both_transports
def test_context_equals_concatenation_on_the_conformance_cases(parser, monkeypatch):
    monkeypatch.syspath_prepend(SHARED / "conformance")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    import specs

    compared = 0
    for path in SHARED.glob("conformance/*.jsonl.gz"):
        for case in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
            records = [base64.b64decode(record) for record in case["records"]]
            # A record could complete a context that is cut short, so that is refused by itself.
            if not records or not is_message(context := records[0]):
                continue
            parts = ["features", "sequence_features"][: 1 + ("sequence" in case["op"])]
            features = [specs.build(exparse, case[part]) for part in parts]
            own = [*records[1:], b""]
            joined = [context + record for record in own]
            if "single" in case["op"]:
                own, joined = own[0], joined[0]
            for on_error in ("raise", "skip"):
                parse = functools.partial(
                    outcome, getattr(parser, case["op"]), on_error=on_error, statistics=True
                )
                assert parse(own, *features, context=context) == parse(joined, *features), case[
                    "name"
                ]
            compared += 1
    assert compared > 1500


@pytest.mark.both_transports
def test_conformance(serve, transport, capsys):
    server = serve()
    assert_conforms(server.target, capsys, transport)
    received = "exparse_received_batches_total"
    assert server.metric(received, transport=transport) == server.metric(received) > 1000


@pytest.mark.parametrize(("folder", "kind"), sources())
def test_inferred_config_gives_protobufs_values(tmp_path, folder, kind):
    (config := tmp_path / "config").write_text(run("infer", data_of(folder)).stdout)
    assert json.loads(config.read_text())["kind"] == KINDS[kind]
    lines = map(
        json.loads, run("parse", "--config", config, data_of(folder)).stdout.split("\n")[:-1]
    )
    for line, record in zip(lines, exparse.read_tfrecord(data_of(folder)), strict=True):
        message = message_class(kind).FromString(record)
        if kind == "Example":
            assert_same(line, message.features)
        elif kind == "SequenceExample":
            assert_same(line["context"], message.context)
            stock = {
                key: list(map(values, steps.feature))
                for key, steps in message.feature_lists.feature_list.items()
                if steps.feature
            }
            assert {
                key: list(map(flat, steps)) for key, steps in line["feature_lists"].items() if steps
            } == stock
        else:
            assert_same(line["context"], message.context.features)
            assert line["size"] == len(message.examples)
            for i, item in enumerate(message.examples):
                assert_same({key: items[i] for key, items in line["items"].items()}, item.features)


@pytest.mark.parametrize("folder", ["ranking-elwc-numeric", "ranking-elwc-tokens"])
def test_ranking_batch_gives_protobufs_values(client, folder):
    records = list(exparse.read_tfrecord(data_of(folder)))
    lists = list(map(message_class("ExampleListWithContext").FromString, records))
    dtypes = {"bytes_list": "string", "float_list": "float32", "int64_list": "int64"}

    def specs(examples):
        return {
            k: exparse.RaggedFeature(dtypes[f.WhichOneof("kind")])
            for e in examples
            for k, f in e.features.feature.items()
        }

    context, items, sizes = exparse.to_list(
        client.parse_example_list(
            records, specs(m.context for m in lists), specs(e for m in lists for e in m.examples)
        )
    )
    assert items
    assert sizes == [len(m.examples) for m in lists]
    assert context == {
        key: [values(m.context.features.feature[key]) for m in lists] for key in context
    }
    assert items == {
        key: [[values(e.features.feature[key]) for e in m.examples] for m in lists] for key in items
    }


def test_raw_integers(client):
    records = list(exparse.read_tfrecord(data_of("ibc-kitchen")))
    stock = [
        values(message_class("Example").FromString(r).features.feature["step_type"])[0]
        for r in records
    ]
    out = client.parse_example(
        records, {"step_type": exparse.FixedLenFeature([], "int32", decode="raw")}
    )
    assert out["step_type"].tolist() == [
        int.from_bytes(raw, "little", signed=True) for raw in stock
    ]


@pytest.mark.parametrize(
    "folder", ["tfx-taxi", "tfx-taxi-transformed", "tfx-penguin", "tfx-sequence"]
)
def test_schema_parses_its_own_file(folder):
    done = run("parse", "--config", REAL / folder / "schema.pbtxt", data_of(folder))
    assert (done.returncode, done.stdout.count("\n")) == (
        0,
        len(list(exparse.read_tfrecord(data_of(folder)))),
    )


def test_schema_on_other_data_names_every_differing_feature():
    done = run("check", REAL / "tfx-taxi/schema.pbtxt", data_of("tfx-taxi-float"))
    named = {row[0] for row in map(str.split, done.stdout.splitlines()) if row[1:2] == ["dtype"]}
    assert (done.returncode, named) == (
        1,
        {"dropoff_census_tract", "dropoff_community_area", "trip_seconds"},
    )


@pytest.mark.parametrize(("folder", "kind"), [row for row in sources() if row[1] in KINDS])
def test_real_files_as_tables(folder, kind):
    table = pa.table(exparse.read_arrow(data_of(folder)))
    assert_shows(table, list(exparse.read_tfrecord(data_of(folder))), KINDS[kind])

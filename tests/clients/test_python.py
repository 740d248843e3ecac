import asyncio
import multiprocessing
import pickle
import signal
import threading
from collections import namedtuple
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import exparse
from exparse import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    VarLenFeature,
)
from harness import ID, LOAD, ROOT, eventually, example, process, ranking_list, sh

pytestmark = pytest.mark.both_transports
RECORDS = [example(id=[1], tags=[b"a", b"b\0"], n=[1, 1]), example(id=[2])]
FEATURES = ID | {
    "tags": VarLenFeature("string"),
    "nested": RaggedFeature(bytes, "tags", [RaggedFeature.RowLengths("n")]),
    "pair": FixedLenFeature([1, 2], np.float32, [[0.5, 2]]),
}
AS_LISTS = {
    "id": [1, 2],
    "tags": [[b"a", b"b\0"], []],
    "nested": [[[b"a"], [b"b\0"]], []],
    "pair": [[[0.5, 2]]] * 2,
}


def test_results_are_aligned_views_of_the_response(client):
    out = client.parse_example(RECORDS, FEATURES)
    assert exparse.to_list(out) == AS_LISTS
    # Integers may have travelled narrow, and are then widened into memory of their own.
    assert not out["pair"].flags.owndata
    assert out["id"].flags.aligned and out["pair"].flags.aligned
    assert out["tags"].indices.tolist() == [[0, 0], [0, 1]]
    assert out["nested"].row_splits.dtype == np.int32
    assert out.valid.tolist() == [True, True]


def test_conversions(client):
    out = client.parse_example(RECORDS, FEATURES)
    assert pa.table(exparse.to_arrow(out)).to_pydict() == AS_LISTS
    assert exparse.to_dense(out["tags"], b"-").tolist() == [[b"a", b"b\0"], [b"-", b"-"]]
    assert exparse.to_dense(out)["nested"].tolist() == [[[b"a"], [b"b\0"]], [[b""], [b""]]]
    restored = pickle.loads(pickle.dumps(out))
    assert (exparse.to_list(restored), restored.config_id) == (AS_LISTS, out.config_id)
    assert (out["tags"].values == [b"a", b"b"]).tolist() == [True, False]


def test_sparse_tensor_with_gaps_is_never_shown_as_lists(client):
    out = client.parse_example([example(i=[2], v=[5])], {"x": SparseFeature("i", "v", "int64", 4)})
    assert exparse.to_dense(out["x"]).tolist() == [[0, 0, 5, 0]]
    with pytest.raises(ValueError, match="to_dense"):
        exparse.to_list(out)


def test_to_dense_never_drops_one_of_two_values_at_an_index(client):
    features = {"x": SparseFeature("i", "v", "int64", 3, already_sorted=True)}
    unsorted, repeated = example(i=[2, 0], v=[5, 6]), example(i=[2, 0, 2], v=[5, 6, 7])
    assert exparse.to_dense(client.parse_example([unsorted], features))["x"].tolist() == [[6, 0, 5]]
    with pytest.raises(ValueError, match="several values"):
        exparse.to_dense(client.parse_example([repeated], features))


@pytest.mark.torch
def test_to_torch(client):
    out = exparse.to_torch(
        client.parse_example(
            RECORDS, ID | {"n": VarLenFeature("int64"), "r": RaggedFeature("int64", "n")}
        )
    )
    assert out["id"].add_(1).tolist() == [2, 3]
    assert out["n"].to_dense().tolist() == [[1, 1], [0, 0]]
    assert [part.tolist() for part in out["r"]] == [[1, 1], [0, 2, 2]]


def test_single_and_sequence_methods_return_what_tf_io_does(client):
    record = example({"id": [1]}, {"steps": [[1.0], [2.0]], "words": [[b"a"], bytes]})
    lists = {"steps": FixedLenSequenceFeature([], "float32"), "words": VarLenFeature("string")}
    assert client.parse_single_example(record, ID)["id"].shape == ()
    steps = {"steps": [1.0, 2.0], "words": [[b"a"], []]}
    assert exparse.to_list(client.parse_single_sequence_example(record, ID, lists)) == (
        {"id": 1},
        steps,
    )
    batched = {name: [rows] for name, rows in steps.items()}
    assert exparse.to_list(
        client.parse_sequence_example(np.array([record], object), None, lists)
    ) == ({}, batched, {"steps": [2]})


def test_ranking_lists(client):
    records = [
        ranking_list({"id": [1]}, [{"r": [3]}, {"r": [4]}]),
        b"\0",
        ranking_list({"id": [2]}, [{"r": [5]}]),
    ]
    out = client.parse_example_list(
        records, ID, {"r": FixedLenFeature([], "int64", -1)}, on_error="skip"
    )
    assert exparse.to_list(out) == (
        {"id": [1, 0, 2]},
        {"r": [[3, 4], [-1, -1], [5, -1]]},
        [2, 0, 1],
    )
    assert out.valid.tolist() == [True, False, True]


def test_one_truncated_record_among_a_thousand(client):
    records = [example(id=[i], tags=[b"%d" % i]) for i in range(1000)]
    records[617] = records[617][:-1]
    out = client.parse_example(records, ID | {"tags": VarLenFeature("string")}, on_error="skip")
    kept = [i for i in range(1000) if i != 617]
    assert np.flatnonzero(out.valid).tolist() == out["id"][out.valid].tolist() == kept
    assert out["tags"].indices[:, 0].tolist() == [int(tag) for tag in out["tags"].values] == kept
    assert [(error.index, error.reason) for error in out.errors] == [(617, "malformed")]


def test_options_beyond_tf_io(client):
    features = {
        "score": FixedLenFeature([], "float32", key="id", decode="int64"),
        "raw": FixedLenFeature([], np.int32, decode="raw"),
        "none": FixedLenFeature([], "int64", 9, empty_as_missing=True),
        "n": VarLenFeature("int32", decode="int64", names=("where", "what", "size")),
    }
    tensors = client.parse_example(
        [example(id=[3], raw=[b"\xfe\xff\xff\xff"], none=int, n=[7])], features
    ).tensors
    assert exparse.to_list(tensors) == {
        "score": [3.0],
        "raw": [-2],
        "none": [9],
        "where": [[0, 0]],
        "what": [7],
        "size": [1, 1],
    }
    assert tensors["what"].dtype == np.int32


def test_specs_like_tensorflows_and_a_pickled_config(client):
    lengths = namedtuple("RowLengths", "key")  # As there, these classes cannot be pickled.
    ragged = namedtuple("RaggedFeature", "dtype value_key partitions row_splits_dtype validate")
    config = exparse.Config({"nested": ragged("string", "tags", [lengths("n")], "int32", False)})
    out = client.parse_example(RECORDS, pickle.loads(pickle.dumps(config)))
    assert exparse.to_list(out["nested"]) == AS_LISTS["nested"]


def test_record_error(client):
    with pytest.raises(exparse.InvalidRecordError) as failure:
        client.parse_example([RECORDS[0], example(ID=[1])], ID, ["first", "second"])
    error = pickle.loads(pickle.dumps(failure.value))
    assert (error.index, error.record_name, error.feature, error.reason) == (
        1,
        "second",
        "id",
        "missing",
    )
    assert "letter case" in error.hint


@pytest.mark.parametrize(
    "spec",
    [
        FixedLenFeature([None], "int64"),
        FixedLenFeature(None, "int64"),
        FixedLenFeature([2**70], "int64"),
        FixedLenFeature([], np.float64),
        FixedLenFeature([], "int64", 0.5),
        FixedLenFeature([2], "string", [b"a", 1]),
        RaggedFeature("int64", partitions=["n"]),
        FixedLenFeature([], "uint8", np.float32(0.5), decode="raw"),
        SparseFeature("i", "v", "int64", 3, key="w"),
        RaggedFeature("int64", "v", key="w"),
        VarLenFeature(8),
        "int64",
        b"",
    ],
    ids=repr,
)
def test_bad_spec_names_its_feature(client, spec):
    with pytest.raises(exparse.InvalidSpecError) as failure:
        client.parse_example([], {"x": spec})
    assert failure.value.feature == "x"


def test_bad_arguments(client):
    with pytest.raises(TypeError, match="not str"):
        client.parse_example(["text"], ID)
    with pytest.raises(TypeError, match="one record"):
        client.parse_single_example(RECORDS, ID)
    with pytest.raises(TypeError, match="on_eror"):
        client.parse_example(RECORDS, ID, on_eror="skip")
    with pytest.raises(ValueError, match="on_error"):
        client.parse_example(RECORDS, ID, on_error="ignore")


def test_changed_dict_is_not_served_from_the_cache(client):
    features = {}
    for default in (0.0, -0.0):
        features["x"] = FixedLenFeature([], "float32", default)
        assert client.parse_example([b""], features)["x"].tobytes() == np.float32(default).tobytes()


@pytest.mark.parametrize("name", ["config.json", "config.pbtxt"])
def test_saved_config_is_the_same_config(client, serve, tmp_path, name):
    exparse.Config(FEATURES | {"名": FixedLenFeature([], "string", b"\xff")}).save(tmp_path / name)
    [listed] = serve("--config-dir", tmp_path).client().list_configs()
    assert listed.id == client.register_config(
        FEATURES | {"名": FixedLenFeature([], "string", b"\xff")}
    )


def test_client_waits_for_a_server_that_starts_late(serve):
    server = serve()
    server.stop()
    with pytest.raises(exparse.UnavailableError, match="No such file"):
        server.client(timeout=0.5).parse_example(RECORDS, ID)
    starter = threading.Timer(0.5, server.start)
    starter.start()
    assert server.client().parse_example(RECORDS, ID)["id"].tolist() == [1, 2]
    starter.join()


@pytest.mark.parametrize("count", [2, 4])
def test_calls_go_round_the_replicas_and_each_learns_the_config(serve, count):
    replicas = [serve() for _ in range(count)]
    client = exparse.Client("ipv4:" + ",".join(replica.tcp for replica in replicas))

    def counts_after(calls, config):
        for _ in range(calls):
            client.parse_example(RECORDS, config)
        return np.array([replica.metric("exparse_examples_total") or 0 for replica in replicas])

    eventually(lambda: counts_after(count, exparse.Config(ID)).all())  # All are connected.
    config = exparse.Config(FEATURES)
    before = counts_after(20, config)
    assert (counts_after(10 * count, config) - before).tolist() == [10 * len(RECORDS)] * count


@pytest.mark.integration
def test_both_clients_leave_a_frozen_replica(serve):
    frozen, healthy = serve(), serve()
    target = f"ipv4:{frozen.tcp},{healthy.tcp}"
    client, flags = exparse.Client(target), ["--unary", "--batch", 1, "--rate", 20, "--count", 100]
    eventually(
        lambda: client.parse_example(RECORDS, ID) and frozen.metric("exparse_examples_total")
    )
    before = frozen.metric("exparse_examples_total")
    with process(LOAD, "run", target, *flags, "--seconds", 100) as in_cpp:
        eventually(lambda: frozen.metric("exparse_examples_total") > before)
        frozen.process.send_signal(signal.SIGSTOP)
        try:
            assert [client.parse_example(RECORDS, ID)["id"][0] for _ in range(10)] == [1] * 10
            assert in_cpp.wait(60) == 0
        finally:
            frozen.process.send_signal(signal.SIGCONT)


def test_used_client_can_go_to_another_process(client):
    client.parse_example(RECORDS, ID)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        out = pool.submit(client.parse_example, RECORDS, FEATURES).result(60)
    assert exparse.to_list(out) == AS_LISTS


def test_records_are_bytes_and_never_another_buffer(client):
    wrapped = [np.array(RECORDS[0], object), np.frombuffer(RECORDS[1], np.uint8)]
    assert client.parse_example(wrapped, ID)["id"].tolist() == [1, 2]
    for wrong in (np.array(RECORDS, object), np.arange(3)):
        with pytest.raises(TypeError, match="serialized bytes"):
            client.parse_example([wrong], ID, on_error="skip")


def test_async_client(server):
    async def main():
        async with exparse.AsyncClient(server.target) as client:
            results = await asyncio.gather(
                *(client.parse_example(RECORDS, FEATURES) for _ in range(20))
            )
            assert [exparse.to_list(result) for result in results] == [AS_LISTS] * 20
            assert await client.register_config(FEATURES) == results[0].config_id
            with pytest.raises(exparse.InvalidRecordError):
                await client.parse_single_example(b"", ID)

    asyncio.run(main())


def test_descriptors_are_those_of_the_protos(tmp_path):
    sh("make", "descriptors", f"DESCRIPTORS={tmp_path / 'fresh'}", cwd=ROOT)
    assert (tmp_path / "fresh").read_bytes() == (
        ROOT / "clients/python/exparse/protos/descriptors.binpb"
    ).read_bytes()

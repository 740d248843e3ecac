"""The package's functions, which parse with no server."""

import gc
import multiprocessing
import pickle
import sys
import threading
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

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
from harness import ID, ROOT, example, plain, ranking_list, run, sh

RECORDS = [
    example(id=[1], tags=[b"a", b"b\0"], n=[1, 1], at=[3, 0]),
    example(id=[2]),
    example(id=[3], tags=[b""], n=[1], at=[1]),
]
FEATURES = ID | {
    "tags": VarLenFeature("string", names=("i", "v", "s")),
    b"nested": RaggedFeature(bytes, "tags", [RaggedFeature.RowLengths("n")]),
    "placed": SparseFeature("at", "n", "int64", 5),
    "pair": FixedLenFeature([1, 2], np.float32, [[0.5, 2]]),
    "word": FixedLenFeature([], "string", "none"),
    "nothing": FixedLenFeature([0], "int64", []),
}
STEPS = [
    example({"id": [1]}, {"x": [[1.0], [2.0]], "w": [[b"a"], bytes]}),
    example({"id": [2]}, {"x": []}),
]
LISTS = {"x": FixedLenSequenceFeature([], "float32"), "w": RaggedFeature("string")}
RANKED = [ranking_list({"id": [1]}, [{"id": [5]}, {"id": [6]}]), ranking_list({"id": [2]}, [])]
CALLS = [
    ("parse_example", RECORDS, FEATURES),
    ("parse_example", RECORDS[0], FEATURES),
    ("parse_example", [], FEATURES),
    ("parse_example", [RECORDS[0], b"\xff", b""], FEATURES, ["a", "b", b"c"]),
    ("parse_example", RECORDS, FEATURES, ["too few"]),
    ("parse_example", RECORDS, {"id": FixedLenFeature([], "complex64")}),
    ("parse_example", RECORDS, {}),
    ("parse_example", [RECORDS[0], "text"], ID),
    ("parse_example", STEPS[:1], exparse.Config(ID, LISTS)),
    ("parse_example", RECORDS, {"x": FixedLenFeature([1 << 20, 1 << 20], "int64")}),
    ("parse_single_example", RECORDS[0], FEATURES),
    ("parse_single_example", RECORDS, FEATURES),
    ("parse_sequence_example", STEPS, ID, LISTS),
    ("parse_single_sequence_example", STEPS[0], None, LISTS),
    ("parse_example_list", RANKED, ID, ID | {"r": RaggedFeature("int64", "id")}),
    ("parse_example_list", RANKED[0], ID, ID),
]


def outcome(parser, call, options):
    try:
        result = getattr(parser, call[0])(*call[1:], **options)
    except (exparse.Error, TypeError) as error:
        details = (
            {} if isinstance(error, exparse.LimitError) else vars(error) | {"text": str(error)}
        )
        return type(error), details
    parts = [part for part in result if isinstance(part, exparse.Features)] or [result]
    return (
        [list(part) for part in parts],
        [{n: (t.dtype, t.shape, t.tolist()) for n, t in part.tensors.items()} for part in parts],
        (type(result), len(result), result.config_id, result.kind, result.valid.tolist()),
        [(str(error), vars(error)) for error in result.errors],
        result.statistics and [counts.tolist() for counts in result.statistics],
    )


@pytest.mark.parametrize("options", [{}, {"on_error": "skip", "statistics": True}, {"other": 1}])
@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_results_and_errors_are_the_clients(client, call, options):
    assert outcome(exparse, call, options) == outcome(client, call, options)


def test_arrays_are_writable_views_that_outlive_later_calls():
    out = exparse.parse_example(RECORDS * 10_000, FEATURES)
    ids, words = out["id"], out["word"]
    assert not ids.flags.owndata
    assert ids.base is out["pair"].base
    assert ids.ctypes.data % 8 == 0
    del out
    gc.collect()
    for _ in range(3):
        exparse.parse_example(RECORDS[::-1] * 10_000, FEATURES)["pair"][:] = -1
    ids += 1
    assert ids.tolist() == [2, 3, 4] * 10_000
    assert words.tolist() == [b"none"] * 30_000
    assert exparse.parse_example(RECORDS[:1], FEATURES)["pair"].tolist() == [[[0.5, 2]]]


def test_a_dict_is_read_as_it_is_at_each_call():
    shape, default = [], [0.0]
    features = {"a": FixedLenFeature(shape, "float32", default)}

    def parsed():
        results = [repr(exparse.to_list(exparse.parse_example([b""], features))) for _ in range(3)]
        assert len(set(results)) == 1
        return results[0]

    assert parsed() == "{'a': [0.0]}"
    default[0] = -0.0
    assert parsed() == "{'a': [-0.0]}"
    shape.append(1)
    assert parsed() == "{'a': [[-0.0]]}"
    features["b"] = features.pop("a")
    assert parsed() == "{'b': [[-0.0]]}"
    features["b"] = FixedLenFeature([], "int64", array := np.array(4))
    assert parsed() == "{'b': [4]}"
    array += 1
    assert parsed() == "{'b': [5]}"
    features["c"] = VarLenFeature("int64")
    assert parsed() == "{'b': [5], 'c': [[]]}"


@pytest.mark.parametrize(
    "array",
    [
        pa.array(RECORDS),
        pa.array([b"junk", *RECORDS, None])[1:-1],
        pa.array(RECORDS, pa.large_binary()),
        pa.array(RECORDS, pa.binary_view()),
        pa.array(RECORDS).dictionary_encode(),
        pa.chunked_array([RECORDS[:1], [], RECORDS[1:]], pa.binary()),
    ],
    ids=lambda array: str(array.type),
)
def test_arrow_arrays_of_records(client, array):
    for parser in (exparse, client):
        out = parser.parse_example(array, ID)
        assert (out["id"].tolist(), len(out.valid)) == ([1, 2, 3], 3)
        assert parser.parse_single_example(array[1], ID)["id"] == 2


def test_arrow_records_become_no_python_objects():
    array = pa.array([example(id=[1], other=[bytes(500)])] * 10_000)
    tracemalloc.start()
    try:
        assert exparse.parse_example(array, ID)["id"].sum() == 10_000
        assert tracemalloc.get_traced_memory()[1] < array.nbytes / 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("values", [[b"", None], ["text"], [1], [[b""]]])
def test_other_arrow_arrays_are_refused(values):
    with pytest.raises(TypeError, match="serialized bytes"):
        exparse.parse_example(pa.array(values), ID)


def test_arrow_strings_as_text_reach_pandas_and_polars():
    import polars as pl

    features = ID | {"tags": VarLenFeature("string")}
    table = pa.table(exparse.to_arrow(exparse.parse_example(RECORDS, features), utf8=True))
    assert pl.from_arrow(table)["tags"].to_list() == [["a", "b\0"], [], [""]]
    assert table.to_pandas()["tags"][0].tolist() == ["a", "b\0"]
    with pytest.raises(exparse.ConversionError, match=r"\[1\] of 'tags' is not UTF-8"):
        exparse.to_arrow(
            exparse.parse_example([example(id=[1], tags=[b"a", b"\xff"])], features), utf8=True
        )


def test_other_threads_run_during_a_parse():
    records, order = [example(id=[1], n=list(range(2000)))] * 5000, []
    features = exparse.Config({"n": RaggedFeature("int64")})
    exparse.parse_example(records[:1], features)
    may_run, interval = threading.Event(), sys.getswitchinterval()
    other = threading.Thread(target=lambda: may_run.wait() and order.append("other"))
    other.start()
    sys.setswitchinterval(1000)  # Only a call that gives up the GIL lets it run.
    try:
        may_run.set()
        for _ in range(20):
            exparse.parse_example(records, features)
        order.append("parser")
    finally:
        sys.setswitchinterval(interval)
    other.join()
    assert order == ["other", "parser"]


def test_timeout():
    with pytest.raises(exparse.DeadlineExceededError):
        exparse.parse_example(RECORDS, ID, timeout=0)
    assert len(exparse.parse_example(RECORDS, ID, timeout=float("inf"))["id"]) == 3


def total(count):
    return int(exparse.parse_example([example(id=[count])] * count, ID)["id"].sum())


def test_threads_each_get_their_own_results():
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(total, range(0, 20_000, 200))) == [
            n * n for n in range(0, 20_000, 200)
        ]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_other_processes_while_this_one_parses(method):
    config, done = exparse.Config(FEATURES), threading.Event()
    want = exparse.parse_example(RECORDS, config)

    def keep_parsing():
        while not done.is_set():
            total(20_000)

    with ThreadPoolExecutor(1) as threads:
        threads.submit(keep_parsing)
        try:
            with ProcessPoolExecutor(4, multiprocessing.get_context(method)) as pool:
                results = list(pool.map(exparse.parse_example, [RECORDS] * 8, [config] * 8))
        finally:
            done.set()
    for got in [*results, pickle.loads(pickle.dumps(want))]:
        assert (got.config_id, got.tensors["v"].tolist()) == (config.id, [b"a", b"b\0", b""])


def test_never_imports_grpc_and_exits_with_daemon_threads_at_work():
    program = """
import io, sys, threading, time, exparse
features = {"age": exparse.FixedLenFeature([], "int64", -1)}
data = open("examples/sample.tfrecord", "rb").read() * 1000
def parse():
    while True:
        exparse.parse_example([b""] * 100, features)
def read():
    while True:
        list(exparse.TFRecordDataset(io.BytesIO(data), features, batch_size=9))
for work in (parse, read):
    threading.Thread(target=work, daemon=True).start()
unfinished = iter(exparse.TFRecordDataset(io.BytesIO(data * 20), features, batch_size=9))
next(unfinished)
time.sleep(0.1)
print(sorted({"grpc", "torch", "pyarrow", "fsspec"} & sys.modules.keys()))
"""
    assert {sh(sys.executable, "-c", program, cwd=ROOT) for _ in range(5)} == {"[]\n"}


def test_a_name_needs_a_server():
    with pytest.raises(exparse.UnknownConfigError, match=r"Config\.load"):
        exparse.parse_example(RECORDS, "ranker")


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff{"features": [\r\n{"name": "id", "dtype": "INT64"}]}\r\n',
        'features { name: "id" dtype: "int64" }',
        'feature { name: "id" type: INT presence { min_fraction: 1 } shape {} }',
    ],
)
def test_config_load_reads_what_the_commands_read(tmp_path, text):
    (path := tmp_path / "config").write_text(text)
    config = exparse.Config.load(path)
    assert exparse.parse_example(RECORDS, config)["id"].tolist() == [1, 2, 3]
    assert config.id in run("check", path).stdout


def test_config_load_names_the_fault(tmp_path):
    with pytest.raises(exparse.NoFilesError):
        exparse.Config.load(tmp_path / "config")
    (tmp_path / "config").write_text('\nfeatures { nmae: "id" }')
    with pytest.raises(exparse.InvalidSpecError, match=r"config:2: .*nmae"):
        exparse.Config.load(tmp_path / "config")


def test_threads_give_the_same_result():
    records = [example(id=[i], tags=[b"%0100d" % i] * (i % 4) or bytes) for i in range(20_000)]
    features = {"id": exparse.FixedLenFeature([], "int64"), "tags": exparse.VarLenFeature("string")}
    assert plain(exparse.parse_example(records, features, threads=4)) == plain(
        exparse.parse_example(records, features)
    )
    with pytest.raises(ValueError, match="threads"):
        exparse.parse_example(records, features, threads=0)

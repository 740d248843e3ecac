"""Files as Arrow tables: what the columns hold, what is refused, and who can take the stream."""

import gzip
import io
import os
import random
import signal
import sys
import threading
from importlib import import_module

import pyarrow as pa
import pytest

import exparse
from exparse import (
    CrossFeature,
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    VarLenFeature,
)
from harness import ID, example, field, numbered, ranking_list, sh, tfrecord
from reading import write
from stock_tables import assert_shows

INTS, STEPS = pa.list_(pa.int64()), pa.list_(pa.list_(pa.int64()))


def opened(records, *features, **options):
    return exparse.read_arrow(io.BytesIO(tfrecord(records)), *features, **options)


def columns_of(records, *features, **options):
    table = pa.table(opened(records, *features, **options))
    table.validate(full=True)
    return table.to_pydict()


def random_features(draw, keys):
    def values(kind, most):
        make = {int: lambda: draw.getrandbits(64) - 2**63, float: lambda: draw.randrange(99) / 4}
        make[bytes] = lambda: draw.randbytes(draw.choice([0, 3, 40, 300]))
        if draw.random() < 0.15:
            return None
        return [make[kind]() for _ in range(1 if most == 1 else draw.randint(0, most))] or kind

    return {key: values(*form) for key, (share, *form) in keys.items() if draw.random() < share}


def random_keys(draw, prefix):
    return {
        f"{prefix}{i}": (draw.choice([0.05, 0.6, 1]), draw.choice([int, float, bytes]), most)
        for i, most in enumerate([1, 1, 1, 2, 5, 60])
    }


@pytest.mark.parametrize("kind", ["example", "sequence_example", "example_list"])
@pytest.mark.parametrize("seed", range(4))
def test_random_records_equal_what_protobuf_reads(kind, seed):
    draw = random.Random(seed)
    outer, inner = random_keys(draw, "outer"), random_keys(draw, "inner")

    def record():
        context = random_features(draw, outer)
        parts = [random_features(draw, inner) for _ in range(draw.choice([0, 1, 3, 20]))]
        if kind == "example_list":
            return ranking_list(context, parts)
        lists = {key: [part.get(key) for part in parts] for key in inner if draw.random() < 0.7}
        return example(context, lists if kind == "sequence_example" else None)

    records = [record() for _ in range(400)]
    reader = opened(records, kind=kind, batch_size=draw.choice([7, 150, 8192]))
    assert {batch.schema for batch in reader.batches()} == {reader.schema}
    assert_shows(pa.table(reader), records, kind)


def test_inferred_types():
    no_steps = field(2, field(1, field(1, b"none")))
    records = [
        example({"one": [1], "many": [1, 2], "empty": int, "word": [b"a"]}, {"steps": [[1], None]}),
        example(many=[3], empty=[4], word=None) + no_steps,
    ]
    assert opened(records).schema == pa.schema(
        {"empty": INTS, "many": INTS, "one": pa.int64(), "word": pa.binary()}
        | {"none": pa.list_(pa.list_(pa.binary())), "steps": STEPS}
    )
    assert columns_of(records) == {
        "empty": [[], [4]],
        "many": [[1, 2], [3]],
        "one": [1, None],
        "word": [b"a", None],
        "none": [None, []],
        "steps": [[[1], None], None],
    }


def test_an_empty_list_of_another_type_is_empty():
    assert columns_of([example(x=[1.5]), example(x=bytes)]) == {"x": [[1.5], []]}


def test_no_default_or_padding_stands_in_for_a_null():
    features = {
        "default": FixedLenFeature([], "int64", 7, key="a"),
        "required": FixedLenFeature([1], "int64", key="a"),
        "matrix": FixedLenFeature([1, 2], "int64", [0, 0], key="b"),
        "padded": FixedLenSequenceFeature([2], "int64", True, 9, key="c", length=1),
        "list": VarLenFeature("int64", key="c"),
        "lenient": VarLenFeature("int64", key="c", empty_as_missing=True),
    }
    records = [
        example(a=[1], b=[2, 3], c=[4, 5, 6, 7]),
        example(a=None, b=None, c=None),
        example(c=int),
    ]
    table = columns_of(records, features)
    assert list(table) == list(features)
    assert table == {
        "default": [1, None, None],
        "required": [1, None, None],
        "matrix": [[2, 3], None, None],
        "padded": [[4, 5, 6, 7], None, []],
        "list": [[4, 5, 6, 7], None, []],
        "lenient": [[4, 5, 6, 7], None, None],
    }


def test_steps_and_items_have_their_true_lengths():
    lists = {"x": FixedLenSequenceFeature([], "int64", length=2)}
    records = [example({"x": [0]}, {"x": [[1], [2], [3]]}), example(x=[0])]
    assert columns_of(records, exparse.Config({"x": FixedLenFeature([], "int64")}, lists)) == {
        "x": [0, 0],
        "feature_lists/x": [[1, 2, 3], None],
    }
    ranking = exparse.Config(
        {"q": VarLenFeature("int64")}, None, {"x": FixedLenFeature([], "int64", -1)}
    )
    records = [ranking_list({"q": [5]}, [{"x": [1]}, {}]), ranking_list({}, [])]
    assert columns_of(records, ranking) == {"q": [[5], None], "x": [[1, None], []]}
    assert columns_of(records, ranking, columns=["q"]) == {"q": [[5], None]}


def test_partitions_nest_and_index_keys_are_columns():
    features = {
        "rows": RaggedFeature("int64", "v", [RaggedFeature.RowLengths("n")]),
        "sparse": SparseFeature("i", "v", "int64", 10),
    }
    records = [example(v=[1, 2, 3], n=[2, 0, 1], i=[9, 0, 4]), example(v=None), example(v=int)]
    assert columns_of(records, features) == {
        "rows": [[[1, 2], [], [3]], None, []],
        "sparse": [[1, 2, 3], None, []],
        "i": [[9, 0, 4], None, None],
    }


def test_decode_and_id_steps_apply():
    word, tags = FixedLenFeature([], "string", "?", key="w"), VarLenFeature("int64", key="t")
    features = {
        "raw": FixedLenFeature([], "int16", 0, key="w", decode="raw"),
        "id": FixedLenFeature([], "string", "", key="w", vocabulary=["", "ab"]),
        "bucket": VarLenFeature("int64", key="t", boundaries=[2]),
        "pair": CrossFeature([word, word], hash_buckets=1000),
        "pairs": CrossFeature([word, tags], hash_buckets=1000),
    }
    records = [example(w=[b"ab"], t=[1, 3]), example(t=[1]), example(w=[b"ab"], t=int)]
    parsed = exparse.to_list(exparse.parse_example(records, features))
    assert columns_of(records, features) == {
        "raw": [0x6261, None, 0x6261],
        "id": [1, None, 1],
        "bucket": [[0, 1], [0], []],
        "pair": [parsed["pair"][0], None, parsed["pair"][2]],
        "pairs": [parsed["pairs"][0], None, []],
    }


def test_a_cross_of_items_is_null_where_an_input_is_absent():
    inputs = [FixedLenFeature([], "int64", 0, key=key) for key in "ab"]
    config = exparse.Config(item_features={"x": CrossFeature(inputs, hash_buckets=99)})
    records = [ranking_list({}, []), ranking_list({}, [{"a": [1]}, {"a": [1], "b": [2]}])]
    crossed = exparse.parse_example_list(records, config)[1]["x"][1, 1]
    assert columns_of(records, config) == {"x": [[], [None, crossed]]}


def test_only_the_chosen_columns_are_decoded():
    records = [example(a=[1], b=[2], bad=[1]), example(a=[3], bad=[b"x"], new=[1])]
    assert list(columns_of(records, columns=["b", "a"]).items()) == [
        ("b", [2, None]),
        ("a", [1, 3]),
    ]
    assert columns_of(records, columns="a", sample=1) == {"a": [1, 3]}
    with pytest.raises(exparse.InvalidSpecError, match=r'"bad".*several dtypes \(string\+int64\)'):
        opened(records)
    with pytest.raises(exparse.InvalidSpecError, match='no column "c"; the columns are "a", "b"'):
        opened(records, columns=["c"])


def test_text():
    records = [example(a=["é".encode()], b=[b"x", b"y"], n=[1]), example(b=[b"z"], n=[2])]
    assert opened(records, text=["a"]).schema.types == [
        pa.string(),
        pa.list_(pa.binary()),
        pa.int64(),
    ]
    assert columns_of(records, text=True) == {
        "a": ["é", None],
        "b": [["x", "y"], ["z"]],
        "n": [1, 2],
    }
    with pytest.raises(exparse.InvalidSpecError, match='"n" is int64, so it cannot be text'):
        opened(records, text=["n"])
    # Together the two halves would be UTF-8.
    with pytest.raises(exparse.InvalidRecordError, match=r'record 3: the column "b" .* not UTF-8'):
        list(opened([*records, example(), example(b=[b"\xc3", b"\xa9"])], text=True).batches())


MISMATCHES = {
    "a new key": (example(id=[1], late=[2]), 'no column for the key "late"'),
    "a long new key": (example(late=[b"x" * 500]), 'no column for the key "late"'),
    "a new key in a second part": (example(id=[1]) * 2 + example(late=int), '"late"'),
    "a new feature list": (example({}, {"late": [[1]]}), 'no column for the key "late"'),
    "a second value": (example(id=[1, 2]), '"id".* 2'),
    "no value": (example(id=int), '"id".* 0'),
    "another type": (example(id=[1.5]), '"id".*float'),
}


@pytest.mark.parametrize(("late", "cause"), MISMATCHES.values(), ids=MISMATCHES)
def test_a_later_record_that_does_not_fit_is_named_with_the_remedy(tmp_path, late, cause):
    (tmp_path / "data").write_bytes(numbered(range(300)) + tfrecord([late]))
    reader = exparse.read_arrow(tmp_path / "data", sample=100)
    message = f"data: record 300.*{cause}.*Pass sample=None"
    with pytest.raises(exparse.InvalidRecordError, match=message) as caught:
        list(reader.batches())
    assert (caught.value.file, caught.value.record) == (str(tmp_path / "data"), 300)
    with pytest.raises(pa.ArrowInvalid, match=message):
        pa.table(reader)
    if "float" not in cause:
        assert pa.table(exparse.read_arrow(tmp_path / "data", sample=None)).num_rows == 301


def test_a_new_key_with_no_kind_is_absent():
    assert columns_of([example(id=[1]), example(late=None)], sample=1) == {"id": [1, None]}


def test_the_sample_is_from_across_the_files(tmp_path):
    write(tmp_path, {f"{i:02}": tfrecord([example({f"k{i:02}": [1]})] * 500) for i in range(21)})
    assert exparse.read_arrow(tmp_path, sample=3 * 128).columns == ["k00", "k10", "k20"]
    write(tmp_path, {"00": b"", "01": gzip.compress(b""), "20": gzip.compress(b"")})
    assert exparse.read_arrow(tmp_path, sample=2 * 128).columns[::18] == ["k02"]


def test_the_remedy_is_given_only_where_it_helps():
    records = [example(a=[b"\xff"]), example(late=[1])]
    with pytest.raises(exparse.InvalidSpecError, match=r'no column "late".*Pass sample=None'):
        opened(records, columns=["late"], sample=1)
    with pytest.raises(exparse.InvalidSpecError, match=r'"late"$'):
        opened(records, columns=["absent"])
    with pytest.raises(pa.ArrowInvalid, match=r"not UTF-8$"):
        pa.table(opened(records[:1], text=True, sample=1))


def test_a_program_ends_although_a_consumer_is_still_reading_a_file_object():
    program = """
import io, exparse, pyarrow, pyarrow.dataset
exparse.write_tfrecord(file := io.BytesIO(), exparse.encode_examples({"id": range(2_000_000)}))
stream = pyarrow.RecordBatchReader.from_stream(exparse.read_arrow(io.BytesIO(file.getvalue())))
print(pyarrow.dataset.Scanner.from_batches(stream).head(1).num_rows)
"""
    assert sh(sys.executable, "-c", program, timeout=60) == "1\n"


def test_rows_are_in_order_for_any_threads_and_each_use_starts_again(tmp_path):
    write(
        tmp_path,
        {"a": numbered(range(5000)), "b": b"", "c": gzip.compress(numbered(range(5000, 9000)))},
    )
    for threads in (1, 5):
        reader = exparse.read_arrow(tmp_path, threads=threads, batch_size=999)
        assert {batch.num_rows for batch in reader.batches()} == {999, 9}
        assert (
            pa.table(reader)["id"].to_pylist()
            == pa.table(reader)["id"].to_pylist()
            == [*range(9000)]
        )


def test_batches_are_bounded_when_records_are_long_or_columns_many():
    long = opened([example(x=[b"x" * 2**20])] * 20)
    wide = opened([b""] * 5000, {str(i): FixedLenFeature([], "int64") for i in range(2000)})
    assert max(batch.nbytes for batch in long.batches()) < 10 << 20
    items = [{f"k{i}": [1]} for i in range(1000)]
    ranking = opened([ranking_list({}, items[i % 10 :: 10]) for i in range(300)])
    assert max(batch.nbytes for batch in ranking.batches()) < 40 << 20
    assert max(batch.nbytes for batch in wide.batches()) < 40 << 20


def test_no_records():
    assert pa.table(opened([], ID)) == pa.table({"id": pa.array([], pa.int64())})
    with pytest.raises(exparse.Error, match="holds no records"):
        opened([])


def test_damage_comes_after_the_rows_before_it():
    reader = exparse.read_arrow(io.BytesIO(numbered(range(9))[:-3]), ID)
    stream = pa.RecordBatchReader.from_stream(reader)
    assert stream.read_next_batch().num_rows == 8
    for _ in range(2):
        with pytest.raises(OSError, match=r"record 8 .* cut short"):
            stream.read_next_batch()
    with pytest.raises(exparse.TFRecordError, match="cut short"):
        list(reader.batches())


@pytest.mark.parametrize("by_name", [False, True])
def test_a_pipe_loses_nothing_to_the_sample(tmp_path, by_name):
    os.mkfifo(pipe := tmp_path / "pipe")
    data = numbered(range(40_000))
    threading.Thread(target=pipe.write_bytes, args=[data], daemon=True).start()
    reader = exparse.read_arrow(pipe if by_name else pipe.open("rb"))
    assert pa.table(reader)["id"].to_pylist() == list(range(40_000))
    with pytest.raises(OSError, match="can be read only once"):
        pa.table(reader)


def test_a_url():
    exparse.write_tfrecord("memory://tables/part@2.gz", [example(id=[1])] * 3)
    assert pa.table(exparse.read_arrow("memory://tables")).to_pydict() == {"id": [1, 1, 1]}


def test_ctrl_c_ends_a_consumer_that_waits_for_a_stalled_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    program = f"""
import os, threading, exparse, pyarrow
table = exparse.read_arrow({str(pipe)!r}, {{"id": exparse.VarLenFeature("int64")}})
for call in (lambda: pyarrow.table(table), lambda: exparse.infer({str(pipe)!r})):
    try:
        try:
            threading.Timer(0.3, os.kill, [os.getpid(), {signal.SIGINT:d}]).start()
            call()
        except OSError:
            print("not interrupted", len(str(call)))
    except KeyboardInterrupt:
        print("interrupted")
"""
    assert sh(sys.executable, "-c", program, timeout=60).split("\n")[-3:] == ["interrupted"] * 2 + [
        ""
    ]


def by_duckdb(reader):
    return import_module("duckdb").sql("select * from reader").to_arrow_table()


CONSUMERS = {
    "polars": lambda reader: import_module("polars").DataFrame(reader).to_arrow(),
    "pandas": lambda reader: pa.table(import_module("pandas").DataFrame.from_arrow(reader)),
    "duckdb": by_duckdb,
}


@pytest.mark.parametrize("take", CONSUMERS.values(), ids=CONSUMERS)
def test_other_libraries_take_the_stream_and_its_errors(take):
    records = [example({"x": [0.5], "y": [b"a", b"b"]}, {"z": [[1], None]}), example(y=bytes)] * 500
    assert take(opened(records, batch_size=64)).to_pydict() == columns_of(records)
    with pytest.raises(BaseException, match=r'record 1000: .*"late".*sample=None'):
        take(opened([*records, example(late=[1])], sample=10, batch_size=64))

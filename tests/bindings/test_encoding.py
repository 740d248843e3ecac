"""Columns of each library to records, as stock protobuf reads them."""

import datetime
import decimal
import pickle
import random
import uuid

import numpy as np
import pyarrow as pa
import pytest

import exparse
from exparse import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    VarLenFeature,
    encode_examples,
    encode_sequence_examples,
)
from exparse.protos.messages import message_class
from harness import example, plain, ranking_list

# The environments for TensorFlow and PyTorch lack these.
pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")

Sequence = message_class("SequenceExample")


def messages(records):
    return [Sequence.FromString(record) for record in records]


def meant(value, kind):
    """A cell as `example` takes it."""
    if value is None:
        return None
    stored = {int: int, float: float, bytes: lambda v: v.encode() if isinstance(v, str) else v}
    return [stored[kind](v) for v in (value if isinstance(value, list) else [value])] or kind


DRAWS = {
    pa.bool_(): (int, lambda draw: draw.random() < 0.5),
    pa.int8(): (int, lambda draw: draw.randint(-128, 127)),
    pa.int64(): (int, lambda draw: draw.choice([-(2**63), 2**63 - 1, draw.getrandbits(20)])),
    pa.uint64(): (int, lambda draw: draw.getrandbits(63)),
    pa.float32(): (float, lambda draw: draw.choice([float("inf"), -0.0, 1.5])),
    pa.float64(): (float, lambda draw: draw.random()),
    pa.binary(2): (bytes, lambda draw: draw.choice([b"\0\0", b"a\0"])),
}
for text in (pa.string(), pa.large_string(), pa.string_view()):
    DRAWS[text] = bytes, lambda draw: "é" * draw.choice([0, 6, 7, 200])
for binary in (pa.binary(), pa.large_binary(), pa.binary_view()):
    DRAWS[binary] = bytes, lambda draw: draw.randbytes(draw.choice([0, 12, 13]))
LISTS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view, lambda kind: pa.list_(kind, 2)]


def random_column(draw, rows, depth):
    """The kind of its values, its Arrow type, and a maker of cells with nulls in so many levels."""
    arrow = draw.choice(list(DRAWS))
    kind, value = DRAWS[arrow]
    lengths = []
    if arrow == pa.string() and draw.random() < 0.7:
        arrow = pa.dictionary(draw.choice([pa.int8(), pa.int32()]), arrow)
    for _ in range(depth):
        arrow = draw.choice(LISTS)(arrow)
        lengths.insert(0, getattr(arrow, "list_size", None))

    def cell(level, nulls):
        if level < nulls and draw.random() < 0.2:
            return None
        if level == depth:
            return value(draw)
        return [cell(level + 1, nulls) for _ in range(lengths[level] or draw.randrange(4))]

    return kind, arrow, lambda nulls: [cell(0, nulls) for _ in range(rows)]


def sliced_and_chunked(draw, make, arrow, nulls):
    cells, cut = make(nulls), draw.randrange(10)
    before = make(nulls)[: draw.randrange(10)]
    chunks = [
        pa.array(before + part + before, arrow).slice(len(before), len(part))
        for part in (cells[:cut], cells[cut:])
    ]
    return cells, pa.chunked_array(chunks)


@pytest.mark.parametrize("seed", range(150))
def test_arrow_in_any_layout(seed):
    draw = random.Random(seed)
    rows = draw.choice([0, 1, 20])
    tables, expected = [{}, {}], [({}, {}) for _ in range(rows)]
    for name in "abcd":
        is_list = name > "b"
        kind, arrow, make = random_column(draw, rows, is_list + draw.randrange(2))
        cells, tables[is_list][name] = sliced_and_chunked(
            draw, make, arrow, draw.choice([0, 1 + is_list])
        )
        for parts, cell in zip(expected, cells, strict=True):
            if cell is not None:
                parts[is_list][name] = (
                    [meant(step, kind) for step in cell] if is_list else meant(cell, kind)
                )
    wanted = messages(example(*parts) for parts in expected)
    for message, (_, lists) in zip(wanted, expected, strict=True):
        for name in lists:
            message.feature_lists.feature_list[name].SetInParent()
    records = encode_sequence_examples(*tables)
    assert messages(records) == wanted
    assert encode_sequence_examples(*map(pa.table, tables)) == records


ROWS = [
    {"n": 7, "x": 0.1, "on": True, "s": "Köln", "ids": [1, -2], "tags": ["a", ""]},
    {"n": None, "x": None, "on": None, "s": None, "ids": None, "tags": None},
    {"n": 2**62 + 1, "x": -1.0, "on": False, "s": "", "ids": [], "tags": []},
]
KINDS = {"n": int, "x": float, "on": int, "s": bytes, "ids": int, "tags": bytes}
TABLE = pa.Table.from_pylist(ROWS)
NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
SOURCES = {
    "rows": lambda: ROWS,
    "rows in another order": lambda: (dict(reversed(row.items())) for row in ROWS),
    "rows that leave keys out": lambda: [ROWS[0], {}, ROWS[2]],
    "lists": TABLE.to_pydict,
    "table": lambda: TABLE,
    "reader": lambda: TABLE.to_reader(2),
    "struct": lambda: pa.array(ROWS[:1] + ROWS).slice(1),
    "polars": lambda: pl.DataFrame(ROWS).with_columns(pl.col("s").cast(pl.Categorical)),
    "polars series": lambda: pl.DataFrame(ROWS).to_dict(),
    "pandas": lambda: TABLE.to_pandas(types_mapper=NULLABLE.get),
    "pandas on arrow": lambda: TABLE.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas objects": lambda: pd.DataFrame(ROWS, dtype=object, index=[5, 3, 9]),
    "pandas categories": lambda: pd.DataFrame(ROWS, dtype=object).astype(
        {"n": "category", "s": "category"}
    ),
    "pandas with an index": lambda: pd.DataFrame(ROWS, dtype=object).set_index("s"),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_bytes(source):
    records = encode_examples(SOURCES[source]())
    cells = [
        {name: meant(v, KINDS[name]) for name, v in row.items() if v is not None} for row in ROWS
    ]
    assert messages(records) == messages(map(example, cells))
    assert records == encode_examples(TABLE)


GRID = np.arange(24).reshape(4, 6)


@pytest.mark.parametrize(
    "array",
    [
        GRID[::-1, ::2], GRID.T, GRID[:, 1], GRID.reshape(4, 3, 2), GRID[:, :0], GRID > 9,
        np.broadcast_to(GRID[0], (3, 6)), np.frombuffer(bytes(range(17)), np.int64, offset=1),
        *(GRID.astype(dtype) for dtype in [">i4", "u8", "f2", ">f8", "U2", "S2", object]),
        GRID.astype("U2")[:, 0], GRID.astype("U2")[:, :0],
    ],
    ids=lambda array: f"{array.dtype.str}{array.shape}",
)  # fmt: skip
def test_numpy(array):
    kind = {"f": float, "U": bytes, "S": bytes}.get(array.dtype.kind, int)
    wanted = messages(example(x=meant(np.ravel(row).tolist(), kind)) for row in array)
    assert messages(encode_examples({"x": array})) == wanted
    assert messages(encode_examples([{"x": row} for row in array])) == wanted


def test_masked_rows_are_null_and_nan_is_a_value_outside_pandas():
    masked = np.ma.array([[1, 2], [3, 4]], mask=[[True, True], [False, False]])
    assert encode_examples({"x": masked}) == [b"", example(x=[3, 4])]
    assert encode_examples({"x": np.array([np.nan])}) == [example(x=[np.nan])]
    assert encode_examples(pd.DataFrame({"x": [np.nan]})) == [b""]


def test_empty_list_of_unknown_type_parses_as_any():
    records = encode_examples([{"history": []}])
    assert records == [example(history=None)]
    for dtype in ("int64", "string"):
        assert exparse.to_list(
            exparse.parse_example(records, {"history": VarLenFeature(dtype)})
        ) == {"history": [[]]}


NOW = datetime.datetime(2020, 1, 2)
REFUSED = {
    "outside the range of int64": [
        np.array([1, 2, 2**63], np.uint64),
        [[], [1], [2, -(2**63) - 1]],
        [0, 1, np.uint64(2**63)],
        pa.chunked_array([[[1, 2]], [None, [2**64 - 1]]], pa.list_(pa.uint64())),
        [[1], [], np.array([2**63], np.uint64)],
    ],
    "outside the range of float32": [
        np.array([[0, 0], [np.inf, 0], [0, -1e39]]),
        [None, 1.0, 1e300],
    ],
    "mixes": [
        [[1], [2], [1, "a"]],
        [1, None, 2.5],
        [[], [], [1, 2.5]],
        np.array(["a", "b", 3], object),
    ],
    "null": [
        [[1], [], [None]],
        pa.array([[1], None, [2, None]]),
        [[], [], np.ma.array([1], mask=True)],
    ],
    "masked": [np.ma.array(np.ones((3, 2)), mask=[[0, 0], [1, 1], [0, 1]])],
    "further lists": [[[], [], [[1]]], pa.array([None, [], [[1], [2, 3]]])],
    "timestamp|datetime": [
        pa.array([None, None, NOW]),
        [None, None, NOW],
        pd.Series([None, None, NOW]),
        pl.Series([None, None, NOW]),
        [1, 2, np.datetime64(1, "ns")],
    ],
    "timedelta": [[1, 2, np.timedelta64(1, "ns")]],
    "period": [pd.Series([None, None, "2020-01"], dtype="period[M]")],
    "[dD]ecimal": [pa.array([None, None, decimal.Decimal(1)]), [1, 2, decimal.Decimal(1)]],
    "struct|dict|set": [pa.array([None, None, {"a": 1}]), [1, 2, {"a": 1}], [1, 2, {3}]],
    "surrogate": [["a", "b", "\ud800"]],
}


@pytest.mark.parametrize(
    ("cause", "column"), [(cause, column) for cause in REFUSED for column in REFUSED[cause]]
)
def test_what_cannot_be_stored_is_refused_by_column_and_row(cause, column):
    with pytest.raises(
        exparse.ConversionError, match=f"^column .bad., row 2: .*({cause})"
    ) as raised:
        encode_examples({"good": [1, 2, 3], "bad": column})
    assert (raised.value.feature, raised.value.index) == ("bad", 2)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"a": np.ones(2), "b": np.ones(3)}, "3 rows"),
        ({"a": "text"}, "put a single record in a list"),
        ({"a": np.float32(1)}, "put a single record in a list"),
        ({"a": np.array([1j])}, "complex"),
        ({"a": np.array([1], "M8[ns]")}, "datetime"),
        ({"a": [1], b"a": [2]}, "two columns"),
        (pd.DataFrame([[1]]), "must be a string"),
        ([{"a": 1}, 5], "row 1 must be a dict"),
        (pa.array([1]), "give it a name"),
        (b"record", "expected a dict of columns"),
    ],
)
def test_what_is_no_table_is_refused(data, cause):
    with pytest.raises((exparse.ConversionError, TypeError), match=cause):
        encode_examples(data)


FEATURES = {
    "n": FixedLenFeature([], "int64"),
    "grid": FixedLenFeature([2, 1], "string"),
    "tags": VarLenFeature("string"),
    "scores": RaggedFeature("float32"),
}
GOOD = [
    example(n=[i], grid=[b"a", b"\0"], tags=[b"t"] * i or bytes, scores=[0.5] * i or float)
    for i in range(3)
]


def test_result_of_a_parse_gives_its_records_back(parser):
    assert messages(encode_examples(parser.parse_example(GOOD, FEATURES))) == messages(GOOD)
    assert messages(encode_examples(parser.parse_single_example(GOOD[2], FEATURES))) == messages(
        GOOD[2:]
    )
    with_bad = parser.parse_example([GOOD[1], b"\xff", GOOD[2]], FEATURES, on_error="skip")
    assert messages(encode_examples(with_bad)) == messages([GOOD[1], b"", GOOD[2]])


def test_padding_never_becomes_steps():
    lists = {
        "pair": FixedLenSequenceFeature([2], "int64"),
        "word": FixedLenSequenceFeature([], "string"),
        "sparse": VarLenFeature("int64"),
        "ragged": RaggedFeature("int64"),
    }
    steps = {"pair": [1, 2], "word": [b"w"], "sparse": int, "ragged": [5, 6, 7]}
    records = [
        example({"n": [count]}, {name: [step] * count for name, step in steps.items()})
        for count in (1, 3)
    ]
    result = exparse.parse_sequence_example(records, {"n": FEATURES["n"]}, lists)
    assert messages(encode_sequence_examples(*result[:2])) == messages(records)
    with pytest.raises(TypeError, match="encode_sequence_examples"):
        encode_examples(result)


def test_feature_lists_of_python_and_numpy():
    wanted = [example(lists={"x": [[1, 2], [3, 4]]})]
    steps = np.array([[1, 2], [3, 4]])
    for lists in (
        {"x": steps[None]},
        [{"x": steps}],
        [{"x": steps.tolist()}],
        {"x": [list(steps)]},
    ):
        assert encode_sequence_examples(None, lists) == wanted
    assert encode_sequence_examples(None, [{"x": [1, None, []]}]) == [
        example(lists={"x": [[1], None, int]})
    ]
    for column in ([None, 3], np.array([3, 3]), pa.array([None, 3])):
        with pytest.raises(exparse.ConversionError, match="list of steps"):
            encode_sequence_examples(None, {"x": column})
    with pytest.raises(exparse.ConversionError, match="1 rows"):
        encode_sequence_examples({"n": [1, 2]}, {"x": [[1]]})


def test_ranking_list():
    read = message_class("ExampleListWithContext").FromString
    wanted = read(ranking_list({"q": [b"boots"]}, [{"p": [1.0]}, {}]))
    for context in ({"q": "boots"}, [{"q": ["boots"]}], example(q=[b"boots"])):
        assert read(exparse.encode_example_list(context, {"p": [1.0, None]})) == wanted
    with pytest.raises(ValueError, match="2 rows"):
        exparse.encode_example_list([{}, {}], [])


@pytest.mark.both_transports
def test_records_are_a_sequence_that_parsers_read_in_place(parser, monkeypatch):
    records = encode_examples({"n": np.arange(3000)})
    listed = [example(n=[n]) for n in range(3000)]
    for index in (0, -1, np.int64(5), slice(10, 20), slice(20, 10), slice(None, None, -7)):
        assert records[index] == listed[index]
    assert pickle.loads(pickle.dumps(records[7:])) == listed[7:]
    with pytest.raises(IndexError):
        records[3000]
    features = {"n": FEATURES["n"]}
    monkeypatch.delattr(exparse.EncodedRecords, "__iter__")
    monkeypatch.setattr(exparse.EncodedRecords, "__getitem__", None)
    assert plain(parser.parse_example(records, features)) == plain(
        parser.parse_example(listed, features)
    )
    assert parser.parse_example(encode_examples([]), features)["n"].shape == (0,)


def test_polars_objects_are_read_as_objects():
    frame = pl.DataFrame({"n": [1, 2], "a": pl.Series(["x", "y"], dtype=pl.Object)})
    assert encode_examples(frame) == encode_examples({"n": [1, 2], "a": ["x", "y"]})
    for data in (pl.DataFrame({"a": [uuid.uuid4()]}), {"a": pl.Series([uuid.uuid4()])}):
        with pytest.raises(exparse.ConversionError, match="UUID"):
            encode_examples(data)


def test_scalar_tensor_keeps_its_trailing_zero_bytes():
    class Tensor:
        __array__ = None

        def numpy(self):
            return b"x\0"

    assert encode_examples([{"a": Tensor()}]) == encode_examples([{"a": b"x\0"}])


@pytest.mark.parametrize("make", [pa.array, pl.Series, lambda cell: pd.Series(cell, dtype="Int64")])
def test_series_in_a_cell_keeps_its_integers(make):
    assert encode_examples([{"a": make([2**24 + 1])}]) == encode_examples([{"a": 2**24 + 1}])
    with pytest.raises(exparse.ConversionError, match="null"):
        encode_examples([{"a": make([2**24 + 1, None])}])


def test_arrow_extension_types_keep_their_meaning():
    cube = np.arange(6).reshape(1, 2, 3)
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray
    assert encode_examples({"a": tensors(cube)}) == encode_examples({"a": cube})
    with pytest.raises(exparse.ConversionError, match="row-major"):
        encode_examples({"a": tensors(cube.transpose(0, 2, 1))})
    with pytest.raises(exparse.ConversionError, match="steps"):
        encode_sequence_examples(None, {"a": tensors(cube)})
    flags = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([5, 0], pa.int8()))
    assert encode_examples({"a": flags}) == encode_examples({"a": [1, 0]})


def test_result_keeps_its_structure_or_is_refused():
    records = encode_sequence_examples(None, {"c": [[1, 2, 3], [4]]})
    padded = {"c": FixedLenSequenceFeature([], "int64", length=3)}
    single = exparse.parse_single_sequence_example(records[1], None, padded)[1]
    assert encode_sequence_examples(None, single) == [records[1]]
    lists = exparse.parse_sequence_example(records, None, padded)[1]
    lists["c"] = np.ones((2, 3), int)
    with pytest.raises(exparse.ConversionError, match="replaces a padded tensor"):
        encode_sequence_examples(None, lists)
    ranking = exparse.encode_example_list(encode_examples([{"q": 1}]), {"p": [1.0, 2.0]})
    items = exparse.parse_example_list([ranking], None, {"p": FixedLenFeature([], "float32")})[1]
    with pytest.raises(TypeError, match="a row for each item"):
        exparse.encode_example_list(None, items)


def test_pandas_loses_nothing_in_silence():
    with pytest.raises(exparse.ConversionError, match="mixes"):
        encode_examples(pd.Series([{"a": 2**24 + 1}, {"a": 2.5}]))
    frame = pd.DataFrame({"a": [1, 2]}).set_index("a", drop=False)
    assert encode_examples(frame) == encode_examples({"a": [1, 2]})
    with pytest.raises(exparse.ConversionError, match="two columns"):
        encode_examples(frame + 1)


def test_column_of_the_odd_length_is_blamed():
    with pytest.raises(exparse.ConversionError) as raised:
        encode_examples({"a": np.arange(2), "b": [1], "c": np.arange(2)})
    assert raised.value.feature == "b"

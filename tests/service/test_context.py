"""A shared context through each interface. tests/core/context_test.cc has its exact meaning."""

import asyncio

import pytest

import exparse
from drifting import make_baseline
from exparse import FixedLenFeature, VarLenFeature
from harness import eventually, example, plain, ranking_list
from proxy import proxy

FEATURES = {
    "user": FixedLenFeature([], "int64", -1),
    "seen": VarLenFeature("string", vocabulary=["a"], oov_buckets=1),
    "item": FixedLenFeature([], "int64"),
}
USER = example(user=[7], seen=[b"a", b"b"], unread=[1])
ITEMS = [example(item=[1]), example(item=[2], user=[8], unread=[2]), example(item=[3], seen=None)]
JOINED = [USER + item for item in ITEMS]


@pytest.mark.both_transports
def test_counts_as_if_before_each_record(parser):
    out = parser.parse_example(ITEMS, FEATURES, context=USER, statistics=True)
    assert exparse.to_list(out) == {
        "user": [7, 8, 7],
        "seen": [[0, 1], [0, 1], []],
        "item": [1, 2, 3],
    }
    assert plain(out.statistics) == plain(
        parser.parse_example(JOINED, FEATURES, statistics=True).statistics
    )
    assert parser.parse_single_example(ITEMS[0], FEATURES, context=bytearray(USER))["user"] == 7
    steps = parser.parse_sequence_example(
        [b""], None, {"x": VarLenFeature("int64")}, context=example(lists={"x": [[4]]})
    )
    assert exparse.to_list(steps[1]) == {"x": [[[4]]]}
    lists = parser.parse_example_list(
        [ranking_list({}, [{"item": [2]}])],
        None,
        FEATURES,
        context=ranking_list({}, [{"item": [1]}]),
    )
    assert lists[1]["item"].tolist() == [[1, 2]]


def test_error_in_the_context_says_so(parser):
    with pytest.raises(exparse.InvalidRecordError, match="in the shared context") as raised:
        parser.parse_example(ITEMS[1:], FEATURES, context=example(user=[1.5]))
    assert (raised.value.index, raised.value.feature, raised.value.in_context) == (1, "user", True)
    with pytest.raises(TypeError, match="encode_examples"):
        parser.parse_example(ITEMS, FEATURES, context={"user": 7})
    with pytest.raises(ValueError, match="one serialized record"):
        parser.parse_example(ITEMS, FEATURES, context=ITEMS)


@pytest.mark.both_transports
def test_travels_once_and_copies_past_the_limit_are_refused(serve):
    server = serve("--memory-budget", "256MiB")
    context = example(seen=[b"word"] * 20_000)
    with pytest.raises(exparse.LimitError) as raised:
        server.client().parse_example(
            [b""] * 1_000_000, {"seen": FEATURES["seen"]}, context=context
        )
    assert raised.value.limit == "max-response-bytes"
    assert server.metric("exparse_received_bytes_total") < len(context) + 2_001_000


def test_copies_for_a_cross_are_refused_before_they_are_made(serve):
    inputs = [VarLenFeature("int64", key="seen"), VarLenFeature("int64", key="user")]
    features = {"pairs": exparse.CrossFeature(inputs, hash_buckets=9)}
    client = serve("--memory-budget", "256MiB").client()
    with pytest.raises(exparse.LimitError) as raised:
        client.parse_example([b""] * 10**6, features, context=example(seen=[1] * 300, user=[2]))
    assert raised.value.limit == "max-response-bytes"


def test_metrics_and_drift_are_those_of_the_joined_records(serve, tmp_path):
    for name in ("shared", "joined"):
        make_baseline(tmp_path, FEATURES, [example(user=[1], seen=[b"a"]) + ITEMS[0]] * 300, name)
    server = serve("--config-dir", tmp_path)
    server.client().parse_example(ITEMS * 200, "shared", context=USER)
    server.client().parse_example(JOINED * 200, "joined")

    def series(name):
        lines = [line for line in server.scrape().splitlines() if f'config="{name}"' in line]
        return [
            line.replace(name, "")
            for line in lines
            if "seconds" not in line and "bytes" not in line
        ]

    for name in ("shared", "joined"):
        eventually(
            lambda name=name: server.metric("exparse_feature_drifted", config=name, feature="user")
        )
    assert series("shared") == series("joined")


def test_clients_join_the_records_for_an_older_server(server):
    refused = []

    def forget_newer_fields(request, _):
        refused.extend([request] * request.HasField("with_context"))
        request.ClearField("with_context")
        request.ClearField("narrow_integers")

    async def asynchronously(target):
        async with exparse.AsyncClient(target) as client:
            return await client.parse_example(ITEMS, FEATURES, context=USER)

    wanted = plain(server.client().parse_example(JOINED, FEATURES))
    with proxy(server, forget_newer_fields) as target:
        with exparse.Client(target) as client:
            for _ in range(3):
                assert plain(client.parse_example(ITEMS, FEATURES, context=USER)) == wanted
            with pytest.raises(exparse.InvalidRecordError):
                client.parse_example([ITEMS[0][-1:]], FEATURES, context=ITEMS[0][:-1])
        assert len(refused) == 1
        with exparse.Client(target) as client:
            assert plain(list(client.stream([ITEMS] * 6, FEATURES, context=USER))) == [wanted] * 6
        assert plain(asyncio.run(asynchronously(target))) == wanted

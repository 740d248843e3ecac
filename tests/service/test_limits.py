import itertools
import queue
import time

import grpc
import pytest

import exparse
from harness import ID, Request, eventually, example, http_get, parse_stream, run

pytestmark = pytest.mark.both_transports
RECORD = example(id=[1])
PADDED = {"id": exparse.FixedLenSequenceFeature([], "int64", True)}
MANY = {f"feature_{i}": exparse.VarLenFeature("int64") for i in range(100)}


def filler(floats):
    """Features that turn a skipped record into this many floats of output."""
    return {"f": exparse.FixedLenFeature([floats], "float32")}


@pytest.mark.parametrize(
    ("flag", "value", "records", "features"),
    [
        ("max-request-bytes", "1KiB", [RECORD] * 100, ID),
        ("max-request-bytes", "1KiB", [RECORD] * 1000, ID),  # gRPC itself refuses this one.
        ("max-response-bytes", "1KiB", [RECORD] * 200, ID),
        ("max-records", 10, [RECORD] * 11, ID),
        ("max-config-bytes", 500, [RECORD], MANY),
        ("max-features", 99, [RECORD], MANY),
        ("cache-bytes", "20KiB", [RECORD], MANY),
        ("memory-budget", "16MiB", [example(id=[1] * 1000)] + [b""] * 1000, PADDED),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_limit_refuses_by_name_with_no_retry(serve, flag, value, records, features):
    server = serve(f"--{flag}", value)
    with server.client() as client:
        with pytest.raises(exparse.LimitError, match=flag) as failure:
            client.parse_example(records, features)
        assert failure.value.limit == flag
        eventually(lambda: server.metric("exparse_open_calls") == 0)
        resent = server.metric("exparse_batches_total", code="NOT_FOUND")
        assert server.metric("exparse_calls_total", method="Parse") == 1 + resent
        assert client.parse_example([RECORD], ID)["id"].tolist() == [1]


def test_config_limits_hold_for_register_too(serve):
    with pytest.raises(exparse.LimitError, match="max-config-bytes"):
        serve("--max-config-bytes", 500).client().register_config(MANY)


def test_a_megabyte_cannot_ask_for_200_gigabytes(server, client):
    with pytest.raises(exparse.LimitError, match="max-response-bytes"):
        client.parse_example([example(id=[1] * 500_000)] + [b""] * 50_000, PADDED)
    assert server.metric("exparse_refusals_total", limit="max-response-bytes") >= 1


def test_request_of_nearly_64_mebibytes_passes_by_default(client):
    out = client.parse_example(
        [example(b=[b"x" * (1 << 20)])] * 63, {"b": exparse.FixedLenFeature([], "string")}
    )
    assert len(out["b"].data) == 63 << 20


def test_small_budget_lowers_the_size_limits(serve):
    client = serve("--memory-budget", "64MiB").client()
    for mebibytes in (17, 35):
        with pytest.raises(exparse.LimitError, match="max-request-bytes"):
            client.parse_example([bytes(1 << 20)] * mebibytes, ID)
    # The most rows that one record may ask for still fit, and more make just that record bad.
    rows = {
        "v": exparse.RaggedFeature("int64", None, [exparse.RaggedFeature.ValueRowIds("r")], "int64")
    }
    records = [example(v=[1], r=[row]) for row in (2**20 - 1, 2**20)]
    assert client.parse_example(records, rows, on_error="skip").valid.tolist() == [True, False]


def test_nesting_limit(serve):
    with pytest.raises(exparse.InvalidRecordError, match="max-nesting"):
        serve("--max-nesting", 5).client().parse_example([RECORD + b"\x23" * 6 + b"\x24" * 6], ID)


def test_too_many_streams_is_overload_which_is_retried(serve):
    server = serve("--max-streams", 1)
    requests = queue.SimpleQueue()
    with server.channel() as channel:
        held = parse_stream(channel)(iter(requests.get, None))
        eventually(lambda: server.metric("exparse_open_calls") == 1)
        with pytest.raises(exparse.UnavailableError, match="max-streams") as failure:
            server.client(timeout=2).parse_example([RECORD], ID)
        assert failure.value.code == "RESOURCE_EXHAUSTED"
        assert server.metric("exparse_refusals_total", limit="max-streams") > 1
        assert run("health", server.target).returncode == 0
        requests.put(None)
        assert list(held) == []
    assert server.client().parse_example([RECORD], ID)["id"].tolist() == [1]


def test_clients_that_never_read_neither_grow_the_server_nor_starve_others(serve):
    server = serve("--memory-budget", "64MiB")
    # Each small request makes a response of 8 MB.
    greedy = Request(
        config=exparse.Config(filler(1000)).message,
        records=[b""] * 2000,
        skip_bad_records=True,
        encoding="ENCODING_SHARED_BUFFER",
    )
    with server.channel(("grpc.http2.bdp_probe", 0)) as channel:
        stalled = [parse_stream(channel)(itertools.repeat(greedy, 200)) for _ in range(10)]
        eventually(lambda: server.metric("exparse_memory_in_use_bytes") > 32 << 20)
        assert http_get(server.http + "/healthz")[0] == 200
        assert server.client().parse_example([RECORD], ID)["id"].tolist() == [1]
        eventually(lambda: server.metric("exparse_stalled_calls_total"))
        assert server.metric("exparse_memory_in_use_bytes") <= 72 << 20
        assert server.metric("exparse_batches_total", code="OK") < 40
        for call in stalled:
            call.cancel()
    eventually(lambda: server.metric("exparse_memory_in_use_bytes") == 0)


def test_streams_are_slowed_and_not_refused_when_memory_is_short(serve):
    server = serve("--memory-budget", "32MiB")
    request = Request(
        config=exparse.Config(ID).message, records=[example(id=[1], junk=[b"x" * 2_000_000])]
    )
    with server.channel() as channel:
        calls = [parse_stream(channel)(itertools.repeat(request, 10)) for _ in range(6)]
        assert [[response.error.code for response in call] for call in calls] == [[0] * 10] * 6


def test_expired_call_frees_its_memory(serve):
    server = serve()
    with server.channel() as channel, pytest.raises(grpc.RpcError) as failure:
        next(parse_stream(channel)(iter(lambda: time.sleep(1), None), timeout=0.2))
    assert failure.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    eventually(
        lambda: (
            server.metric("exparse_open_calls") == server.metric("exparse_memory_in_use_bytes") == 0
        )
    )

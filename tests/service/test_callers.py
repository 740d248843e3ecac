"""Who sent a failed batch: the caller's name, its trace and the clients' metadata."""

import asyncio
import re

import grpc
import pytest

import exparse
from harness import (
    ID,
    SERVICE,
    eventually,
    example,
    field,
    http_get,
    open_streams,
    request,
    run,
    tfrecord,
)
from proxy import proxy

GOOD, BAD = example(id=[1]), example(id=[b"secret"])
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
TRACEPARENT = {"traceparent": f"00-{TRACE}-00f067aa0ba902b7-01"}


def fail(client, config=ID, **options):
    with pytest.raises(exparse.Error):
        client.parse_example([GOOD, BAD], config, **options)


def failures(server):
    series = re.findall(
        r'^exparse_caller_errors_total{caller="(.*)"} (\d+)$', server.scrape(), re.M
    )
    return {caller: int(count) for caller, count in series if count != "0"}


def logged(server, event, count=1):
    eventually(lambda: len(server.events(event)) >= count)
    return server.events(event)


@pytest.mark.both_transports
def test_a_failure_names_its_caller_and_its_trace(serve, transport, tmp_path):
    exparse.Config(ID).save(tmp_path / "shop.json")
    server = serve("--config-dir", tmp_path)
    client = server.client(caller="checkout")
    client.parse_example([GOOD], "shop")
    fail(client, "shop", metadata=TRACEPARENT)
    assert client.transport == transport
    assert len(list(client.stream([[BAD], [GOOD], [BAD]], "shop", return_errors=True))) == 3
    fail(server.client(caller="caisse é"), "shop")
    fail(server.client(), "shop")

    assert failures(server) == {"checkout": 3, "caisse é": 1, "_unnamed": 1}
    codes = ("OK", "INVALID_ARGUMENT")
    assert [server.metric("exparse_batches_total", config="shop", code=c) for c in codes] == [2, 5]
    first, second, *_ = logged(server, "refused", 5)
    assert (first["caller"], first["config"], first["feature"]) == ("checkout", "shop", "id")
    assert (first["trace_id"], second.get("trace_id")) == (TRACE, None)
    page = http_get(server.http)[1]
    assert "checkout" in page
    assert "secret" not in page + server.log_text() + server.scrape()


@pytest.mark.both_transports
def test_a_streams_metadata_may_be_an_iterator(serve):
    server = serve()
    pairs = iter(TRACEPARENT.items())
    assert (
        len(list(server.client().stream([[BAD]] * 2, ID, return_errors=True, metadata=pairs))) == 2
    )
    assert [event.get("trace_id") for event in logged(server, "refused", 2)] == [TRACE] * 2


def test_a_generated_client_names_itself_by_metadata(serve):
    server = serve()
    with server.channel() as channel, pytest.raises(grpc.RpcError):
        channel.unary_unary(SERVICE + "Parse")(
            request(ID, [BAD]), metadata=[("exparse-caller", "go"), *TRACEPARENT.items()]
        )
    assert [(line["caller"], line["trace_id"]) for line in logged(server, "refused")] == [
        ("go", TRACE)
    ]


@pytest.mark.both_transports
def test_the_async_and_the_cpp_client_name_themselves(serve, tmp_path):
    server = serve()

    async def main():
        async with exparse.AsyncClient(server.target, caller="async") as client:
            with pytest.raises(exparse.InvalidRecordError):
                await client.parse_example([BAD], ID)

    asyncio.run(main())
    exparse.Config(ID).save(tmp_path / "c.json")
    (tmp_path / "bad").write_bytes(tfrecord([BAD]))
    run(
        "parse",
        "--config",
        "c.json",
        "bad",
        "--target",
        server.target,
        "--caller",
        "cpp",
        cwd=tmp_path,
    )
    assert failures(server) == {"async": 1, "cpp": 1}


def test_callers_names_are_bounded_in_number_and_length(serve):
    server = serve()
    client = server.client()
    for number in range(130):
        fail(client, metadata={"exparse-caller": f"{number}" + "x" * 3000})
    counted = failures(server)
    assert (len(counted), counted["_other"]) == (101, 30)
    assert max(map(len, counted)) < 250


def test_an_unknown_name_is_counted_logged_and_shown(serve):
    server = serve()
    fail(server.client(caller="checkout"), "rankre")
    assert server.metric("exparse_batches_total", config="_unknown", code="NOT_FOUND") == 1
    [line] = logged(server, "unknown_config")
    assert (line["caller"], "rankre" in line["cause"]) == ("checkout", True)
    assert "rankre" in http_get(server.http)[1]
    assert "rankre" not in server.scrape()


@pytest.mark.both_transports
def test_a_slow_batch_is_logged_with_the_parts_of_its_time(serve):
    server = serve("--slow-batch", "0.0001")
    server.client(caller="bulk", metadata=TRACEPARENT).parse_example([GOOD] * 100_000, ID)
    line = logged(server, "slow_batch")[0]
    assert (line["caller"], line["trace_id"]) == ("bulk", TRACE)
    parts = [float(line[f"{part}_ms"]) for part in ("queue", "read", "parse", "respond")]
    assert sum(parts) == pytest.approx(float(line["total_ms"]), abs=0.01)


def test_metadata_reaches_a_proxy_and_a_calls_own_comes_first(server):
    seen = []

    def note(_, call):
        seen.append({k: v for k, v in call.invocation_metadata() if k != "user-agent"})

    own = {"Authorization": "Bearer a", "zone": "west"}
    with proxy(server, note) as address, exparse.Client(address, metadata=own) as client:
        client.parse_example([GOOD], ID, metadata=[("zone", "east"), ("span-bin", b"\0")])
        list(client.stream([[GOOD]], ID))
        with pytest.raises(ValueError, match="printable"):
            client.parse_example([GOOD], ID, metadata={"zone": "a\r\nb"})
    assert seen == [
        {"authorization": "Bearer a", "zone": "east", "span-bin": b"\0"},
        {"authorization": "Bearer a", "zone": "west"},
    ]


@pytest.mark.both_transports
def test_a_call_past_the_limit_on_streams_is_a_failed_batch(serve):
    server = serve("--max-streams", 1)
    with server.channel() as channel, open_streams(channel, [request(ID, [GOOD])]):
        eventually(lambda: server.metric("exparse_batches_total", code="OK"))
        fail(server.client(caller="checkout", timeout=0.3))
    assert list(failures(server)) == ["checkout"]
    assert server.metric("exparse_batches_total", code="RESOURCE_EXHAUSTED") > 0


def test_a_name_after_many_records_is_found(serve):
    server = serve()
    with server.channel() as channel, pytest.raises(grpc.RpcError):
        channel.unary_unary(SERVICE + "Parse")(request(ID, [BAD] * 50_000) + field(14, b"go"))
    assert failures(server) == {"go": 1}

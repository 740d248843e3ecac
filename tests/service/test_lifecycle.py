import os
import queue
import signal
import stat
import subprocess

import grpc
import pytest

import exparse
from harness import (
    BINARY,
    ID,
    Request,
    eventually,
    example,
    http_get,
    parse_stream,
    process,
    run,
    sh,
)

pytestmark = pytest.mark.both_transports
CONFIG = exparse.Config(ID).message


def test_sigterm_answers_accepted_batches_and_ends_idle_streams_and_watches(serve):
    server = serve("--shutdown-delay", 2, "--shutdown-grace", 600)
    requests = queue.SimpleQueue()
    big = Request(
        config=exparse.Config({"b": exparse.FixedLenFeature([], "string")}).message,
        records=[example(b=[b"x" * 5_000_000])],
    )
    with server.channel(("grpc.http2.bdp_probe", 0)) as channel:
        watch = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
        assert next(watch) == b"\x08\x01"
        idle = parse_stream(channel)(iter(requests.get, None))
        unread = parse_stream(channel)(iter([big]))  # Its response is stuck until it is read.
        eventually(lambda: server.metric("exparse_batches_total", code="OK") == 1)

        server.process.terminate()
        assert next(watch) == b"\x08\x02"
        assert http_get(server.http + "/readyz")[0] == 503
        assert http_get(server.http + "/healthz")[0] == 200
        for call in (idle, watch):
            with pytest.raises(grpc.RpcError) as end:
                next(call)
            assert end.value.code() == grpc.StatusCode.UNAVAILABLE
        assert len(next(unread).outputs[0].tensor.tensor_content) == 5_000_000
        requests.put(None)
        assert server.process.wait(60) == 0
    assert not server.socket.exists()


def test_grace_period_ends_a_client_that_never_reads(serve):
    server = serve("--shutdown-grace", 0.5)
    with server.channel(("grpc.http2.bdp_probe", 0)) as channel:
        call = parse_stream(channel)(
            iter([Request(config=CONFIG, records=[example(id=[1])] * 100_000)] * 2)
        )
        eventually(lambda: server.metric("exparse_batches_total", code="OK"))
        server.stop()
        call.cancel()


def test_sighup_does_no_harm(serve):
    server = serve()
    server.process.send_signal(signal.SIGHUP)
    server.stop()


def test_address_in_use_is_an_error(serve):
    first = serve()
    for flags in (
        ["--listen", first.target, "--metrics-listen", "127.0.0.1:0"],
        ["--listen", first.tcp, "--metrics-listen", "127.0.0.1:0"],
        ["--listen", "127.0.0.1:0", "--metrics-listen", first.http.removeprefix("http://")],
    ):
        second = run("serve", *flags, timeout=30)
        assert second.returncode == 1
        assert "is in use" in second.stderr
    assert run("health", first.target).returncode == 0


@pytest.mark.parametrize(
    ("host", "reached"), [("[::]", [True, True]), ("0.0.0.0", [True, False])], ids=["both", "ipv4"]
)
def test_wildcards_listen_on_the_families_that_they_name(host, reached):
    # A network namespace of its own keeps the wildcard on loopback.
    script = f"""
        ip link set lo up
        {BINARY} serve --listen '{host}:5000' --metrics-listen '{host}:5001' &
        until {BINARY} health 127.0.0.1:5000 >&2; do sleep 0.05; done
        for port in 5000 5001; do for host in 127.0.0.1 ::1; do
            (: </dev/tcp/$host/$port) && echo 1 || echo 0
        done; done
        kill $!; wait
    """
    isolated = ["unshare", "--net", "--map-root-user"]
    if subprocess.run([*isolated, "ip", "-6", "addr"], capture_output=True).returncode:
        pytest.skip("needs a network namespace with IPv6")
    assert [line == "1" for line in sh(*isolated, "bash", "-c", script).split()] == reached * 2


def test_stale_socket_is_replaced_and_any_other_file_is_kept(serve):
    server = serve()
    server.kill()
    assert server.socket.is_socket()
    assert run("health", server.start().target).returncode == 0
    server.stop()
    server.socket.write_text("precious")
    assert "not a socket" in run("serve", "--listen", server.target, timeout=30).stderr
    assert server.socket.read_text() == "precious"


@pytest.mark.parametrize(("flags", "mode"), [([], 0o660), (["--socket-mode", "600"], 0o600)])
def test_socket_mode(serve, flags, mode):
    assert stat.S_IMODE(serve(*flags).socket.stat().st_mode) == mode


@pytest.mark.parametrize(
    "flags",
    [["--listen", "50051"], ["--threads", "-1"], ["--max-records", "0"], ["--socket-mode", "rw"]],
)
def test_bad_flag_is_an_error(flags):
    done = run("serve", *flags, timeout=30)
    assert done.returncode != 0
    assert flags[0] in done.stderr or flags[1] in done.stderr


def test_flags_come_from_the_environment_unless_given(serve):
    server = serve("--threads", 3, env={"EXPARSE_THREADS": "5", "EXPARSE_MEMORY_BUDGET": "1GB"})
    assert (server.metric("exparse_threads"), server.metric("exparse_memory_budget_bytes")) == (
        3,
        1e9,
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("THREADS", "many"),
        ("MAX_RECORDS", "0"),
        ("MEMORY_BUDGET", "1Xi"),
        ("CACHE_BYTES", "1.5GiB"),
    ],
)
def test_bad_value_in_the_environment_is_an_error(name, value):
    flags = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
    done = run("serve", *flags, env=os.environ | {f"EXPARSE_{name}": value}, timeout=10)
    assert done.returncode == 2
    assert f"EXPARSE_{name}" in done.stderr


def test_threads_follow_affinity_and_text_log_gives_the_ports():
    flags = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
    cpu = min(os.sched_getaffinity(0))
    with process(
        "taskset", "-c", cpu, BINARY, "serve", *flags, stderr=subprocess.PIPE, text=True
    ) as server:
        listening, _, ready = (server.stderr.readline() for _ in range(3))
        assert " threads=1 " in ready
        assert run("health", listening.split("address=")[1].strip()).returncode == 0


def test_log_is_rate_limited_and_holds_no_record_contents(serve):
    server = serve()
    with server.client() as client:
        for _ in range(200):
            client.parse_example(
                [example({"a\nb": [b"secret"]})], {"a\nb": ID["id"]}, ["private"], on_error="skip"
            )
    server_page = http_get(server.http)[1]
    server.stop()  # The log is then whole.
    refused = server.events("refused")
    assert 0 < len(refused) < 100
    assert refused[0]["feature"] == "a\nb"
    assert "secret" not in str(refused)
    assert "private" not in str(refused) + server_page


def test_old_streams_are_ended_and_the_client_does_not_notice(serve):
    server = serve("--max-connection-age", 0.2)

    sent = []

    def batches():
        ended = {"method": "ParseStream", "code": "UNAVAILABLE"}
        while (server.metric("exparse_calls_total", **ended) or 0) < 2:
            sent.append(len(sent))
            yield [example(id=[sent[-1]])]

    assert [result["id"][0] for result in server.client().stream(batches(), ID)] == sent

"""Long runs against real servers on loopback. Each prints what it measured."""

import contextlib
import itertools
import json
import subprocess
import threading
import time
from pathlib import Path

import pytest

import exparse
from harness import (
    BINARY,
    ID,
    LOAD,
    Request,
    eventually,
    example,
    free_port,
    http_get,
    parse_stream,
    process,
    sh,
)

pytestmark = [pytest.mark.soak, pytest.mark.timeout(900)]
MIB = 1 << 20


def load(target, *flags):
    return process(
        LOAD,
        "run",
        target,
        "--json",
        *flags,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    )


def report(generator):
    return json.loads(generator.communicate()[0])


def memory(server, field):
    return (
        int(Path(f"/proc/{server.process.pid}/status").read_text().split(field + ":")[1].split()[0])
        * 1024
    )


@contextlib.contextmanager
def repeating(step, pause):
    """Calls `step` over and over on another thread, and fails if it ever does."""
    done, failures = threading.Event(), []

    def loop():
        try:
            while not done.wait(pause):
                step()
        except Exception as failure:
            failures.append(failure)

    (thread := threading.Thread(target=loop)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert not failures


def assert_no_batch_is_lost(front, replicas):
    """Under load, the replicas are drained and killed in turn."""
    seconds, rate = 100, 200
    common = [
        "--seconds",
        seconds + 60,
        "--count",
        seconds * rate,
        "--rate",
        rate,
        "--verify-every",
        1,
        "--batch",
        32,
    ]
    churning, sent, ids = threading.Event(), [], []

    def stream_numbers():
        def batches():
            while not churning.wait(0.002):
                sent.append(len(sent))
                yield [example(id=[sent[-1]])]

        ids.extend(out["id"][0] for out in exparse.Client(front).stream(batches(), ID))

    with (
        load(front, *common, "--concurrency", 6, "--in-flight", 4) as streams,
        load(front, *common, "--concurrency", 3, "--unary") as calls,
    ):
        with repeating(stream_numbers, 0.1):
            for turn in range(20):
                for offset, end in enumerate(["stop", "kill"]):
                    replica = replicas[(turn + offset) % len(replicas)]
                    time.sleep(1)
                    getattr(replica, end)()
                    replica.start()
            churning.set()
            under_load = streams.poll() is None and calls.poll() is None
            done_ids = eventually(lambda: len(ids))
        reports = [report(streams), report(calls)]
    print("\nfailover:", *reports, f"{done_ids} batches from Python", sep="\n  ")
    assert under_load
    assert [(r["verified"], r["errors"]) for r in reports] == [(seconds * rate, {})] * 2
    assert ids == sent


def test_failover_behind_haproxy(serve, tmp_path):
    ports, front = [free_port() for _ in range(3)], f"127.0.0.1:{free_port()}"
    replicas = [serve(port=port) for port in ports]
    (tmp_path / "haproxy").write_text(
        "defaults\n mode http\n option redispatch\n"
        " timeout connect 1s\n timeout client 60s\n timeout server 60s\n"
        f"listen exparse\n bind {front} proto h2\n balance roundrobin\n"
        + "".join(
            f" server s{port} 127.0.0.1:{port} proto h2 check inter 200ms rise 1 fall 1\n"
            for port in ports
        )
    )
    with process("haproxy", "-f", tmp_path / "haproxy", stderr=subprocess.DEVNULL):
        assert_no_batch_is_lost(front, replicas)


@pytest.mark.both_transports
def test_failover_of_a_sidecar(serve, transport):
    server = serve()
    assert_no_batch_is_lost(server.target, [server])
    received = "exparse_received_batches_total"
    assert server.metric(received, transport=transport) > 0.9 * server.metric(received)


@pytest.mark.both_transports
def test_overload(serve):
    budget = 512 * MIB
    server = serve("--memory-budget", budget)
    shape = ["--batch", 4096, "--verify-every", 20]  # Requests of about 5 MB.

    def capacity():
        return json.loads(
            sh(LOAD, "run", server.target, "--json", *shape, "--concurrency", 4, "--seconds", 5)
        )["records_per_second"]

    before = capacity()
    features = exparse.Config({"f": exparse.FixedLenFeature([1000], "float32")}).message
    greedy = Request(
        config=features,
        records=[b""] * 8000,
        skip_bad_records=True,
        encoding="ENCODING_SHARED_BUFFER",
    )
    stalled, probes, client = [], [], server.client(timeout=60)

    def stall():  # Each asks for responses of 32 MB, and reads none.
        channel = server.channel(("grpc.http2.bdp_probe", 0))
        stalled.append((channel, parse_stream(channel)(itertools.repeat(greedy, 50))))

    def oversize(sizes=itertools.cycle([70 * MIB, 150 * MIB])):  # noqa: B008
        # If it is shed it is sent again, and the timeout may then end during that try.
        refusals = exparse.LimitError, exparse.UnavailableError, exparse.DeadlineExceededError
        with pytest.raises(refusals):
            client.parse_example([bytes(next(sizes))], ID, timeout=5)

    def probe():
        start = time.monotonic()
        sh(BINARY, "health", server.target)
        assert http_get(server.http + "/metrics")[0] == 200
        probes.append(time.monotonic() - start)

    offered = [
        *shape,
        "--seconds",
        60,
        "--rate",
        2 * before / 4096,
        "--timeout",
        60,
    ]  # Twice, in each of two.
    with (
        repeating(stall, 1),
        repeating(oversize, 2),
        repeating(probe, 0.25),
        load(server.target, *offered, "--concurrency", 96, "--in-flight", 2) as streams,
        load(server.target, *offered, "--concurrency", 96, "--unary") as calls,
    ):
        reports = [report(streams), report(calls)]
    for channel, _ in stalled:
        channel.close()
    peak, after = memory(server, "VmHWM"), capacity()
    print(
        f"\noverload: peak {peak / MIB:.0f} MiB, {peak / budget:.2f}x the budget",
        f"slowest of {len(probes)} probes {max(probes):.2f} s",
        f"records/s before {before:.0f}, after {after:.0f}",
        f"{server.metric('exparse_refusals_total'):.0f} refusals, "
        f"{server.metric('exparse_stalled_calls_total'):.0f} stalled calls cut",
        *reports,
        sep="\n  ",
    )
    assert peak <= 1.25 * budget
    assert all(r["batches"] > 0 and "DATA_LOSS" not in r["errors"] for r in reports)
    assert min(r["batches"] for r in reports) > max(r["batches"] for r in reports) / 4
    assert after > before / 2
    eventually(lambda: server.metric("exparse_memory_in_use_bytes") == 0)


@pytest.mark.both_transports
@pytest.mark.parametrize("budget", [[], ["--memory-budget", "256MiB"]], ids=["default", "256MiB"])
def test_one_record_calls_beside_four_senders_of_60_megabytes(serve, budget):
    server = serve(*budget)
    # With 1.2 KB a record, which is parsed and not just passed over.
    bulk = ["--batch", 50_000, "--seconds", 24, "--concurrency", 2, "--verify-every", 1000]
    with load(server.target, *bulk) as streams, load(server.target, *bulk, "--unary") as calls:
        eventually(lambda: (server.metric("exparse_examples_total") or 0) > 500_000, 60)
        small = ["--unary", "--batch", 1, "--rate", 100, "--seconds", 15]
        latency = json.loads(sh(LOAD, "run", server.target, "--json", *small))
        reports = [report(streams), report(calls)]
    print(f"\nbeside bulk, peak {server.peak_mib()} MiB:", latency, *reports, sep="\n  ")
    assert (latency["batches"], latency["errors"]) == (1500, {})
    assert all(r["batches"] > 0 for r in reports)


def test_soak_with_config_churn(serve, tmp_path):
    versions, transports = itertools.count(), itertools.cycle([False, True])

    def rewrite():
        exparse.Config({f"v{next(versions)}": exparse.VarLenFeature("int64")} | ID).save(
            tmp_path / "new"
        )
        (tmp_path / "new").rename(tmp_path / "named.pbtxt")

    def churn():
        with server.client(shared_memory=next(transports)) as client:
            client.parse_example([example(id=[1])], "named")
            client.parse_example(
                [b""], {f"c{next(versions)}": exparse.VarLenFeature("int64") for _ in range(40)}
            )
            server.scrape()

    rewrite()
    start = time.monotonic()
    server = serve("--config-dir", tmp_path, "--cache-bytes", "4MiB", "--shared-memory", True)
    print(
        f"\nsoak: ready in {1000 * (time.monotonic() - start):.0f} ms",
        f"and idle at {memory(server, 'VmRSS') / 1e6:.1f} MB",
    )
    samples = []
    with (
        repeating(rewrite, 1.7),
        repeating(churn, 0.1),
        load(
            server.target,
            "--seconds",
            600,
            "--rate",
            200,
            "--concurrency",
            4,
            "--workload",
            "multi_hot",
        ) as generator,
    ):
        for _ in range(59):
            time.sleep(10)
            samples.append(
                [
                    server.metric(f"process_{name}")
                    for name in ("resident_memory_bytes", "threads", "open_fds")
                ]
            )
        assert report(generator)["errors"] == {}
    early, late = (
        [max(column) for column in zip(*part, strict=True)]
        for part in (samples[6:18], samples[-12:])
    )
    print(f"  most bytes, threads and descriptors in minutes 2-3: {early}; in minutes 9-10: {late}")
    print(
        f"  {server.metric('exparse_config_reloads_total'):.0f} reloads,",
        f"{server.metric('exparse_config_cache_evictions_total'):.0f} evictions",
    )
    assert late[0] <= 1.1 * early[0]
    assert late[1] <= early[1] + 2
    assert late[2] <= early[2] + 3

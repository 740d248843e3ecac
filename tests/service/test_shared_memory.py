"""No client can harm the server, or another client, through shared memory."""

import contextlib
import fcntl
import os
import random
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from exparse import FixedLenFeature, VarLenFeature
from harness import ID, Response, eventually, example, field, process, request
from shm_connection import (
    ANSWER,
    CALL,
    CONTROL_MESSAGE,
    OFFER,
    STREAM_BATCH,
    TAKEN,
    WRITTEN,
    ShmConnection,
)

MIB = 1 << 20
SMALL = request(ID, [example(id=[7])])
# Some tenths of a second of parsing.
LONG = request({"a": VarLenFeature("int64")}, [field(1, b"\x0a\x00" * 25_000_000)])
DEADLINE_EXCEEDED = 4


@pytest.fixture
def transport():
    return "shared_memory"


@pytest.fixture
def tight(serve):
    return lambda *flags: serve("--memory-budget", "256MiB", "--threads", 2, *flags)


def assert_well(server):
    with server.client() as client:
        assert client.parse_example([example(id=[7])], ID)["id"] == [7]
        assert client.transport == "shared_memory"


def assert_all_is_given_back(server):
    held = "exparse_memory_in_use_bytes", "exparse_open_calls", "exparse_shared_memory_bytes"
    eventually(lambda: not any(map(server.metric, held)))


def asking_for(floats, records):
    return request({"a": FixedLenFeature([floats], "float32")}, [b""] * records) + b"\x30\x01"


def test_carries_the_messages_of_grpc(server):
    with ShmConnection(server) as connection, server.channel() as channel:
        room = len(connection.ring)
        for size in (0, room - 100, room, room + 1, 3 * room + 17):
            body = request({"b": VarLenFeature("string")}, [example(b=[random.randbytes(size)])])
            by_grpc = channel.unary_unary("/exparse.v1.ParserService/Parse")(body)
            assert connection.receive(connection.send(body)) == by_grpc
        assert "neither config nor" in connection.call(b"").error.message


def test_client_that_rewrites_its_region_during_a_parse(server):
    features = {"a": VarLenFeature("int64"), "b": VarLenFeature("string")}
    body = request(features, [example(a=list(range(200)), b=[b"word"] * 50)] * 500)
    with ShmConnection(server) as connection:
        bytes_in_ring, done = np.frombuffer(connection.region, np.uint8), threading.Event()

        def scribble():
            numbers = np.random.default_rng(0)
            while not done.is_set():
                bytes_in_ring[numbers.integers(0, len(body), 20)] = numbers.integers(0, 256, 20)

        (scribbler := threading.Thread(target=scribble)).start()
        try:
            sizes = {len(connection.receive(connection.send(body))) for _ in range(150)}
        finally:
            done.set()
            scribbler.join()
        assert len(sizes) > 1
        assert connection.call(SMALL).outputs[0].name == "id"


def test_parse_reads_a_private_copy(server):
    with ShmConnection(server) as connection:
        before = server.metric("exparse_received_bytes_total")
        connection.send(LONG)
        eventually(lambda: server.metric("exparse_received_bytes_total") > before)
        connection.ring[4096:] = b"\xff" * (len(connection.ring) - 4096)
        assert not Response.FromString(connection.receive()).HasField("error")


LIES = {
    "more written than the message has": [(CALL, 11, 10)],
    "more written than the ring holds": [(CALL, 2 * MIB, 4 * MIB)],
    "a position near 2^64": [(CALL, 2**64 - 1, 2**64 - 1)],
    "a position that falls": [(CALL, 10, 20), (WRITTEN, 5)],
    "a position past the end": [(CALL, 10, 20), (WRITTEN, 21)],
    "two requests at once": [(CALL, 10, 20), (STREAM_BATCH, 10, 20)],
    "more with no request": [(WRITTEN, 1)],
    "taken with no answer": [(TAKEN, 1)],
    "the server's control messages": [(OFFER,), (ANSWER, 1, 1)],
    "an unknown kind": [(99, 1, 1)],
}


@pytest.mark.parametrize("lie", LIES)
def test_lie_ends_the_connection_and_frees_the_region(server, lie):
    with ShmConnection(server) as connection:
        connection.ring[:] = b"x" * len(connection.ring)
        connection.socket.sendall(
            b"".join(CONTROL_MESSAGE.pack(*(*control, 0, 0, 0)[:4]) for control in LIES[lie])
        )
        assert connection.control() is None
        assert connection.resident_bytes() == 0
    assert_well(server)


def test_taking_more_than_was_written_ends_the_connection(server):
    with ShmConnection(server) as connection:
        connection.send(asking_for(1000, 1000))
        connection.send_control(TAKEN, connection.control()[2])
        assert {control[0] for control in iter(connection.control, None)} <= {WRITTEN}


@pytest.mark.parametrize("size", [64 * MIB + 1, 2**64 - 1])
def test_oversized_request_is_refused_before_it_is_sent(server, size):
    with ShmConnection(server) as connection:
        connection.send_control(CALL, len(connection.ring), size)
        assert Response.FromString(connection.receive()).error.limit == "max-request-bytes"
        assert not connection.call(SMALL).HasField("error")


def test_region_cannot_be_resized_or_sealed(server):
    with ShmConnection(server) as connection:
        for size in (0, 4096, 2 * len(connection.region)):
            with pytest.raises(PermissionError):
                os.ftruncate(connection.file, size)
        with pytest.raises(PermissionError):
            fcntl.fcntl(connection.file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE)
        connection.region.madvise(9)  # MADV_REMOVE: its pages go, and the server gets fresh ones.
        assert not connection.call(SMALL).HasField("error")


def test_descriptors_that_a_client_passes_are_not_kept(server):
    with ShmConnection(server) as connection:
        before = server.metric("process_open_fds")
        for _ in range(20):
            socket.send_fds(
                connection.socket, [CONTROL_MESSAGE.pack(CALL, 0, 0, 0)], [connection.file] * 50
            )
            connection.receive()
        assert server.metric("process_open_fds") < before + 10


def test_no_other_clients_bytes_appear_in_a_region(server):
    secret = b"<another client's value>"
    strings = {"b": VarLenFeature("string"), "a": FixedLenFeature([3], "int64", [1, 2, 3])}
    with ShmConnection(server) as connection, server.client() as other:
        for size in (1, 50, 3000, 40_000):
            other.parse_example([example(b=[secret] * size)], strings)
            with ShmConnection(server) as fresh:
                assert not any(fresh.ring)
            for encoding in range(3):
                body = request(strings, [example(b=[b"x" * 21] * size)]) + bytes([8 << 3, encoding])
                assert (
                    secret[:8]
                    not in connection.receive(connection.send(body)) + connection.region[:]
                )


def test_silent_senders_lose_their_slots(tight):
    server = tight("--max-streams", 4)
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(ShmConnection(server)) for _ in range(4)]
        for connection in connections:
            connection.send_control(CALL, 10, 60 * MIB)
        eventually(lambda: server.metric("exparse_open_calls") == 4)
        assert_well(server)
        assert any(connection.control() is None for connection in connections)
    assert_all_is_given_back(server)


def test_stalled_readers_give_way(tight):
    server = tight()
    with contextlib.ExitStack() as stack:
        for _ in range(30):
            stack.enter_context(ShmConnection(server)).send(asking_for(100_000, 100))
        eventually(lambda: server.metric("exparse_memory_in_use_bytes") > 150 * MIB)
        with server.client(timeout=3) as client:
            for _ in range(10):
                client.parse_example([example(id=[7])], ID)
            large = {"a": FixedLenFeature([100_000], "float32")}
            client.parse_example([b""] * 230, large, on_error="skip", timeout=30)
        assert server.metric("exparse_stalled_calls_total")
        assert server.metric("exparse_memory_in_use_bytes") <= 256 * MIB
    assert_all_is_given_back(server)


def test_client_that_never_reads_its_control_messages_is_dropped(server):
    with ShmConnection(server) as connection, pytest.raises(ConnectionError):
        for _ in range(20_000):
            connection.send_control(CALL)
            time.sleep(0.0005)
    assert_well(server)


def test_resident_memory_under_large_batches(tight):
    server, records = tight(), [example(id=[1], other=[bytes(40_000)])] * 1000
    with server.client(timeout=120) as client, ThreadPoolExecutor(16) as pool:
        results = list(pool.map(lambda _: client.parse_example(records, ID), range(48)))
    assert [len(result["id"]) for result in results] == [1000] * 48
    assert server.metric("exparse_received_batches_total", transport="grpc") == 0
    assert server.peak_mib() <= 256 + 64


def test_deadline_and_death_stop_a_parse(serve):
    server = serve("--threads", 1)
    with ShmConnection(server) as connection:
        assert connection.call(LONG, microseconds=1000).error.code == DEADLINE_EXCEEDED
        connection.send(LONG)
        eventually(lambda: server.metric("exparse_received_bytes_total") == 2 * len(LONG))
    assert_all_is_given_back(server)
    ended = "DEADLINE_EXCEEDED", "CANCELLED", "OK"
    assert [server.metric("exparse_calls_total", code=code) for code in ended] == [1, 1, 0]


def test_small_call_passes_a_long_one(serve):
    server = serve("--threads", 1)
    with ShmConnection(server) as long, ShmConnection(server) as small:
        long.send(request({"a": VarLenFeature("int64")}, [b"\x0a\x00" * 30_000_000]))
        eventually(lambda: server.metric("exparse_received_bytes_total"))
        small.call(SMALL)
        assert server.metric("exparse_batches_total", code="OK") == 1


KILLED = """
import exparse, sys
client, features = exparse.Client(sys.argv[1]), {"a": exparse.FixedLenFeature([9999], "int64")}
while True:
    client.parse_example([bytes(20_000)] * 200, features, on_error="skip")
"""


def test_clients_that_die_in_mid_call(serve):
    server = serve()
    for _ in range(5):
        enough = server.metric("exparse_batches_total", code="OK") + 2
        with process(sys.executable, "-c", KILLED, server.target):
            eventually(lambda n=enough: server.metric("exparse_batches_total", code="OK") > n)
    assert_all_is_given_back(server)
    assert_well(server)


def test_regions_count_against_the_budget_and_idle_ones_are_given_back(tight):
    server = tight()
    with contextlib.ExitStack() as stack:
        connections = []
        while (connection := stack.enter_context(ShmConnection(server))).file is not None:
            connections.append(connection)
            connection.ring[:] = b"x" * len(connection.ring)
        total = sum(len(connection.region) for connection in connections)
        assert 16 * MIB < total <= 32 * MIB
        with server.client() as client:
            assert client.parse_example([example(id=[7])], ID)["id"] == [7]
        assert server.metric("exparse_shared_memory_refusals_total") >= 1
        assert_all_is_given_back(server)
        assert not any(connection.resident_bytes() for connection in connections)
    with ShmConnection(server) as connection:
        eventually(lambda: server.metric("exparse_memory_in_use_bytes") == len(connection.region))


def test_out_of_descriptors(serve):
    server = serve(files=64)
    with contextlib.ExitStack() as stack:
        for _ in range(80):
            stack.enter_context(socket.socket(socket.AF_UNIX)).connect(f"{server.socket}.shm")
        eventually(lambda: server.metric("exparse_refused_connections_total"))
    assert_all_is_given_back(server)
    assert_well(server)


def test_drain_leaves_the_last_answer_and_waits_for_no_staller(serve):
    server = serve()
    with (
        ShmConnection(server) as answered,
        ShmConnection(server) as reader,
        ShmConnection(server) as sender,
        ShmConnection(server) as busy,
    ):
        answered.send(SMALL)
        reader.send(asking_for(1000, 1000))
        sender.send_control(CALL, 1, 2)
        busy.send(LONG)
        start = time.monotonic()
        server.stop()
        assert time.monotonic() - start < 15  # The grace is 20 seconds.
        for connection in answered, busy:
            assert Response.FromString(connection.receive()).outputs
    assert not os.path.exists(f"{server.socket}.shm")


def test_listener_is_never_more_open_than_grpcs(serve):
    server = serve("--socket-mode", "640")
    assert os.stat(f"{server.socket}.shm").st_mode == server.socket.stat().st_mode
    server.socket.chmod(0o600)
    with ShmConnection(server) as connection:
        assert connection.file is None
    assert "stricter" in eventually(lambda: server.events("shared_memory_off"))[0]["cause"]


def test_server_whose_listener_is_blocked_serves_grpc(serve):
    server = serve()
    server.stop()
    open(f"{server.socket}.shm", "w").close()
    with server.start().client() as client:
        client.parse_example([example(id=[7])], ID)
        assert client.transport == "grpc"
    assert "not a socket" in server.events("shared_memory_off")[0]["cause"]

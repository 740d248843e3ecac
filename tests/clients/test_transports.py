"""When the clients use shared memory, and that a caller cannot tell but by asking."""

import asyncio
import os
import pickle
import signal
import socket
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import exparse
from exparse import extension
from exparse.remote import fork, response
from harness import ID, Server, eventually, example, process, request, sh

pytestmark = pytest.mark.skipif(not extension.is_installed(), reason="needs the whole package")
RECORDS = [example(id=[7])]
MIXED = {
    "id": exparse.FixedLenFeature([], "int64"),
    "tags": exparse.VarLenFeature("string"),
    "rows": exparse.RaggedFeature("float32"),
}


@pytest.fixture
def transport():
    return "shared_memory"


def mixed(number, size=3):
    return [example(id=[number], tags=[b"%d" % number] * size, rows=[0.5] * size)] * 2


def transport_to(target, **options):
    with exparse.Client(target, **options) as client:
        assert client.transport is None
        assert client.parse_example(RECORDS, ID)["id"] == [7]
        return client.transport


def test_every_kind_of_call_takes_it_unasked(serve):
    server = serve()

    async def main():
        async with exparse.AsyncClient(server.target) as client:
            await client.parse_example(RECORDS, ID)
            assert len([out async for out in client.stream([RECORDS] * 2, ID)]) == 2
            return client.transport

    assert asyncio.run(main()) == transport_to(f"unix://{server.socket}") == "shared_memory"
    assert len(list(pickle.loads(pickle.dumps(server.client())).stream([RECORDS] * 2, ID))) == 2
    assert server.metric("exparse_received_batches_total", transport="shared_memory") == 6
    assert server.metric("exparse_received_batches_total", transport="grpc") == 0
    eventually(lambda: server.metric("exparse_calls_total", method="ParseStream", code="OK") == 2)


def test_grpc_serves_where_it_is_not_wanted_or_not_there(server, serve):
    assert transport_to(server.target, shared_memory=False) == "grpc"
    assert transport_to(server.tcp) == "grpc"
    assert transport_to(serve("--shared-memory", "false").target) == "grpc"


def test_tls_has_none(serve, tmp_path):
    key = ["-newkey", "rsa:2048", "-nodes", "-keyout", tmp_path / "key"]
    sh("openssl", "req", "-x509", *key, "-subj", "/CN=localhost", "-out", tmp_path / "ca")
    server = serve("--tls-cert", tmp_path / "ca", "--tls-key", tmp_path / "key")
    assert transport_to(server.target, tls=exparse.Tls(tmp_path / "ca")) == "grpc"
    assert not os.path.exists(f"{server.socket}.shm")


@pytest.mark.integration
@pytest.mark.parametrize("name", ["proxy", "s"], ids=["beside", "in its place"])
def test_proxy_is_not_bypassed(serve, tmp_path, name):
    server = serve()
    front, back = server.socket.with_name(name), server.socket.with_name("moved")
    server.socket.rename(back)
    (tmp_path / "haproxy").write_text(
        f"listen exparse\n bind unix@{front}\n server s unix@{back}\n"
    )
    with process("haproxy", "-q", "-f", tmp_path / "haproxy"):
        eventually(front.exists)
        assert transport_to(f"unix:{front}") == "grpc"


@pytest.mark.parametrize(
    "says", [None, b"", b"HTTP/1.1 400 Bad Request\r\n\r\n" * 2, b"\1" + bytes(31)]
)
def test_stranger_at_the_listener_is_passed_over(serve, says):
    server = serve("--shared-memory", "false")
    with socket.socket(socket.AF_UNIX) as stranger, ThreadPoolExecutor() as pool:
        stranger.bind(f"{server.socket}.shm")
        stranger.listen()
        found = pool.submit(transport_to, server.target)
        with stranger.accept()[0] as connection:
            found.result() if says is None else connection.sendall(says)
        assert found.result() == "grpc"


def test_client_returns_to_it_after_a_restart(serve):
    server = serve()
    with server.client() as client:
        for end in server.kill, server.stop, None:
            assert client.parse_example(RECORDS, ID)["id"] == [7]
            assert client.transport == "shared_memory"
            if end:
                end()
                server.start()


def test_result_owns_its_memory(serve):
    server = serve()
    client = server.client()
    results = [client.parse_example(mixed(number), MIXED) for number in range(5)]
    expected = [exparse.to_list(exparse.parse_example(mixed(n), MIXED)) for n in range(5)]
    client.close()
    server.kill()
    if (child := os.fork()) == 0:
        os._exit(list(map(exparse.to_list, results)) != expected)
    assert os.waitpid(child, 0)[1] == 0
    assert list(map(exparse.to_list, results)) == expected


@pytest.mark.parametrize("size", [0, 3, 70_000])
def test_both_readers_of_a_response_agree(server, size):
    body = request(MIXED, mixed(1, size or 1)[: size and 2]) + b"\x40\x02\x48\x01"
    with server.channel() as channel:
        data = channel.unary_unary("/exparse.v1.ParserService/Parse")(body)
    native, plain = response.read(data), response.read_with_numpy(data)
    assert native[1:] == plain[1:]
    for ours, theirs in zip(native[0], plain[0], strict=True):
        assert (type(ours), ours.dtype, ours.shape) == (type(theirs), theirs.dtype, theirs.shape)
        assert np.array_equal(ours, theirs)
        if isinstance(ours, np.ndarray):
            assert ours.flags.writeable == theirs.flags.writeable


def test_threads_get_their_own_answers(client):
    def ask(number):
        out = client.parse_example(mixed(number, 1 + number % 7 * 30_000), MIXED)
        return out["id"][1], out["tags"].values[-1]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(100))) == [(n, b"%d" % n) for n in range(100)]


def test_idle_client_holds_nothing_and_slow_stream_is_parsed_once(serve):
    server = serve()
    with server.client() as client:
        results = client.stream([RECORDS] * 3, ID)
        next(results)
        client.parse_example(RECORDS, ID)
        eventually(lambda: server.metric("exparse_shared_memory_regions") == 1)
        assert len(list(results)) == 2
        assert client.parse_example(RECORDS, ID)["id"] == [7]
        assert client.transport == "shared_memory"
    assert server.metric("exparse_examples_total") == 5


def test_answer_in_a_revoked_region_is_never_used(serve):
    server = serve("--memory-budget", "16MiB")
    with server.client() as client:
        results = client.stream([mixed(n, 500) for n in (1, 2, 3)], MIXED)
        next(results)
        # Other clients crowd it out, with its second answer still in its region.
        crowd = [socket.socket(socket.AF_UNIX) for _ in range(40)]
        time.sleep(1.1)
        for other in crowd:
            other.connect(f"{server.socket}.shm")
        eventually(lambda: server.metric("exparse_open_calls") == 0)
        assert [out["tags"].values[-1] for out in results] == [b"2", b"3"]
        for other in crowd:
            other.close()


BURST = """
import asyncio, os, resource, sys, exparse
resource.setrlimit(resource.RLIMIT_NOFILE, (int(sys.argv[2]),) * 2)
features = {"id": exparse.FixedLenFeature([], "int64", 7)}
async def main():
    async with exparse.AsyncClient(sys.argv[1]) as client:
        results = await asyncio.gather(*(client.parse_example([b""], features) for _ in range(300)))
        print(sum(out["id"][0] for out in results), len(os.listdir("/proc/self/fd")))
asyncio.run(main())
"""


@pytest.mark.parametrize("limit", [48, 1024])
def test_burst_of_calls_takes_few_descriptors(server, limit):
    total, descriptors = map(int, sh(sys.executable, "-c", BURST, server.target, limit).split())
    assert total == 7 * 300
    assert descriptors < 64


def regions_here():
    return Path("/proc/self/maps").read_text().count("memfd:exparse")


def test_connections_to_a_dead_server_are_let_go(serve):
    server, before = serve(), regions_here()

    async def main():
        async with exparse.AsyncClient(server.target) as client:
            await asyncio.gather(*(client.parse_example(RECORDS, ID) for _ in range(20)))
            assert regions_here() > before + 10
            server.kill()
            server.start()
            await client.parse_example(RECORDS, ID)
            assert regions_here() <= before + 1

    asyncio.run(main())


def test_async_stream_moves_while_its_source_waits(serve):
    server = serve()

    async def batches():
        for number in range(1, 4):
            yield [example(id=[number], other=[bytes(3 << 20)])]
            await asyncio.to_thread(
                eventually, lambda n=number: server.metric("exparse_examples_total") == n, 10
            )

    async def main():
        async with exparse.AsyncClient(server.target) as client:
            return [out["id"][0] async for out in client.stream(batches(), ID)]

    assert asyncio.run(main()) == [1, 2, 3]


def test_process_that_cannot_use_grpc_outlives_a_restart(serve, monkeypatch):
    server = serve()
    with server.client() as client:
        client.parse_example(RECORDS, ID)
        server.stop()
        monkeypatch.setattr(fork, "_inherited_calls", True)
        (restart := threading.Timer(0.2, server.start)).start()
        assert client.parse_example(RECORDS, ID)["id"] == [7]
        restart.join()


def test_close_and_signals_end_a_wait(serve):
    server = serve()
    client = server.client()
    client.parse_example(RECORDS, ID)
    server.process.send_signal(signal.SIGSTOP)
    os.waitpid(server.process.pid, os.WUNTRACED)
    try:
        with pytest.raises(exparse.DeadlineExceededError, match="did not answer in time"):
            client.parse_example(RECORDS, ID, timeout=0.2)
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            client.parse_example(RECORDS, ID)
        threading.Timer(0.2, client.close).start()
        with pytest.raises(exparse.ClosedError):
            client.parse_example(RECORDS, ID)
    finally:
        server.process.send_signal(signal.SIGCONT)


# All that it needs is loaded before it gives up its rights.
CONTAINER = """
import os, socket, sys, exparse
client = exparse.Client("unix:/s")
features = {"id": exparse.FixedLenFeature([], "int64", 7)}
exparse.parse_example([b""], features)
os.chroot(sys.argv[1])
os.setgroups([int(sys.argv[2])])
os.setresgid(4001, 4001, 4001)
os.setresuid(4001, 4001, 4001)
if socket.socket(socket.AF_UNIX).connect_ex("/s.shm"):
    print("shut out")
else:
    print(client.parse_example([b""], features)["id"][0], client.transport)
"""


@pytest.mark.integration
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run programs as other users")
def test_between_users_who_share_only_the_folder():
    """The client sees the folder at another path, and has no /proc and no /dev/shm."""
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 4000, 4242)
        Path(folder).chmod(0o2775)  # As fsGroup leaves a volume.
        server = Server(folder, user=4000).start()
        try:
            assert sh(sys.executable, "-c", CONTAINER, folder, 4242) == "7 shared_memory\n"
            assert sh(sys.executable, "-c", CONTAINER, folder, 4243) == "shut out\n"
        finally:
            server.stop()


@pytest.mark.integration
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run programs as other users")
def test_listener_of_another_user_is_not_used(serve):
    server = serve("--shared-memory", "false")
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 4000, 4000)
        impostor = Server(folder, user=4000).start()
        try:
            os.link(f"{impostor.socket}.shm", f"{server.socket}.shm")
            assert transport_to(server.target) == "grpc"
        finally:
            impostor.stop()

"""With no server, a client says once what it is waiting for, and names the cause in its error."""

import asyncio
import socket
import socketserver
import sys
import threading

import pytest

import exparse
from exparse.remote.outage import plain_cause
from harness import ID, eventually, example, free_port, process, sh

pytestmark = pytest.mark.both_transports
RECORDS = [example(id=[1])]


def call(target):
    exparse.Client(target, timeout=1.5).parse_example(RECORDS, ID)


def stream(target):
    list(exparse.Client(target, timeout=1.5).stream([RECORDS], ID))


def async_stream(target):
    async def main():
        async with exparse.AsyncClient(target, timeout=1.5) as client:
            await anext(client.stream([RECORDS], ID))

    asyncio.run(main())


@pytest.mark.parametrize("work", [call, stream, async_stream])
def test_warns_once_and_names_the_cause(server, caplog, work):
    target = f"{server.target}-tls_absent"
    with pytest.raises(exparse.UnavailableError) as failure:
        work(target)
    cause = f"{target}: no such socket (No such file or directory)"
    assert str(failure.value) == f"cannot reach the server at {cause}"
    assert caplog.messages == [f"waiting for the exparse server at {cause}"]


def test_warns_again_only_in_another_outage(serve, caplog):
    server = serve()
    client = server.client()
    for outages in (1, 2):
        client.parse_example(RECORDS, ID)
        server.stop()
        for _ in range(2):
            with pytest.raises(exparse.UnavailableError):
                client.parse_example(RECORDS, ID, timeout=1)
        assert len(caplog.messages) == outages
        server.start()


def test_warning_reaches_stderr_while_a_silent_server_is_awaited(tmp_path):
    program = "import exparse, sys; exparse.Client(sys.argv[1], timeout=600).list_configs()"
    with socket.create_server(("127.0.0.1", 0)) as silent, (tmp_path / "log").open("w") as log:
        target = f"127.0.0.1:{silent.getsockname()[1]}"
        with process(sys.executable, "-c", program, target, stderr=log):
            assert eventually(lambda: f"{target}: no answer yet" in (tmp_path / "log").read_text())


def cause_of(target, **options):
    with pytest.raises(exparse.UnavailableError) as failure:
        exparse.Client(target, timeout=1, **options).list_configs()
    return str(failure.value)


def test_refused_connection():
    assert ": connection refused" in cause_of(f"127.0.0.1:{free_port()}")


def test_name_that_does_not_resolve():
    class NoSuchName(socketserver.BaseRequestHandler):
        def handle(self):
            query, sock = self.request
            sock.sendto(query[:2] + b"\x81\x83" + query[4:], self.client_address)

    # The target names its own DNS server, so that no query leaves the machine.
    with socketserver.UDPServer(("127.0.0.1", 0), NoSuchName) as dns:
        threading.Thread(target=dns.serve_forever, daemon=True).start()
        cause = cause_of(f"dns://127.0.0.1:{dns.server_address[1]}/exparse.invalid:1")
        dns.shutdown()
    assert ": name not resolved" in cause


def test_tls_to_a_plain_server(server, tmp_path):
    key = ["-newkey", "rsa:2048", "-nodes", "-keyout", tmp_path / "key"]
    sh("openssl", "req", "-x509", *key, "-subj", "/CN=localhost", "-out", tmp_path / "ca")
    assert "TLS" in cause_of(server.tcp, tls=exparse.Tls(tmp_path / "ca"))


def test_denied_socket():
    # Tests may run as root, whom no socket refuses.
    message = "connections to all backends failing; last error: UNKNOWN: unix:/s: Permission denied"
    assert plain_cause(message, "unix:/s") == "permission denied (Permission denied)"

import tempfile

import pytest

from harness import Server


@pytest.fixture
def serve():
    """Starts servers, and requires each that still runs at the end to stop cleanly."""
    servers = []
    # A socket's path must be short, and pytest's own folders are not.
    with tempfile.TemporaryDirectory() as folder:

        def start(*flags, **options):
            servers.append(Server(tempfile.mkdtemp(dir=folder), *flags, **options))
            return servers[-1].start()

        yield start
        for server in servers:
            if server.process.returncode is None:
                server.stop()


@pytest.fixture(scope="session")
def server():
    with tempfile.TemporaryDirectory() as folder:
        shared = Server(folder).start()
        yield shared
        shared.stop()


@pytest.fixture(scope="session")
def client(server):
    with server.client() as connected:
        yield connected

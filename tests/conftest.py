import tempfile

import pytest

from exparse import extension
from harness import Server


def pytest_generate_tests(metafunc):
    if "road" in metafunc.fixturenames and metafunc.definition.get_closest_marker("both_roads"):
        roads = ["grpc", "shared_memory"] if extension.is_installed() else ["grpc"]
        metafunc.parametrize("road", roads, indirect=True)


@pytest.fixture
def road(request):
    """What the servers offer on their Unix sockets: gRPC alone, unless a test is for both roads."""
    return getattr(request, "param", "grpc")


def environment(road):
    return {"EXPARSE_SHARED_MEMORY": str(road == "shared_memory")}


@pytest.fixture
def serve(road):
    """Starts servers, and requires each that still runs at the end to stop cleanly."""
    servers = []
    # A socket's path must be short, and pytest's own folders are not.
    with tempfile.TemporaryDirectory() as folder:

        def start(*flags, env=None, **options):
            own = tempfile.mkdtemp(dir=folder)
            servers.append(Server(own, *flags, env=environment(road) | (env or {}), **options))
            return servers[-1].start()

        yield start
        for server in servers:
            if server.process.returncode is None:
                server.stop()


@pytest.fixture(scope="session")
def servers():
    """One for each road, started on first use."""
    started = {}
    with tempfile.TemporaryDirectory() as folder:

        def get(road):
            if road not in started:
                started[road] = Server(tempfile.mkdtemp(dir=folder), env=environment(road)).start()
            return started[road]

        yield get
        for server in started.values():
            server.stop()


@pytest.fixture
def server(servers, road):
    return servers(road)


@pytest.fixture
def client(server):
    with server.client() as connected:
        yield connected


@pytest.fixture(scope="session")
def tf():
    import tensorflow

    return tensorflow

import signal
import tempfile

import pytest

import exparse
from exparse import extension
from exparse.specs import resolve
from harness import Server, sh


def pytest_configure():
    # A shell ignores SIGINT in its background jobs, and their children inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_generate_tests(metafunc):
    if "transport" in metafunc.fixturenames and metafunc.definition.get_closest_marker(
        "both_transports"
    ):
        transports = ["grpc", "shared_memory"] if extension.is_installed() else ["grpc"]
        metafunc.parametrize("transport", transports, indirect=True)


@pytest.fixture(autouse=True)
def forget_config_ids():
    """A client sends an ID that an earlier test learned, and a new server counts that as a miss."""
    for config in list(resolve._by_content.values()):
        config.id = None


@pytest.fixture
def transport(request):
    """What the servers offer on Unix sockets: gRPC alone, unless a test is for both transports."""
    return getattr(request, "param", "grpc")


def environment(transport):
    return {"EXPARSE_SHARED_MEMORY": str(transport == "shared_memory")}


@pytest.fixture
def serve(transport):
    """Starts servers, and requires each that still runs at the end to stop cleanly."""
    servers = []
    # A socket's path must be short, and pytest's own folders are not.
    with tempfile.TemporaryDirectory() as folder:

        def start(*flags, env=None, **options):
            own = tempfile.mkdtemp(dir=folder)
            servers.append(Server(own, *flags, env=environment(transport) | (env or {}), **options))
            return servers[-1].start()

        yield start
        for server in servers:
            if server.process.returncode is None:
                server.stop()


@pytest.fixture(scope="session")
def servers():
    """One for each transport, started on first use."""
    started = {}
    with tempfile.TemporaryDirectory() as folder:

        def get(transport):
            if transport not in started:
                started[transport] = Server(
                    tempfile.mkdtemp(dir=folder), env=environment(transport)
                ).start()
            return started[transport]

        yield get
        for server in started.values():
            server.stop()


@pytest.fixture
def server(servers, transport):
    return servers(transport)


@pytest.fixture
def client(server):
    with server.client() as connected:
        yield connected


@pytest.fixture(
    params=["in process", "on a server"] if extension.is_installed() else ["on a server"]
)
def parser(request):
    return exparse if request.param == "in process" else request.getfixturevalue("client")


@pytest.fixture(scope="session")
def tf():
    import tensorflow

    return tensorflow


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    """Two authorities, a and b, each in a folder with a certificate that it signed."""
    root = tmp_path_factory.mktemp("pki")
    new = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
    ]
    for name in "ab":
        (folder := root / name).mkdir()
        sh(*new, "-subj", f"/CN={name}", "-keyout", "ca.key", "-out", "ca", cwd=folder)
        extensions = [
            "-addext",
            "subjectAltName=DNS:localhost,IP:127.0.0.1",
            "-addext",
            "basicConstraints=CA:FALSE",
        ]
        sh(
            *new,
            "-subj",
            "/CN=leaf",
            "-CA",
            "ca",
            "-CAkey",
            "ca.key",
            *extensions,
            "-keyout",
            "key",
            "-out",
            "cert",
            cwd=folder,
        )
    return root

import shutil

import pytest

import exparse
from harness import ID, LOAD, eventually, example, process, run

RECORDS = [example(id=[1])]


def identity(folder):
    return ["--tls-cert", folder / "cert", "--tls-key", folder / "key"]


def accepted(target, ca=None, own=None):
    """Whether the server answers. The Python client and the C++ one must agree."""
    tls = ca and exparse.Tls(ca / "ca", own and own / "cert", own and own / "key")
    flags = (["--tls-ca", ca / "ca"] if ca else []) + (identity(own) if own else [])
    in_cpp = run("health", target, *flags).returncode == 0
    try:
        exparse.Client(target, tls=tls, timeout=20 if in_cpp else 0.5).parse_example(RECORDS, ID)
    except (exparse.UnavailableError, exparse.DeadlineExceededError):
        assert not in_cpp
        return False
    assert in_cpp
    return True


def test_tls(serve, pki):
    server = serve(*identity(pki / "a"))
    assert accepted(server.tcp, pki / "a")
    assert accepted(server.target, pki / "a")
    assert not accepted(server.tcp, pki / "b")
    assert not accepted(server.tcp)
    assert (
        run("health", server.tcp, "--tls-ca", pki / "a/ca", "--tls-server-name", "other").returncode
        == 1
    )


def test_mutual_tls_refuses_no_certificate_and_a_strangers(serve, pki):
    server = serve(*identity(pki / "a"), "--tls-client-ca", pki / "a/ca")
    assert accepted(server.tcp, pki / "a", own=pki / "a")
    assert not accepted(server.tcp, pki / "a")
    assert not accepted(server.tcp, pki / "a", own=pki / "b")


def test_both_sides_follow_rotated_certificates(serve, pki, tmp_path):
    shutil.copytree(pki / "a", tmp_path, dirs_exist_ok=True)
    server = serve(*identity(tmp_path), "--tls-client-ca", tmp_path / "ca")
    client = exparse.Client(
        server.tcp, tls=exparse.Tls(tmp_path / "ca", tmp_path / "cert", tmp_path / "key")
    )
    client.parse_example(RECORDS, ID)
    shutil.copytree(pki / "b", tmp_path, dirs_exist_ok=True)
    eventually(
        lambda: (
            run("health", server.tcp, "--tls-ca", pki / "b/ca", *identity(pki / "b")).returncode
            == 0
        )
    )
    assert not accepted(server.tcp, pki / "a", own=pki / "a")

    # The client's old connection is gone, so only the new files can make another.
    server.stop()
    serve(*identity(tmp_path), "--tls-client-ca", tmp_path / "ca", port=server.tcp.split(":")[1])
    assert client.parse_example(RECORDS, ID)["id"].tolist() == [1]


@pytest.mark.parametrize(
    ("name", "source"),
    [("cert", None), ("key", None), ("ca", None), ("cert", "b/cert"), ("ca", "a/key")],
)
def test_half_rotated_files_leave_the_last_good_ones_in_force(serve, pki, tmp_path, name, source):
    shutil.copytree(pki / "a", tmp_path, dirs_exist_ok=True)
    server = serve(*identity(tmp_path), "--tls-client-ca", tmp_path / "ca")
    # A C++ client on the same files, which keeps running while gRPC looks at them again.
    flags = ["--tls-ca", tmp_path / "ca", *identity(tmp_path), "--unary", "--batch", 1]
    with process(LOAD, "run", server.tcp, *flags, "--rate", 20, "--count", 40) as client:
        eventually(lambda: server.metric("exparse_examples_total"))
        (tmp_path / name).write_bytes((pki / source).read_bytes() if source else b"")
        assert "TLS" in eventually(lambda: server.events("tls_reload_failed"))[0]["cause"]
        assert client.wait(60) == 0
    assert accepted(server.tcp, pki / "a", own=pki / "a")


@pytest.mark.parametrize(
    "files",
    [
        {"cert": "a/cert"},
        {"key": "a/key"},
        {"client-ca": "a/ca"},
        {"cert": "a/cert", "key": "b/key"},
        {"cert": "absent", "key": "a/key"},
    ],
)
def test_half_given_server_settings_are_an_error(pki, files):
    done = run("serve", *(f"--tls-{flag}={pki / path}" for flag, path in files.items()), timeout=30)
    assert done.returncode == 1
    assert "TLS" in done.stderr


def test_half_given_client_settings_are_an_error(server, pki):
    for flags in (identity(pki / "a"), ["--tls-server-name", "localhost"]):
        assert "needs the CA" in run("health", server.tcp, *flags).stderr
    with pytest.raises(ValueError, match="together"):
        exparse.Tls(pki / "a/ca", pki / "a/cert")
    with pytest.raises(OSError, match="mismatch"):
        exparse.Client(server.tcp, tls=exparse.Tls(pki / "a/ca", pki / "a/cert", pki / "b/key"))


def test_a_certificates_name_overrules_the_name_that_a_caller_gives(serve, pki):
    server = serve(*identity(own := pki / "a"), "--tls-client-ca", own / "ca")
    tls = exparse.Tls(own / "ca", own / "cert", own / "key")
    for caller in (None, "someone else"):
        with pytest.raises(exparse.InvalidRecordError):
            exparse.Client(server.tcp, tls=tls, caller=caller).parse_example([b"\xff"], ID)
    assert server.metric("exparse_caller_errors_total", caller="leaf") == 2

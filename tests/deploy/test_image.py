"""Builds the image with buildah and runs it, with no registry and no container engine."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

import exparse
from harness import ID, ROOT, eventually, example, free_port, process, sh

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(3000)]


@pytest.fixture(scope="module")
def buildah():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        command = [
            "env",
            "BUILDAH_ISOLATION=chroot",
            "buildah",
            "--root",
            f"{folder}/store",
            "--storage-driver",
            "vfs",
        ]
        # Stand-ins for the two base images: a minimal Debian, and that with micromamba.
        sh("mmdebstrap", "--variant=minbase", "bookworm", f"{folder}/base.tar", *apt_sources())
        base = sh(*command, "from", "scratch").strip()
        sh(*command, "add", base, f"{folder}/base.tar", "/")
        sh(*command, "config", "--env", "PATH=/usr/local/bin:/usr/bin:/bin", base)
        sh(*command, "commit", base, "debian:bookworm-slim")
        for path in (shutil.which("micromamba"), "/etc/ssl/certs/ca-certificates.crt"):
            sh(*command, "copy", base, path, "/usr/bin/" if "micromamba" in path else path)
        sh(*command, "config", "--env", "MAMBA_SSL_VERIFY=/etc/ssl/certs/ca-certificates.crt", base)
        sh(*command, "commit", base, "mambaorg/micromamba:2")
        sh(*command, "build", "--pull-never", "--tag", "exparse", ROOT)
        yield command


def apt_sources():
    """This machine's own Debian sources."""
    files = [Path("/etc/apt/sources.list"), *Path("/etc/apt/sources.list.d").glob("debian.*")]
    return [path for path in files if path.exists() and path.stat().st_size]


def descendant(pid, name):
    """The process called `name` among those that `pid` started."""
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, children.read_text().split()):
            if Path(f"/proc/{child}/comm").read_text().strip() == name:
                return child
            if found := descendant(child, name):
                return found
    return None


def test_image_parses_a_batch_and_stops_cleanly(buildah):
    config = json.loads(sh(*buildah, "inspect", "--type", "image", "exparse"))["OCIv1"]["config"]
    container = sh(*buildah, "from", "--pull-never", "exparse").strip()
    root = Path(sh(*buildah, "mount", container).strip())
    assert not [
        path for name in ("cc", "gcc", "g++", "cmake") for path in root.glob(f"**/bin/{name}")
    ]

    target = f"127.0.0.1:{free_port()}"
    settings = ["--env", f"EXPARSE_LISTEN={target}", "--env", "EXPARSE_METRICS_LISTEN=127.0.0.1:0"]
    # Every top-level folder that has files is mounted over itself, read-only.
    read_only = [
        f"--volume={root / name}:/{name}:ro"
        for name in ("opt", "usr", "var", "tmp", "home", "root")
    ]
    command = [
        *buildah,
        "run",
        *settings,
        *read_only,
        container,
        "--",
        *config["Entrypoint"],
        *config["Cmd"],
    ]
    with process(*command, stderr=subprocess.PIPE, text=True) as running:
        pid = eventually(lambda: descendant(running.pid, "exparse"))
        try:
            assert exparse.Client(target).parse_example([example(id=[7])], ID)["id"].tolist() == [7]
            assert "Uid:\t65532" in Path(f"/proc/{pid}/status").read_text()
            assert "/opt/exparse/lib/libgrpc.so" in Path(f"/proc/{pid}/maps").read_text()
            assert sh(*buildah, "run", container, "--", "exparse", "health", target) == "serving\n"
        finally:
            os.kill(pid, signal.SIGTERM)
        assert running.wait(60) == 0
        assert json.loads(running.stderr.readlines()[-1])["event"] == "stopped"

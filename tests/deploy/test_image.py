"""Builds the image with buildah and runs it, with no registry and no container engine."""

import json
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from stand_ins import StandIns, debian_release

import exparse
from harness import ID, ROOT, eventually, example, free_port, process, sh

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(3000)]

DOCKERFILE = (ROOT / "Dockerfile").read_text()
BUILD_BASE, FINAL_BASE = re.findall(r"^FROM (\S+)", DOCKERFILE, re.M)
# From glibc 2.38 on, g++ links strtol to a symbol that earlier releases lack.
CALLS_STRTOL = """#include <cstdlib>
int main(int, char** argv) { return std::strtol(argv[1], nullptr, 10); }
"""


@pytest.fixture(scope="module")
def stand_ins():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield StandIns(Path(folder))


@pytest.fixture(scope="module")
def buildah(stand_ins):
    """The buildah command, with the image "exparse" in its store."""
    stand_ins.add(BUILD_BASE)
    stand_ins.add(FINAL_BASE)
    sh(*stand_ins.buildah, "build", "--pull-never", stand_ins.conda_volume, "--tag=exparse", ROOT)
    return stand_ins.buildah


@pytest.fixture(scope="module")
def config(buildah):
    return json.loads(sh(*buildah, "inspect", "--type", "image", "exparse"))["OCIv1"]["config"]


@pytest.fixture(scope="module")
def container(buildah):
    return sh(*buildah, "from", "--pull-never", "exparse").strip()


@pytest.fixture(scope="module")
def root(buildah, container):
    return Path(sh(*buildah, "mount", container).strip())


def descendant(pid, name):
    """The process called `name` among those that `pid` started."""
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, children.read_text().split()):
            if Path(f"/proc/{child}/comm").read_text().strip() == name:
                return child
            if found := descendant(child, name):
                return found
    return None


def test_image_parses_a_batch_and_stops_cleanly(buildah, config, container, root):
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


def test_image_has_the_licences_of_what_it_carries(root):
    folder = root / "opt/exparse/share/doc/exparse"
    assert (folder / "LICENSE").read_text() == (ROOT / "LICENSE").read_text()
    assert set(os.listdir(folder / "licenses")) == {"bundled", *os.listdir(ROOT / "licenses")}
    bundled = {package.name: os.listdir(package) for package in folder.glob("licenses/bundled/*")}
    assert {"libgrpc", "libprotobuf", "libabseil", "openssl", "isa-l"} <= bundled.keys()
    assert not [name for name, files in bundled.items() if files == ["PACKAGE"]]


def test_image_listens_on_both_families_by_default(config):
    assert {"EXPARSE_LISTEN=[::]:50051", "EXPARSE_METRICS_LISTEN=[::]:9464"} <= set(config["Env"])


def test_binary_needs_no_glibc_after_2_28(root):
    needs = sh("readelf", "--version-info", root / "opt/exparse/bin/exparse")
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= 28


def test_bases_name_their_debian_release():
    assert debian_release(BUILD_BASE) == debian_release(FINAL_BASE)


def test_a_binary_that_cannot_start_fails_the_build(stand_ins, tmp_path):
    binary = tmp_path / "opt/exparse/bin/exparse"
    binary.parent.mkdir(parents=True)
    binary.write_text("#!/bin/sh\necho cannot start >&2\nexit 1\n")
    binary.chmod(0o755)
    stand_ins.add(FINAL_BASE)
    final_stage = DOCKERFILE[DOCKERFILE.index(f"FROM {FINAL_BASE}") :]
    (tmp_path / "Dockerfile").write_text(final_stage.replace("--from=build ", ""))
    done = subprocess.run(
        [*stand_ins.buildah, "build", "--pull-never", tmp_path], capture_output=True, text=True
    )
    assert done.returncode != 0
    assert "cannot start" in done.stderr


@pytest.mark.parametrize("pinned", [True, False], ids=["pinned", "unpinned"])
def test_the_sysroot_pin_lets_a_debian_13_build_run_on_debian_12(stand_ins, tmp_path, pinned):
    environment = (ROOT / "environment.yml").read_text()
    if not pinned:
        environment = re.sub(r"  - sysroot.*\n", "", environment)
    (tmp_path / "environment.yml").write_text(environment)
    (tmp_path / "program.cc").write_text(CALLS_STRTOL)
    # Beside the package cache, an environment is only hard links.
    prefix = f"/opt/conda/envs/{tmp_path.name}"
    built = stand_ins.run(
        "mambaorg/micromamba:debian13",
        tmp_path,
        f"micromamba create --yes --quiet --prefix {prefix} --file environment.yml && "
        f"micromamba run --prefix {prefix} g++ program.cc -o program",
    )
    assert built.returncode == 0, built.stdout + built.stderr
    done = stand_ins.run("debian:bookworm-slim", tmp_path, "./program 0")
    assert (done.returncode == 0) == pinned, done.stderr
    assert ("GLIBC_2.38" in done.stderr) != pinned

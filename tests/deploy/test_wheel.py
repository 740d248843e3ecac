"""The whole Python package, as `pip install` builds it and as `make wheel` does."""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from stand_ins import StandIns

from harness import ROOT, sh

pytestmark = [pytest.mark.deploy, pytest.mark.timeout(3000)]

SCRIPT = """
set -e
export PATH=$PWD/venv/bin:$PATH
exparse infer examples/sample.tfrecord > config.json
exparse serve --listen unix:$PWD/s --metrics-listen 127.0.0.1:0 &
trap "kill $!" EXIT
python -I readme.py
trap - EXIT
kill $!
wait $!
"""


def readme_program(folder, socket):
    shutil.copytree(ROOT / "examples", folder / "examples")
    program = "\n".join(
        re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    )
    (folder / "readme.py").write_text(
        program.replace("/tmp/exparse.sock", socket) + 'exparse.Config.load("config.json")\n'
    )
    return re.findall(r"^print\(.*\)  # (.*)", program, re.M)


def test_manylinux_wheel_alone_in_a_minimal_debian(tmp_path):
    [wheel] = ROOT.glob("build/dist/exparse-*-cp311-*manylinux_2_28*.whl")
    sh(
        sys.executable,
        "-m",
        "pip",
        "download",
        "--python-version=3.11",
        "--only-binary=:all:",
        "--dest",
        tmp_path / "wheels",
        wheel,
    )
    expected = readme_program(tmp_path, "/mnt/s")
    install = "python3 -m venv venv && venv/bin/pip install --quiet --no-index wheels/*\n"
    with tempfile.TemporaryDirectory() as store:
        os.chmod(store, 0o755)
        stand_ins = StandIns(Path(store), packages=["python3-venv"])
        done = stand_ins.run("debian:bookworm-slim", tmp_path, install + SCRIPT)
    assert done.returncode == 0, done.stderr
    assert expected
    assert set(expected) <= set(done.stdout.splitlines())


def test_manylinux_wheel_passes_the_extensions_tests(tmp_path):
    [wheel] = ROOT.glob("build/dist/exparse-*-cp311-*manylinux_2_28*.whl")
    shutil.unpack_archive(wheel, tmp_path, "zip")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert str(tmp_path) in sh(sys.executable, "-c", "import exparse; print(exparse)", env=env)
    sh(sys.executable, "-m", "pytest", "tests/bindings", cwd=ROOT, env=env)
    peers = ROOT / "build/venv-peers/bin/pytest"
    sh(peers, "tests/bindings", "-m", "tensorflow", cwd=ROOT, env=env)


@pytest.mark.parametrize("form", ["git", "sdist"])
def test_pip_builds_the_whole_package(form):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file in sh(
            "git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT
        ).splitlines():
            if (ROOT / file).exists():
                (folder / "repository" / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / file, folder / "repository" / file)
        identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
        for command in (["init"], ["add", "."], [*identity, "commit", "-m", "test"]):
            sh("git", *command, cwd=folder / "repository")
        sh(sys.executable, "-m", "venv", folder / "venv")
        source = f"git+file://{folder}/repository"
        if form == "sdist":
            sh(folder / "venv/bin/pip", "install", "build")
            sh(folder / "venv/bin/pyproject-build", "--sdist", folder / "repository")
            [source] = folder.glob("repository/dist/*.tar.gz")
        sh(folder / "venv/bin/pip", "install", source)
        [licences] = folder.glob("venv/lib/*/site-packages/exparse-*/licenses")
        assert (licences / "LICENSE").exists()
        assert sorted(os.listdir(licences / "licenses")) == sorted(os.listdir(ROOT / "licenses"))
        expected = readme_program(folder, f"{folder}/s")
        assert set(expected) <= set(sh("sh", "-c", SCRIPT, cwd=folder).splitlines())

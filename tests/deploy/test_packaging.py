"""What people install, used from outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tempfile

import pytest

import exparse
from harness import BUILD, ID, ROOT, example, process, sh

pytestmark = [pytest.mark.integration, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    sh("cmake", "--install", BUILD, "--prefix", folder)
    return folder


@pytest.fixture
def target(prefix):
    with (
        tempfile.TemporaryDirectory() as folder,
        process(
            prefix / "bin/exparse",
            "serve",
            "--listen",
            f"unix:{folder}/s",
            "--metrics-listen",
            "127.0.0.1:0",
        ),
    ):
        yield f"unix:{folder}/s"


def test_installed_binary_serves_the_client_from_a_wheel_and_from_git(target, tmp_path):
    sh(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--wheel-dir",
        tmp_path,
        ROOT / "clients/python",
    )
    shutil.copytree(ROOT / "clients/python", tmp_path / "repository/clients/python")
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "test"],
    ):
        sh("git", *command, cwd=tmp_path / "repository")
    sh(sys.executable, "-m", "venv", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    program = (
        "import exparse; features = {'a': exparse.FixedLenFeature([], 'int64', 7)};"
        f"print(exparse.Client({target!r}).parse_example([b''], features)['a'])"
    )
    for source in (
        next(tmp_path.glob("*.whl")),
        f"git+file://{tmp_path}/repository#subdirectory=clients/python",
    ):
        sh(python, "-m", "pip", "install", source)
        assert sh(python, "-I", "-c", program, cwd=tmp_path) == "[7]\n"
        local = program.replace(f"exparse.Client({target!r})", "exparse")
        done = subprocess.run([python, "-I", "-c", local], capture_output=True, text=True)
        assert "MissingFunctionError" in done.stderr
        assert "pip install ." in done.stderr
        [licence] = tmp_path.glob("venv/lib/*/site-packages/exparse-*/licenses/LICENSE")
        assert licence.read_text() == (ROOT / "LICENSE").read_text()
        sh(python, "-m", "pip", "uninstall", "--yes", "exparse")


def test_cmake_project_links_the_installed_libraries(prefix, target, tmp_path):
    shutil.copytree(ROOT / "examples/cpp", tmp_path, dirs_exist_ok=True)
    sh("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    sh("cmake", "--build", tmp_path / "build")
    exparse.Config(ID).save(tmp_path / "config.json")
    printed = sh(
        tmp_path / "build/count_values",
        tmp_path / "config.json",
        target,
        input=example(id=[1]).decode(),
    )
    assert printed == "local id 1\nremote id 1\n"
    assert (prefix / "include/exparse/exparse/v1/service.proto").exists()


def test_parser_builds_and_is_found_without_grpc(tmp_path):
    without = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("gRPC", "CLI11", "GTest")]
    flags = ["-G", "Ninja", "-DCMAKE_BUILD_TYPE=None", *without]
    sh("cmake", "-S", ROOT, "-B", tmp_path / "core", "-DEXPARSE_GRPC=OFF", *flags)
    assert "prometheus" not in (tmp_path / "core/CMakeCache.txt").read_text()
    sh("cmake", "--build", tmp_path / "core", "--target", "exparse_core")
    sh("cmake", "--install", tmp_path / "core", "--prefix", tmp_path / "prefix")
    include = tmp_path / "prefix/include/exparse"
    headers = [path.relative_to(include) for path in include.glob("core/**/*.h")]
    # The encoder takes columns and Arrow arrays. The parser's insides stay private.
    folders = {header.parent.name for header in headers}
    assert folders == {"core", "base", "columns", "config", "encode"}
    assert len(headers) <= 20
    (tmp_path / "main.cc").write_text(
        "".join(f'#include "{header}"\n' for header in headers)
        + """int main() {
          auto config = exparse::ParseConfigText(
              "features { name: 'a' dtype: 'int64' var_len {} }", "");
          exparse::Result result;
          auto status = exparse::Parser().Parse(**exparse::Plan::Compile(*config), {}, {}, result);
          return status.ok() && result.tensors.size() == 3 ? 0 : 1;
        }"""
    )
    (tmp_path / "CMakeLists.txt").write_text(
        """cmake_minimum_required(VERSION 3.22)
        project(user C CXX)
        find_package(exparse REQUIRED)
        add_executable(user main.cc)
        target_link_libraries(user exparse::core)"""
    )
    sh(
        "cmake",
        "-S",
        tmp_path,
        "-B",
        tmp_path / "user",
        f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix",
        *flags,
    )
    sh("cmake", "--build", tmp_path / "user")
    assert "grpc" not in sh("ldd", tmp_path / "user/user")
    sh(tmp_path / "user/user")


def test_both_packages_have_the_same_open_ended_dependencies():
    whole, remote = (
        re.search(r"^dependencies = .*", (ROOT / name).read_text(), re.M)[0]
        for name in ("pyproject.toml", "clients/python/pyproject.toml")
    )
    assert whole == remote
    assert not re.search(r"<|==|~=", whole)


def test_debian_package(tmp_path):
    sh("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    [package] = tmp_path.glob("*.deb")
    assert "libgrpc++" in sh("dpkg-deb", "--field", package, "Depends")
    sh("dpkg-deb", "--extract", package, tmp_path / "root")
    assert sh(tmp_path / "root/usr/bin/exparse", "--version") == f"exparse {exparse.__version__}\n"
    documents = tmp_path / "root/usr/share/doc/exparse"
    assert (documents / "LICENSE").exists()
    assert sorted(os.listdir(documents / "licenses")) == sorted(os.listdir(ROOT / "licenses"))

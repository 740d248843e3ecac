"""scripts/deploy, with a kubectl that records what it is asked to apply."""

import os
import shutil
import subprocess

import pytest

from harness import BUILD, ROOT

KUBECTL = """#!/bin/sh
if [ "$1" = kustomize ]; then printf 'kind: Deployment\\n---\\nkind: ConfigMap\\n'; exit; fi
echo "$*" $(cat) >> applied
exit $APPLY_STATUS
"""


@pytest.fixture
def deploy(tmp_path):
    for folder in ("deploy", "scripts"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "kubectl").write_text(KUBECTL)
    (tmp_path / "kubectl").chmod(0o755)
    (tmp_path / "build").symlink_to(BUILD)

    def run(status=0):
        env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "APPLY_STATUS": str(status)}
        command = ["scripts/deploy", "deploy/kubernetes/sidecar"]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [("ads.json", '{"features": [{"name": "a"}]}', "dtype"), ("_none.json", "{}", "this name")],
)
def test_a_broken_config_stops_everything(deploy, tmp_path, name, text, cause):
    (tmp_path / "deploy/kubernetes/configs" / name).write_text(text)
    done = deploy()
    assert (done.returncode, name in done.stderr, cause in done.stderr) == (1, True, True)
    assert not (tmp_path / "applied").exists()


@pytest.mark.parametrize("status", [0, 1])
def test_configs_go_first_and_their_failure_stops_the_rest(deploy, tmp_path, status):
    done = deploy(status)
    assert done.returncode == status
    configs, *rest = (tmp_path / "applied").read_text().splitlines()
    # A client-side apply keeps a copy in an annotation, which holds only 256 KiB.
    assert "--server-side" in configs
    assert ("ConfigMap" in configs, "Deployment" in configs) == (True, False)
    assert ["Deployment" in line for line in rest] == ([] if status else [True])

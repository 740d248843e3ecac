"""scripts/deploy, with a kubectl that records what it is asked to apply."""

import os
import shutil
import subprocess

import pytest

from harness import ROOT

KUBECTL = """#!/bin/sh
if [ "$1" = kustomize ]; then printf 'kind: Deployment\\n---\\nkind: ConfigMap\\n'; exit; fi
echo "$*" $(cat) >> applied
exit $APPLY_STATUS
"""


@pytest.mark.parametrize("status", [0, 1])
def test_configs_go_first_and_their_failure_stops_the_rest(tmp_path, status):
    for folder in ("deploy", "scripts"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    (tmp_path / "kubectl").write_text(KUBECTL)
    (tmp_path / "kubectl").chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "APPLY_STATUS": str(status)}
    done = subprocess.run(["scripts/deploy", "deploy/kubernetes/sidecar"], cwd=tmp_path, env=env)
    assert done.returncode == status
    configs, *rest = (tmp_path / "applied").read_text().splitlines()
    # A client-side apply keeps a copy in an annotation, which holds only 256 KiB.
    assert "--server-side" in configs
    assert ("ConfigMap" in configs, "Deployment" in configs) == (True, False)
    assert ["Deployment" in line for line in rest] == ([] if status else [True])

"""The manifests against a real API server that enforces the restricted security level."""

import json
import subprocess

import pytest

from harness import ROOT, eventually, free_port, process, run, sh

pytestmark = pytest.mark.deploy
TOOLS = ROOT / "build/kubernetes/bin"
MANIFESTS = ROOT / "deploy/kubernetes"
CHECK = [
    "apply",
    "--namespace=strict",
    "--dry-run=server",
    "--validate=strict",
    "--warnings-as-errors",
]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    store, peer, port = (
        f"http://127.0.0.1:{free_port()}",
        f"http://127.0.0.1:{free_port()}",
        free_port(),
    )
    sh("openssl", "genrsa", "-out", folder / "key", "2048")
    (folder / "tokens").write_text("test-token,admin,1,system:masters\n")
    etcd = [
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
        f"--listen-peer-urls={peer}",
    ]
    api = [
        f"--etcd-servers={store}",
        "--bind-address=127.0.0.1",
        f"--secure-port={port}",
        f"--cert-dir={folder}",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
        f"--token-auth-file={folder}/tokens",
        "--service-account-issuer=test",
        f"--service-account-key-file={folder}/key",
        f"--service-account-signing-key-file={folder}/key",
    ]
    command = [
        TOOLS / "kubectl",
        "--kubeconfig=/dev/null",
        f"--server=https://127.0.0.1:{port}",
        "--token=test-token",
        "--insecure-skip-tls-verify",
        f"--cache-dir={folder}/cache",
    ]
    with (
        process(TOOLS / "etcd", *etcd, stderr=subprocess.DEVNULL),
        process(TOOLS / "kube-apiserver", *api, stderr=subprocess.DEVNULL),
    ):
        eventually(
            lambda: (
                subprocess.run([*command, "get", "--raw=/readyz"], capture_output=True).returncode
                == 0
            ),
            90,
        )
        sh(*command, "create", "namespace", "strict")
        sh(
            *command,
            "label",
            "namespace",
            "strict",
            *(f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")),
        )
        yield command


@pytest.mark.parametrize("variant", ["sidecar", "standalone"])
def test_manifests_are_accepted_and_their_flags_work(kubectl, serve, variant):
    objects = json.loads(sh(*kubectl, *CHECK, "--kustomize", MANIFESTS / variant, "--output=json"))[
        "items"
    ]
    [pod] = (item["spec"]["template"]["spec"] for item in objects if item["kind"] == "Deployment")
    [container] = (
        c for c in pod["containers"] + pod.get("initContainers", []) if c["name"] == "exparse"
    )
    flags = [
        flag for flag in container["args"][1:] if not flag.startswith(("--listen", "--config-dir"))
    ]
    assert (
        run("health", serve(*flags, "--config-dir", MANIFESTS / "configs").target).returncode == 0
    )


def test_the_check_can_fail(kubectl):
    lax = (
        (MANIFESTS / "standalone/deployment.yaml")
        .read_text()
        .replace("runAsNonRoot: true", "runAsNonRoot: false")
    )
    done = subprocess.run(
        [*kubectl, *CHECK, "--filename=-"], input=lax, capture_output=True, text=True
    )
    assert done.returncode != 0
    assert "PodSecurity" in done.stderr

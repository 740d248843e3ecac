"""The manifests against a real API server that enforces the restricted security level."""

import json
import os
import re
import shlex
import shutil
import subprocess

import pytest
from manifests import MANIFESTS, TOOLS, exparse_container, render

import exparse
from harness import BUILD, ID, ROOT, eventually, free_port, process, run, sh

pytestmark = pytest.mark.deploy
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
    flags = [
        flag
        for flag in exparse_container(pod)["args"][1:]
        if not flag.startswith(("--listen", "--config-dir"))
    ]
    server = serve(*flags, "--config-dir", MANIFESTS / "configs")
    health = run("health", server.target)
    server.kill()  # A clean stop would sit out the shutdown delay.
    assert health.returncode == 0


@pytest.mark.parametrize("variant", ["sidecar", "standalone"])
def test_the_component_adds_a_folder_for_large_files(kubectl, tmp_path, variant):
    shutil.copytree(MANIFESTS, tmp_path, dirs_exist_ok=True)
    path = tmp_path / variant / "kustomization.yaml"
    path.write_text(path.read_text().replace("# - ../large-configs", "- ../large-configs"))
    sh(*kubectl, *CHECK, "--kustomize", path.parent)
    [deployment] = render(path.parent)["Deployment"]
    container = exparse_container(deployment["spec"]["template"]["spec"])
    folders = [flag.split("=")[1] for flag in container["args"] if flag.startswith("--config-dir")]
    assert len(set(folders) & {mount["mountPath"] for mount in container["volumeMounts"]}) == 2


def test_the_component_for_mutual_tls_admits_only_certified_clients_and_named_configs(
    kubectl, serve, pki, tmp_path
):
    shutil.copytree(MANIFESTS, tmp_path, dirs_exist_ok=True)
    path = tmp_path / "standalone/kustomization.yaml"
    path.write_text(path.read_text().replace("# - ../mutual-tls", "- ../mutual-tls"))
    sh(*kubectl, *CHECK, "--kustomize", path.parent)
    [deployment] = render(path.parent)["Deployment"]
    container = exparse_container(deployment["spec"]["template"]["spec"])
    [mount] = (one["mountPath"] for one in container["volumeMounts"] if "tls" in one["name"])
    ca, cert, key = (pki / "a" / name for name in ("ca", "cert", "key"))
    for name, file in {"ca.crt": ca, "tls.crt": cert, "tls.key": key}.items():
        shutil.copy(file, tmp_path / name)
    flags = [
        flag.replace(mount, str(tmp_path))
        for flag in container["args"][1:]
        if not flag.startswith(("--config-dir", "--shutdown-delay"))
    ]
    server = serve(*flags, "--config-dir", MANIFESTS / "configs")
    assert run("health", server.tcp, "--tls-ca", ca).returncode != 0
    with exparse.Client(server.tcp, tls=exparse.Tls(ca, cert, key)) as client:
        assert client.parse_example([], "example").num_rows == 0
        with pytest.raises(exparse.Error, match="takes no configs from clients"):
            client.parse_example([], ID)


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


@pytest.mark.parametrize("variant", ["sidecar", "standalone"])
def test_the_manual_deploys_the_configs_in_the_folder(kubectl, serve, tmp_path, variant):
    for folder in ("deploy", "scripts"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    configs = tmp_path / "deploy/kubernetes/configs"
    (configs / "example.json").rename(configs / "ranker.json")
    (configs / "clicks.v2.PBTXT").write_text('feature { name: "id" type: INT }')
    (configs / ".ranker.json.swp").touch()
    [command] = re.findall(
        rf"^scripts/deploy \S+/{variant}\b", (ROOT / "docs/guides/deploying.md").read_text(), re.M
    )
    applied = sh(
        *command.split(),
        *kubectl[1:],
        *CHECK[1:],
        "--output=json",
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{TOOLS}:{BUILD}:{os.environ['PATH']}"},
    )
    first = json.JSONDecoder().raw_decode(applied)[0]
    [files] = (item["data"] for item in first.get("items", [first]) if item["kind"] == "ConfigMap")
    (mounted := tmp_path / "mounted").mkdir()
    for name, text in files.items():
        (mounted / name).write_text(text)
    with serve("--config-dir", mounted).client() as client:
        assert {config.name for config in client.list_configs()} == {"ranker", "clicks.v2"}


@pytest.mark.parametrize("variant", ["sidecar", "standalone"])
def test_manifests_assume_no_address_family(variant):
    rendered = json.dumps(render(MANIFESTS / variant))
    assert not re.findall(r"\d+\.\d+\.\d+\.\d+|IPv[46]|ipBlock|localhost", rendered)


def test_the_placeholder_app_ends_on_sigterm(server):
    [deployment] = render(MANIFESTS / "sidecar")["Deployment"]
    [app] = deployment["spec"]["template"]["spec"]["containers"]
    command = [
        word.replace("unix:/run/exparse/exparse.sock", shlex.quote(server.target))
        for word in app["command"]
    ]
    env = os.environ | {"PATH": f"{BUILD}:{os.environ['PATH']}"}
    with process(*command, env=env, stdout=subprocess.PIPE, text=True) as running:
        assert running.stdout.readline() == "serving\n"
        running.terminate()
        # A container's first process gets only the signals that it handles.
        assert running.wait() == 0

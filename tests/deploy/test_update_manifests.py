"""The script that keeps the list of configs and the PrometheusRule in step with their sources."""

import runpy
import shutil
import subprocess

import pytest

import exparse
from harness import ROOT, sh

CONFIGS = "deploy/kubernetes/configs"


@pytest.fixture
def checkout(tmp_path):
    for folder in ("deploy", "scripts"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    return tmp_path


@pytest.mark.parametrize(
    "path",
    [f"{CONFIGS}/kustomization.yaml", "deploy/kubernetes/prometheus-operator/prometheus-rule.yaml"],
)
def test_committed_manifests_are_up_to_date(checkout, path):
    sh(checkout / "scripts/update-manifests")
    assert (ROOT / path).read_text() == (checkout / path).read_text(), "run `make manifests`"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ranker.yaml", "reads only files that end in"),
        ("ranker", "reads only files that end in"),
        ("team/ranker.json", "directly in this folder"),
        ("my ranker.json", "a ConfigMap takes only"),
        ("example.pbtxt", "example.json already gives"),
        ("exampel.stats.pb", "no config has the name"),
    ],
)
def test_a_file_that_would_not_be_served_stops_the_deployment(checkout, name, cause):
    path = checkout / CONFIGS / name
    path.parent.mkdir(exist_ok=True)
    path.touch()
    done = subprocess.run([checkout / "scripts/update-manifests"], capture_output=True, text=True)
    assert done.returncode == 1
    assert name.split("/")[0] in done.stderr
    assert cause in done.stderr


def test_a_vocabulary_file_goes_with_its_config(checkout):
    config = 'features { name: "c" dtype: "string" vocabulary_file: "example.txt" }'
    (checkout / CONFIGS / "cities.pbtxt").write_text(f'# vocabulary_file: "old.txt"\n{config}')
    with pytest.raises(AssertionError, match=r"vocabulary file example\.txt must be"):
        sh(checkout / "scripts/update-manifests")
    (checkout / CONFIGS / "example.txt").write_text("Oslo")
    sh(checkout / "scripts/update-manifests")
    assert '"example.txt"' in (checkout / CONFIGS / "kustomization.yaml").read_text()


def test_a_renamed_entry_is_kept(checkout):
    listing = checkout / CONFIGS / "kustomization.yaml"
    listing.write_text(listing.read_text().replace('"example.json"', "ranker.json=example.json"))
    sh(checkout / "scripts/update-manifests")
    assert '- "ranker.json=example.json"\n    options:' in listing.read_text()


def test_the_script_takes_the_extensions_that_the_server_reads(serve, tmp_path):
    taken = set(runpy.run_path(str(ROOT / "scripts/update-manifests"))["EXTENSIONS"])
    for extension in taken | {".pb", ".binpb", ".txt", ".yaml"}:
        shutil.copy(ROOT / CONFIGS / "example.json", tmp_path / f"{extension[1:]}{extension}")
    loaded = serve("--config-dir", tmp_path).events("config_loaded")
    assert {f".{event['name']}" for event in loaded} == taken


@pytest.mark.parametrize("variant", ["sidecar", "standalone"])
def test_the_manifests_name_this_version(variant):
    text = (ROOT / f"deploy/kubernetes/{variant}/kustomization.yaml").read_text()
    assert f"newTag: {exparse.__version__}\n" in text, "run `make tag`"

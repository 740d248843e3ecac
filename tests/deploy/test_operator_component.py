"""The Prometheus Operator's component, switched on as its comments say. No operator runs."""

import re
import shutil

import pytest
from manifests import MANIFESTS, exparse_container, render

pytestmark = [pytest.mark.deploy, pytest.mark.parametrize("variant", ["sidecar", "standalone"])]


def uncomment(path, first_word):
    text = path.read_text()
    start = text.index(f"# {first_word}:")
    path.write_text(text[:start] + re.sub(r"^# ", "", text[start:], flags=re.M))


@pytest.fixture
def folder(tmp_path, variant):
    shutil.copytree(MANIFESTS, tmp_path, dirs_exist_ok=True)
    path = tmp_path / variant / "kustomization.yaml"
    path.write_text(path.read_text().replace("# - ../prometheus-", "- ../prometheus-"))
    return tmp_path / variant


def test_the_metrics_port_is_scraped_once(folder):
    objects = render(folder)
    pod = objects["Deployment"][0]["spec"]["template"]
    ports = {p["name"]: p["containerPort"] for p in exparse_container(pod["spec"])["ports"]}
    scraped = [
        ports[endpoint["port"]]
        for monitor in objects["PodMonitor"]
        if monitor["spec"]["selector"].get("matchLabels", {}).items()
        <= pod["metadata"]["labels"].items()
        for endpoint in monitor["spec"]["podMetricsEndpoints"]
        if endpoint["port"] in ports
    ]
    assert scraped == [9464]


def test_the_rule_has_every_alert(folder):
    [rule] = render(folder)["PrometheusRule"]
    [group] = rule["spec"]["groups"]
    source = (MANIFESTS.parent / "prometheus/rules.yaml").read_text()
    alerts = [entry["alert"] for entry in group["rules"] if "alert" in entry]
    assert alerts == re.findall(r"- alert: (\w+)", source)


def test_the_label_for_prometheus_goes_on_the_monitors_and_the_rule(folder):
    uncomment(folder.parent / "prometheus-operator/kustomization.yaml", "patches")
    labelled = [
        kind
        for kind, items in render(folder).items()
        for item in items
        if "release" in item["metadata"].get("labels", {})
    ]
    assert sorted(labelled) == ["PodMonitor", "PodMonitor", "PrometheusRule"]

"""Real Prometheus, Chromium and grpcurl against a running server."""

import html
import json
import math
import os
import re
import subprocess
import threading
import urllib.parse

import pytest

import exparse
from harness import ROOT, eventually, example, free_port, http_get, process, ranking_list, sh

pytestmark = pytest.mark.integration

RULES = ROOT / "deploy/prometheus/rules.yaml"
PANELS = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]
HOSTILE = "<script>alert(1)</script>"
FEATURES = {
    "age": exparse.FixedLenFeature([], "int64", -1, value_range=(0, 120)),
    "country": exparse.FixedLenFeature([], "string", ""),
    "ctr": exparse.FixedLenFeature([], "float32", 0.0),
    "history": exparse.VarLenFeature("int64"),
    HOSTILE: exparse.VarLenFeature("string"),
}


def traffic(dropped=()):
    for i in range(200):
        record = {
            "age": [i],
            "country": [b"fr"],
            "ctr": [0.5 if i % 50 else math.nan],
            "history": list(range(i % 30 + 1)),
        }
        record |= {HOSTILE: [b"x"]} if i % 4 else {}
        record |= {f"other{j}": [1] for j in range(i % 9)}
        yield example({key: values for key, values in record.items() if key not in dropped})
    yield example({"age": [b"secret"], HOSTILE: [1]})


@pytest.fixture
def loaded(serve, tmp_path):
    exparse.Config(FEATURES).save(tmp_path / "ranker.json")
    server = serve("--config-dir", tmp_path)
    server.client().parse_example(traffic(), "ranker", on_error="skip")
    return server


def test_every_alert_has_a_passing_case_and_an_action():
    cases = RULES.with_name("rules_test.yaml")
    sh("promtool", "test", "rules", cases)
    alerts = re.findall(r"- alert: (\w+)", RULES.read_text())
    assert set(alerts) == set(re.findall(r"alertname: (\w+)", cases.read_text()))
    assert RULES.read_text().count("action:") == len(alerts)


def test_exposition_passes_promtool(loaded):
    client = loaded.client()
    client.parse_example(
        [b""], dict.fromkeys(['"\\\n', "\r\0", "", "名" * 200], exparse.VarLenFeature("float32"))
    )
    client.parse_example_list([ranking_list({}, [{}])], FEATURES, FEATURES)
    assert sh("promtool", "check", "metrics", input=loaded.scrape()) == ""


def test_dashboard_singles_out_a_dropped_feature(loaded, tmp_path):
    scrape = {
        "job_name": "exparse",
        "static_configs": [{"targets": [loaded.http.removeprefix("http://")]}],
    }
    (tmp_path / "prometheus").write_text(
        json.dumps({"global": {"scrape_interval": "500ms"}, "scrape_configs": [scrape]})
    )
    address = f"127.0.0.1:{free_port()}"
    variables = {"$config": ".*", "$feature": ".*", "$__rate_interval": "3s", "$offset": "2s"}

    def query(expression):
        for name, value in variables.items():
            expression = expression.replace(name, value)
        status, body = http_get(
            f"http://{address}/api/v1/query?" + urllib.parse.urlencode({"query": expression})
        )
        assert status in (0, 200, 503), body
        rows = json.loads(body)["data"]["result"] if status == 200 else []
        return [
            (row["metric"], value)
            for row in rows
            if not math.isnan(value := float(row["value"][1]))
        ]

    dropped, done = [], threading.Event()

    def send():
        with loaded.client() as client:
            while not done.wait(0.05):
                client.parse_example(traffic(dropped), "ranker", on_error="skip")

    [missing] = (panel["targets"][0]["expr"] for panel in PANELS if "missing" in panel["title"])
    flags = [
        f"--config.file={tmp_path}/prometheus",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address={address}",
    ]
    with process("prometheus", *flags, stderr=subprocess.DEVNULL):
        (sender := threading.Thread(target=send)).start()
        try:
            for expression in (
                target["expr"] for panel in PANELS for target in panel.get("targets", [])
            ):
                eventually(lambda expression=expression: query(expression), 60)
            assert max(rate for _, rate in query(missing)) == pytest.approx(0.25, abs=0.02)
            dropped.append("country")
            eventually(
                lambda: (
                    [labels["feature"] for labels, rate in query(missing) if rate > 0.9]
                    == ["country"]
                )
            )
        finally:
            done.set()
            sender.join()


def chromium(tmp_path, *arguments):
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--no-proxy-server",
        "--disable-background-networking",
    ]
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    command = [
        "chromium",
        *flags,
        only_loopback,
        f"--user-data-dir={tmp_path}/browser",
        "--enable-logging=stderr",
        *arguments,
    ]
    return subprocess.run(command, capture_output=True, text=True, timeout=90, check=True)


def first_column(dom):
    return [
        html.unescape(name) for name in re.findall(r"<tr><td>([^<]*)</td><td>\w+ \w+</td>", dom)
    ]


def test_status_page_treats_names_as_text(loaded, tmp_path):
    shown = chromium(tmp_path, "--dump-dom", loaded.http)
    assert first_column(shown.stdout) == sorted(FEATURES)
    assert shown.stdout.count("<script") == 1
    assert "Content Security Policy" not in shown.stderr  # The page's own script was allowed.
    assert not re.search(r"\b(src|href)=|url\(|secret", shown.stdout)
    if screenshot := os.environ.get("EXPARSE_TEST_SCREENSHOT"):
        chromium(tmp_path, f"--screenshot={screenshot}", "--window-size=1200,680", loaded.http)


def test_status_page_sorts(loaded, tmp_path):
    click = """<script>[...document.querySelectorAll('button')]
        .find(button => button.textContent == 'Values each').click()</script>"""
    (tmp_path / "page.html").write_text(http_get(loaded.http)[1] + click)
    order = first_column(chromium(tmp_path, "--dump-dom", (tmp_path / "page.html").as_uri()).stdout)
    assert (order[0], order[-1]) == ("history", HOSTILE)


def test_grpcurl_finds_the_services(server):
    services = sh("grpcurl", "-plaintext", server.tcp, "list").split()
    assert {"exparse.v1.ParserService", "grpc.health.v1.Health"} <= set(services)
    assert "SERVING" in sh("grpcurl", "-plaintext", server.tcp, "grpc.health.v1.Health/Check")

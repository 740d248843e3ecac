"""Real Prometheus, Chromium and grpcurl against a running server."""

import html
import math
import os
import re
import subprocess
import sys

import pytest

import exparse
from drifting import make_baseline
from harness import ROOT, eventually, example, http_get, process, ranking_list, run, sh
from monitoring import PANELS, RULES, prometheus, sending

pytestmark = pytest.mark.integration

HOSTILE = "<script>alert(1)</script>"
NEW_KEY = '"><img src=x onerror=alert(2)>'
CALLER = '<u onclick="alert(3)">team</u>'
NAME = '<i>a&b "é"+%41#?'
FEATURES = {
    "age": exparse.FixedLenFeature([], "int64", -1, value_range=(0, 120)),
    "country": exparse.FixedLenFeature([], "string", "", vocabulary=["fr"]),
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
        record |= {f"other{j}": [1] for j in range(i % 9)} | {NEW_KEY: [1]}
        yield example({key: values for key, values in record.items() if key not in dropped})
    yield example({"age": [b"secret"], HOSTILE: [1]})


@pytest.fixture
def loaded(serve, tmp_path):
    training = [*traffic(dropped=[NEW_KEY])][:-1] + [example({HOSTILE: [b"</svg><u>"]})] * 10
    make_baseline(tmp_path, exparse.Config(FEATURES, value_statistics=True), training * 5, NAME)
    server = serve("--config-dir", tmp_path, "--capture-dir", tmp_path / "capture")
    server.client(caller=CALLER).parse_example(traffic(dropped=[HOSTILE]), NAME, on_error="skip")
    eventually(lambda: server.metric("exparse_feature_drifted"))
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
    variables = {"$config": ".*", "$feature": ".*", "$__rate_interval": "3s", "$offset": "2s"}
    dropped = [HOSTILE]

    def send(client):
        client.parse_example(traffic(dropped), NAME, on_error="skip")
        with pytest.raises(exparse.InvalidRecordError):
            client.parse_example([b"\xff"], NAME)

    def ask(expression):
        for name, value in variables.items():
            expression = expression.replace(name, value)
        return query(expression)

    def features(title, over):
        [panel] = (panel for panel in PANELS if title in panel["title"])
        return {
            labels["feature"] for labels, value in ask(panel["targets"][0]["expr"]) if value > over
        }

    with prometheus(loaded, tmp_path, "500ms") as query, sending(loaded, send, every=0.05):
        for target in (target for panel in PANELS for target in panel.get("targets", [])):
            eventually(lambda target=target: ask(target["expr"]), 60)
        assert features("missing", 0.01) == features("have drifted", 0) == {HOSTILE}
        [(alert, _)] = eventually(lambda: query('ALERTS{alertname="ExparseFeatureDrifted"}'))
        assert (alert["config"], alert["feature"], alert["alertstate"]) == (NAME, HOSTILE, "firing")
        dropped.append("country")
        eventually(lambda: features("missing", 0.9) == {HOSTILE, "country"})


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


def config_url(server):
    return f"{server.http}/{re.search(r'href=.(config[^>]*).>', http_get(server.http)[1])[1]}"


@pytest.mark.parametrize("page", ["status", "config"])
def test_pages_lead_with_what_is_wrong_and_treat_names_as_text(loaded, tmp_path, page):
    shown = chromium(
        tmp_path, "--dump-dom", loaded.http if page == "status" else config_url(loaded)
    )
    first = re.search(r"<section.*?</section>", shown.stdout)[0]
    cells = [html.unescape(text) for text in re.findall(r">([^<]+)</(?:a|td)>", first)]
    rows = {cells[i + 1]: cells[i : i + 4] for i in range(0, len(cells), 4)}
    assert {name: row[2] for name, row in rows.items()} == {
        HOSTILE: "drifted: missing in 100% of records, was 24%; 1 record refused: dtype",
        NEW_KEY: "a new key, in over 99% of records",
        "age": "1 record refused: dtype; 40% of values are outside the config's range",
        "ctr": "2% of values are NaN or infinite",
    }
    assert all(row[0] == NAME and re.search("ago|just now", row[3]) for row in rows.values())
    assert page == "config" or html.escape(CALLER, quote=False) in shown.stdout
    assert shown.stdout.count("<script") == 1
    assert "Content Security Policy" not in shown.stderr  # The page's own script was allowed.
    elements = re.sub(r'aria-label="[^"]*"', "", shown.stdout)
    assert not re.search(r'<(img|i|u)\b|href="(?!config\?|\.")|url\(|secret', elements)
    if page == "config":
        assert first_column(shown.stdout) == sorted(FEATURES)
        figures = re.findall(r'<figure( class="drifted")?><figcaption><b>(.*?)</b>', shown.stdout)
        assert (figures[0], len(figures)) == ((' class="drifted"', html.escape(HOSTILE)), 5)
        assert "&lt;/svg&gt;&lt;u&gt;&quot;: 0%" in http_get(config_url(loaded))[1]


def test_an_unknown_config_has_no_page(server):
    assert [http_get(server.http + path)[0] for path in ("/config", "/config?name=%3Cb%")] == [
        404
    ] * 2


def test_the_manuals_trips_drift_live(serve, tmp_path):
    trips = [sys.executable, ROOT / "examples/trips.py"]
    sh(*trips, tmp_path / "train")
    (tmp_path / "trips.json").write_text(run("infer", tmp_path / "train").stdout)
    run("stats", "--config", "trips.json", "train", "-o", "trips.stats.pb", cwd=tmp_path)
    server = serve("--config-dir", tmp_path)
    with process(*trips, server.tcp, "--send", "--broken"):
        eventually(lambda: server.metric("exparse_feature_drifted") == 2)
        drifted = re.findall(r"class=drifted><figcaption><b>(\w+)", http_get(config_url(server))[1])
        assert sorted(drifted) == ["fare", "payment"]
        if folder := os.environ.get("EXPARSE_TEST_SCREENSHOTS"):
            for name, url, height in (
                ("status", server.http, 470),
                ("config", config_url(server), 900),
            ):
                chromium(
                    tmp_path,
                    f"--screenshot={folder}/{name}-page.png",
                    f"--window-size=1200,{height}",
                    url,
                )


def test_a_table_sorts(loaded, tmp_path):
    click = """<script>[...document.querySelectorAll('button')]
        .find(button => button.textContent == 'Values each').click()</script>"""
    (tmp_path / "page.html").write_text(http_get(config_url(loaded))[1] + click)
    order = first_column(chromium(tmp_path, "--dump-dom", (tmp_path / "page.html").as_uri()).stdout)
    assert (order[0], order[-1]) == ("history", HOSTILE)


def test_grpcurl_finds_the_services(server):
    services = sh("grpcurl", "-plaintext", server.tcp, "list").split()
    assert {"exparse.v1.ParserService", "grpc.health.v1.Health"} <= set(services)
    assert "SERVING" in sh("grpcurl", "-plaintext", server.tcp, "grpc.health.v1.Health/Check")

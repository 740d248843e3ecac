"""Follows the runbook from a real Prometheus's alert to the caller and to the record."""

import contextlib
import re
import textwrap
import time

import pytest

import exparse
from harness import ID, ROOT, eventually, example, http_get, run
from monitoring import RULES, prometheus, sending

RUNBOOK = (ROOT / "docs/reference/runbook.md").read_text()


def test_every_alert_links_to_its_own_section():
    alerts = re.findall(r"- alert: (\w+)", RULES.read_text())
    links = re.findall(r"runbook_url: (\S+)", RULES.read_text())
    assert links == [f"docs/reference/runbook.md#{alert.lower()}" for alert in alerts]
    assert sorted(re.findall(r"^## (\w+)", RUNBOOK, re.M)) == sorted(alerts)


def steps(alert, fence):
    section = RUNBOOK.split(f"## {alert}\n")[1].split("\n## ")[0]
    return [textwrap.dedent(code) for code in re.findall(rf"```{fence}\n(.*?) *```", section, re.S)]


@pytest.mark.soak
def test_from_failing_batches_to_the_caller_and_the_record(serve, tmp_path):
    exparse.Config(ID).save(tmp_path / "ranker.json")
    server = serve("--config-dir", tmp_path, "--capture-dir", tmp_path / "capture")
    hour = time.strftime("%Y%m%dT%H", time.gmtime(time.time() + 60))
    good = [example(id=[number]) for number in range(32)]

    def send(client):
        client.parse_example(good, "ranker", metadata={"exparse-caller": "search"})
        with contextlib.suppress(exparse.InvalidRecordError):
            bad = [*good, example(id=[b"seven"])]
            client.parse_example(bad, "ranker", metadata={"exparse-caller": "checkout"})

    with prometheus(server, tmp_path, "15s") as query, sending(server, send, every=0.2):
        firing = 'ALERTS{alertname="ExparseBatchesFailing", alertstate="firing"}'
        [(alert, _)] = eventually(lambda: query(firing), 300)
        assert (alert["config"], alert["severity"]) == ("ranker", "critical")
        found = [[row for row, _ in query(step)] for step in steps(alert["alertname"], "promql")]
        assert found == [[{"code": "INVALID_ARGUMENT"}], [{"caller": "checkout"}]]
        assert "checkout" in http_get(server.http)[1]

    [commands] = steps(alert["alertname"], "sh")
    commands = commands.replace("/etc/exparse/", "").replace("/var/", "")
    commands = commands.replace("20270102T14", hour).splitlines()
    checked, shown = (run(*command.split()[1:], cwd=tmp_path) for command in commands)
    assert 'feature "id"' in checked.stdout + checked.stderr
    assert "seven" in shown.stdout

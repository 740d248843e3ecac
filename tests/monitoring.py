"""A real Prometheus with the project's rules, and steady traffic for it to see."""

import contextlib
import json
import math
import subprocess
import threading
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

from harness import ROOT, free_port, http_get, process

RULES = ROOT / "deploy/prometheus/rules.yaml"
PANELS = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]


@contextlib.contextmanager
def prometheus(server, folder, scrape_interval):
    """Gives a function from a query to its labels and values, of which there are none at first."""
    scrape = {
        "job_name": "exparse",
        "static_configs": [{"targets": [server.http.removeprefix("http://")]}],
    }
    settings = {
        "global": {"scrape_interval": scrape_interval},
        "scrape_configs": [scrape],
        "rule_files": [str(RULES)],
    }
    (folder / "prometheus").write_text(json.dumps(settings))
    address = f"127.0.0.1:{free_port()}"

    def query(expression):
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

    flags = [
        f"--config.file={folder}/prometheus",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
    ]
    with process("prometheus", *flags, stderr=subprocess.DEVNULL):
        yield query


@contextlib.contextmanager
def sending(server, send, every):
    """Calls ``send(client)`` at this interval, on a thread of its own."""
    done = threading.Event()

    def run():
        with server.client() as client:
            due = time.monotonic()
            while not done.wait((due := due + every) - time.monotonic()):
                send(client)

    with ThreadPoolExecutor(1) as pool:
        sender = pool.submit(run)
        try:
            yield
        finally:
            done.set()
            sender.result()

"""Shows where the time of a Python call by TCP goes, with and without TLS.

Usage: remote.py BUILD ROUNDS
"""

from __future__ import annotations

import sys
import tempfile
from functools import partial
from pathlib import Path

import exparse
from bench import free_address, output, serving
from exparse.remote.batch import Batch
from exparse.remote.channel import Channel
from exparse.remote.metadata import Metadata
from paths import BATCHES, Paths, Work, each
from peers import seconds

COLUMNS = (
    "whole call",
    "framing",
    "grpcio and the server",
    "of that, the parse",
    "reading",
    "whole call with TLS",
)


def microseconds(work: Work, rounds: int) -> str:
    return f"{min(seconds(work) for _ in range(10 * rounds)) / BATCHES * 1e6:,.0f}"


def parts(
    paths: Paths, name: str, plain: exparse.Client, secure: exparse.Client, channel: Channel
) -> list[Work]:
    config, batches = paths.load(name)
    plain.parse_example(batches[0], config)
    make = partial(Batch, config.freeze(), options={}, client=channel.client)
    requests = [make(batch).encode().join() for batch in batches]
    call = channel.method("Parse", None)
    channel.calls.clear()  # Otherwise it would warn of a call that has no answer.
    return [
        each(partial(plain.parse_example, features=config), batches),
        each(lambda batch: make(batch).encode().join(), batches),
        each(call, requests),
        each(partial(exparse.parse_example, features=config), batches),
        each(make(batches[0]).decode, list(map(call, requests))),
        each(partial(secure.parse_example, features=config), batches),
    ]


def print_table(build: Path, rounds: int, folder: Path) -> None:
    cert, key, configs = folder / "cert.pem", folder / "key.pem", folder / "configs"
    configs.mkdir()
    self_signed = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    output("openssl", *self_signed, "-keyout", key, "-out", cert)
    plain, secure, tls = free_address(), free_address(), exparse.Tls(cert, server_name="localhost")
    print("| us per call", *COLUMNS, sep=" | ", end=" |\n")
    print("|---" + "|--:" * len(COLUMNS) + "|")
    with (
        serving(build, plain, "127.0.0.1:0", configs),
        serving(
            build, secure, "127.0.0.1:0", configs, "--tls-cert", str(cert), "--tls-key", str(key)
        ),
        exparse.Client(plain) as first,
        exparse.Client(secure, tls=tls) as second,
    ):
        channel = Channel(plain, None, shared_memory=False, metadata=Metadata())
        for name in ("clicks", "tokens", "multi_hot"):
            for batch in (1, 32, 256):
                works = parts(
                    Paths(build, folder, rounds, (batch, 0)), name, first, second, channel
                )
                print(
                    f"| {name}, batch {batch}",
                    *(microseconds(work, rounds) for work in works),
                    sep=" | ",
                    end=" |\n",
                )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print_table(Path(sys.argv[1]), int(sys.argv[2]), Path(temporary))

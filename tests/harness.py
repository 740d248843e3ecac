"""Runs the real programs, and builds records for them."""

import contextlib
import json
import os
import queue
import re
import socket
import struct
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

import google_crc32c
import grpc
import numpy as np

import exparse
from exparse.protos.messages import message_class

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
BUILD = Path(os.environ.get("EXPARSE_TEST_BUILD", ROOT / "build")).resolve()
BINARY, LOAD = BUILD / "exparse", BUILD / "exparse-load"
SERVICE = "/exparse.v1.ParserService/"

Request, Response = message_class("ParseRequest"), message_class("ParseResponse")
ID = {"id": exparse.FixedLenFeature([], "int64")}


def run(*arguments, **options):
    return subprocess.run(
        [BINARY, *map(str, arguments)], capture_output=True, encoding="utf-8", **options
    )


def sh(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@contextlib.contextmanager
def process(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as running:
        try:
            yield running
        finally:
            running.kill()


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def http_get(url):
    """The status and the body; status 0 if nothing listens."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            url, timeout=20
        ) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


class Server:
    """Listens on a Unix socket and a TCP port."""

    def __init__(self, folder, *flags, env=None, port=0, files=None, user=None):
        self.socket, self._log = Path(folder) / "s", Path(folder) / "log"
        self.target = f"unix:{self.socket}"
        listen = [
            "--listen",
            self.target,
            "--listen",
            f"127.0.0.1:{port}",
            "--metrics-listen",
            "127.0.0.1:0",
        ]
        self._command = [BINARY, "serve", "--log-format", "json", *listen, *map(str, flags)]
        if files:
            self._command[:0] = ["prlimit", f"--nofile={files}"]
        if user:
            self._command[:0] = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        self._env = os.environ | (env or {})

    def start(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(self._command, stderr=log, env=self._env)
        eventually(
            lambda: '"event":"ready"' in self._log.read_text() or self.process.poll() is not None
        )
        assert self.process.poll() is None, self._log.read_text()
        self.tcp = self.events("listening")[1]["address"]
        self.http = "http://" + self.events("metrics_listening")[0]["address"]
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self._log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def log_text(self):
        return self._log.read_text()

    def events(self, name):
        lines = self._log.read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["event"] == name]

    def client(self, **options):
        return exparse.Client(self.target, **options)

    def channel(self, *options):
        own = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
        return grpc.insecure_channel(self.target, [*own, *options])

    def peak_mib(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) // 1024

    def scrape(self):
        return http_get(self.http + "/metrics")[1]

    def metric(self, name, **labels):
        """The sum of the matching series, or None if there are none."""
        series = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", self.scrape(), re.M)
        values = [
            float(v) for found, v in series if all(f'{k}="{w}"' in found for k, w in labels.items())
        ]
        return sum(values) if values else None


def parse_stream(channel):
    """ParseStream as a generated client has it."""
    return channel.stream_stream(
        SERVICE + "ParseStream", Request.SerializeToString, Response.FromString
    )


def _fill(feature, values):
    """None has no kind, and a type stands for an empty list of it."""
    feature.SetInParent()
    if values is not None:
        kind, values = (values, []) if isinstance(values, type) else (type(values[0]), values)
        typed = getattr(
            feature, {int: "int64_list", float: "float_list", bytes: "bytes_list"}[kind]
        )
        typed.SetInParent()
        typed.value.extend(values)


def example(features=None, lists=None, **more):
    """An Example or, with `lists`, a SequenceExample."""
    record = message_class("SequenceExample")()
    for key, values in ((features or {}) | more).items():
        _fill(record.context.feature[key], values)
    for key, steps in (lists or {}).items():
        for values in steps:
            _fill(record.feature_lists.feature_list[key].feature.add(), values)
    return record.SerializeToString(deterministic=True)


def ranking_list(context, items):
    record = message_class("ExampleListWithContext")()
    record.context.ParseFromString(example(context))
    for item in items:
        record.examples.add().ParseFromString(example(item))
    return record.SerializeToString(deterministic=True)


def tfrecord(records):
    def checked(data):
        crc = google_crc32c.value(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    return b"".join(checked(struct.pack("<Q", len(r))) + checked(r) for r in records)


def field(number, payload):
    """A length-delimited field, for records and requests that no message class would write."""
    head, rest = bytearray([number << 3 | 2]), len(payload)
    while rest > 0x7F:
        head.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*head, rest]) + payload


def request(config, records):
    """A serialized ParseRequest. `config` is a dict of features, a Config, or one's bytes."""
    if isinstance(config, dict):
        config = exparse.Config(config)
    serialized = config if isinstance(config, bytes) else config.message.SerializeToString()
    return field(2, serialized) + b"".join(field(3, record) for record in records)


def call(server, body, method=SERVICE + "Parse", timeout=60):
    """The name of the status code, from a new connection and with no retry."""
    with server.channel() as channel:
        try:
            channel.unary_unary(method)(body, timeout=timeout)
        except grpc.RpcError as error:
            return error.code().name
    return "OK"


@contextlib.contextmanager
def open_streams(channel, first_requests, method=SERVICE + "ParseStream"):
    """Calls that send one request, or nothing for None, and then stay open. Nothing is read."""
    sources = [queue.SimpleQueue() for _ in first_requests]
    calls = [channel.stream_stream(method)(iter(source.get, None)) for source in sources]
    for source, first in zip(sources, first_requests, strict=True):
        if first is not None:
            source.put(first)
    try:
        yield list(zip(calls, sources, strict=True))
    finally:
        for opened, source in zip(calls, sources, strict=True):
            opened.cancel()
            source.put(None)


def plain(value):
    """Comparable bit for bit, whoever made it."""
    if hasattr(value, "dense_shape"):
        return "sparse", plain([value.indices, value.values, value.dense_shape])
    if hasattr(value, "nested_row_splits"):
        return "ragged", plain([value.flat_values, *value.nested_row_splits])
    if isinstance(value, dict):
        return {name: plain(part) for name, part in value.items()}
    if isinstance(value, tuple | list):
        return [plain(part) for part in value]
    value = value.numpy() if hasattr(value, "numpy") else value
    array = np.asarray(value, dtype=object if isinstance(value, bytes) else None)
    return (
        array.dtype.name,
        array.shape,
        array.tolist() if array.dtype == object else array.tobytes(),
    )


def numbered(numbers):
    """The bytes of a TFRecord file whose records have these IDs."""
    return tfrecord(example(id=[i]) for i in numbers)

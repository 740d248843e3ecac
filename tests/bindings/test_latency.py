"""Remote files are fetched many at once, within a bound, and found in few requests."""

import threading
import time

import pytest

import exparse
from exparse import TFRecordDataset
from harness import ID, eventually, example, numbered, tfrecord
from reading import read


@pytest.fixture
def store():
    """A file system at slow://, which notes its requests. Those for ranges wait for `gate`."""
    import asyncio

    import fsspec.asyn

    class Store(fsspec.asyn.AsyncFileSystem):
        protocol, root_marker = "slow", ""
        files, requests, gate = {}, [], threading.Event()

        def __init__(self, token=None, **options):
            assert token == "secret"
            super().__init__(**options)

        async def _info(self, path, **_):
            self.requests.append(("info", path))
            if path != "bucket" and path not in self.files:
                raise FileNotFoundError(path)
            return self.describe(path)

        def describe(self, path):
            kind = "file" if path in self.files else "directory"
            return {"name": path, "type": kind, "size": len(self.files.get(path, b""))}

        async def _ls(self, path, **_):
            self.requests.append(("list", path))
            return list(map(self.describe, self.files))

        async def _cat_file(self, path, *, start=None, end=None, **_):
            self.requests.append(("range", path, start, end))
            while not self.gate.is_set():
                await asyncio.sleep(0.01)
            return self.files[path][start:end]

    fsspec.register_implementation("slow", Store, clobber=True)
    yield Store
    Store.gate.set()


OPTIONS = {"storage_options": {"token": "secret"}}


def ranges(store):
    return [request for request in store.requests if request[0] == "range"]


@pytest.mark.parametrize("shuffle_buffer", [0, 100])
def test_many_requests_are_under_way_with_one_thread(store, shuffle_buffer):
    store.files |= {f"bucket/part-{i:05}-of-00064": numbered([i]) for i in range(64)}
    dataset = TFRecordDataset(
        "slow://bucket/part@64",
        ID,
        batch_size=64,
        threads=1,
        shuffle_buffer=shuffle_buffer,
        **OPTIONS,
    )
    assert [request[0] for request in store.requests] == ["info", "list"]
    opener = threading.Thread(
        target=lambda: (eventually(lambda: len(ranges(store)) >= 32), store.gate.set())
    )
    opener.start()
    assert sorted(next(iter(dataset))["id"]) == list(range(64))
    assert len(store.requests) == 2 + 64


@pytest.mark.parametrize("shuffle_buffer", [0, 10])
def test_fetching_stops_at_its_bound(store, shuffle_buffer):
    store.gate.set()
    shard = tfrecord([example(id=[1], filler=[bytes(100_000)])] * 300)
    store.files |= {f"bucket/{i}": shard for i in range(40)}
    batches = iter(
        TFRecordDataset(
            "slow://bucket", ID, batch_size=4, threads=2, shuffle_buffer=shuffle_buffer, **OPTIONS
        )
    )
    next(batches)
    eventually(lambda: sum(end - start for *_, start, end in ranges(store)) > 100 << 20)
    time.sleep(0.3)
    assert sum(end - start for *_, start, end in ranges(store)) < 170 << 20


def test_a_sample_fetches_little_and_every_reader_takes_the_options(store):
    store.gate.set()
    store.files |= {f"bucket/{i}": numbered(range(200)) * 2000 for i in range(3)}
    assert exparse.stats(ID, "slow://bucket", sample=300, **OPTIONS).records == 300
    assert sum(end - start for *_, start, end in ranges(store)) < 3 << 20
    assert list(exparse.count_records("slow://bucket", **OPTIONS).values()) == [400_000] * 3
    assert (
        len(read([f"slow://bucket/{i}" for i in range(3)], batch_size=50_000, **OPTIONS))
        == 1_200_000
    )
    assert exparse.read_arrow("slow://bucket", **OPTIONS).columns == ["id"]

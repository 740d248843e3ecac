"""TFRecord files, against the tests' own framing and Python's gzip."""

import errno
import gzip
import io
import os
import sys
import threading

import numpy as np
import pyarrow as pa
import pytest

import exparse
from harness import sh, tfrecord

RECORDS = [bytes([i % 251]) * (i % 300) for i in range(5000)]


def failing(count):
    yield from [b"x" * 10_000] * count
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    "given",
    [RECORDS, [RECORDS], pa.array(RECORDS), np.array(RECORDS, object),
     [RECORDS[0], [], bytearray(RECORDS[1]), pa.array(RECORDS[2:4500]), *RECORDS[4500:]]],
    ids=["records", "one batch", "arrow", "numpy", "a mix"],
)  # fmt: skip
def test_records_or_batches(tmp_path, given):
    assert exparse.write_tfrecord(tmp_path / "data", given) == len(RECORDS)
    assert (tmp_path / "data").read_bytes() == tfrecord(RECORDS)


@pytest.mark.parametrize("root", ["", "file://", "memory://"])
@pytest.mark.parametrize("name", ["data@3", "data@3.GZ", "data.gz@3"])
def test_shards_take_turns_and_read_back_by_their_name(tmp_path, root, name):
    import fsspec

    url = f"{root}{tmp_path}/{name}"
    exparse.write_tfrecord(url, iter(RECORDS))
    system, folder = fsspec.url_to_fs(f"{root}{tmp_path}")
    files = [system.cat(path) for path in sorted(system.ls(folder, detail=False))]
    plain = files if name == "data@3" else list(map(gzip.decompress, files))
    assert plain == [tfrecord(RECORDS[shard::3]) for shard in range(3)]
    assert sorted(exparse.read_tfrecord(url)) == sorted(RECORDS)


@pytest.mark.parametrize("root", ["", "memory://"])
@pytest.mark.parametrize("name", ["data", "data@2.gz"])
def test_failure_leaves_the_older_files(tmp_path, root, name):
    import fsspec

    url = f"{root}{tmp_path}/{name}"
    exparse.write_tfrecord(url, [b"old", b"old"])
    system, folder = fsspec.url_to_fs(f"{root}{tmp_path}")
    before = system.cat(system.ls(folder, detail=False))
    for records, error in [(failing(2000), KeyboardInterrupt), ([b"new", "text"], TypeError)]:
        with pytest.raises(error):
            exparse.write_tfrecord(url, records)
        assert system.cat(system.ls(folder, detail=False)) == before


def test_file_is_not_seen_until_it_is_whole_and_keeps_its_mode(tmp_path):
    (tmp_path / "old").write_bytes(b"")
    (tmp_path / "old").chmod(0o440)
    (tmp_path / "link").symlink_to("old")

    def records():
        yield [b"x" * 10_000] * 2000
        assert list(exparse.read_tfrecord(tmp_path)) == []

    assert exparse.write_tfrecord(tmp_path / "link", records()) == 2000
    assert (tmp_path / "old").stat().st_size == 2000 * 10_016
    assert (tmp_path / "old").stat().st_mode & 0o777 == 0o440


def test_file_objects_and_pipes(tmp_path):
    class Short(io.RawIOBase):
        taken = b""

        def write(self, data):
            self.taken += data[:100_000]
            return min(len(data), 100_000)

    exparse.write_tfrecord(short := Short(), RECORDS)
    assert short.taken == tfrecord(RECORDS)
    exparse.write_tfrecord(memory := io.BytesIO(), RECORDS, compression="gzip")
    assert gzip.decompress(memory.getvalue()) == tfrecord(RECORDS)
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=exparse.write_tfrecord, args=[tmp_path / "pipe", RECORDS])
    writer.start()
    assert (tmp_path / "pipe").read_bytes() == tfrecord(RECORDS)
    writer.join()


@pytest.mark.parametrize(
    ("path", "records", "error", "cause"),
    [
        ("absent/data", [], exparse.WriteError, "absent/data: No such file"),
        (".", [], exparse.WriteError, "Is a directory"),
        ("/dev/full", [b""], exparse.WriteError, "No space"),
        ("data@100000", [], exparse.LimitError, "shards"),
        ("data", {"x": [1]}, TypeError, "encode_examples"),
        ("data", pa.table({"x": [1]}).to_batches(), TypeError, "encode_examples"),
        (io.StringIO(), [], TypeError, "binary mode"),
    ],
)
def test_refusals(tmp_path, monkeypatch, path, records, error, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=cause):
        exparse.write_tfrecord(path, records)
    assert not os.listdir()


BOUNDED = """
import resource, sys, exparse
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
def peak(): return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10
before = peak()
exparse.write_tfrecord(sys.argv[1], (bytes([i % 7]) * 100_000 for i in range(5000)))
print(peak() - before)
"""


@pytest.mark.parametrize("name", ["data.gz", "data@300.gz"])
def test_memory_and_descriptors_are_bounded(tmp_path, name):
    assert int(sh(sys.executable, "-c", BOUNDED, tmp_path / name)) < 120


@pytest.mark.parametrize(("chain", "folder"), [("filecache::", "plain"), ("", "odd[1]")])
def test_url_gets_the_file_under_its_own_name(tmp_path, chain, folder):
    import fsspec

    path = f"{tmp_path}/{folder}/data"
    exparse.write_tfrecord(f"{chain}memory://{path}", RECORDS)
    system = fsspec.filesystem("memory")
    assert system.find(str(tmp_path)) == [path]
    assert system.cat_file(path) == tfrecord(RECORDS)
    with pytest.raises(exparse.WriteError, match="Is a directory"):
        exparse.write_tfrecord(f"memory://{tmp_path}/{folder}", RECORDS)


def test_iterators_of_iterators_are_streamed():
    file = io.BytesIO()

    def records():
        yield from [b"x" * 100_000] * 200
        assert file.tell() > 0

    assert exparse.write_tfrecord(file, [records()]) == 200


def test_link_to_a_new_file_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to("target")
    exparse.write_tfrecord(tmp_path / "link", RECORDS)
    assert (tmp_path / "target").read_bytes() == tfrecord(RECORDS)


def test_failure_has_its_errno():
    with pytest.raises(exparse.WriteError, match=r"^/dev/full: No space") as raised:
        exparse.write_tfrecord("/dev/full", RECORDS)
    assert raised.value.errno == errno.ENOSPC

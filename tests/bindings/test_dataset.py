"""TFRecordDataset, and the sources that it shares with the commands."""

import gzip
import io
import itertools
import json
import os
import pickle
import signal
import struct
import subprocess
import sys
import time
import zipfile
import zlib
from pathlib import Path

import pytest

import exparse
from exparse import TFRecordDataset
from harness import BINARY, ID, eventually, example, numbered, process, run, sh, tfrecord

FRAME = len(tfrecord([example(id=[1])]))


def ids(batches):
    return [i for batch in batches for i in batch["id"].tolist()]


def read(files, **options):
    return ids(TFRecordDataset(files, ID, **{"batch_size": 7} | options))


def reader_threads():
    names = (subprocess.getoutput(f"cat /proc/{os.getpid()}/task/*/comm")).split()
    return names.count("exparse-files")


@pytest.fixture
def folder(tmp_path):
    """Records 0 to 899 in three shards, beside what a writer leaves."""
    (folder := tmp_path / "data").mkdir()
    for i, compress in reversed(list(enumerate([bytes, gzip.compress, zlib.compress]))):
        (folder / f"x-{i:05}-of-00003.tfr").write_bytes(
            compress(numbered(range(300 * i, 300 * i + 300)))
        )
    for name in ("_SUCCESS", ".x.crc", "_temporary/.y"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("not records")
    return folder


@pytest.mark.parametrize(
    "pattern", ["", "/", "/*", "/x-*-of-0000[0-9].tf?", "/x@3.tfr", "/../**/*.tfr", "/**"]
)
def test_patterns_here_on_fsspec_and_in_the_commands(folder, tmp_path, pattern):
    assert read(f"{folder}{pattern}") == list(range(900))
    if ".." not in pattern:
        assert read(f"file://{folder}{pattern}") == list(range(900))
    exparse.Config(ID).save(tmp_path / "config")
    lines = run("parse", "--config", tmp_path / "config", f"{folder}{pattern}").stdout.splitlines()
    assert [json.loads(line)["id"] for line in lines] == list(range(900))


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("/y", "No such file"),
        ("/y*", "no file matches"),
        ("/_temporary", "holds no files"),
        ("/x@4.tfr", "x-00000-of-00004.tfr is missing"),
    ],
)
def test_pattern_that_matches_nothing_is_an_error(folder, pattern, cause):
    for prefix in ("", "file://"):
        with pytest.raises(FileNotFoundError, match=cause) as raised:
            read([folder, f"{prefix}{folder}{pattern}"])
        assert isinstance(raised.value, exparse.NoFilesError)
    done = run("show", folder, f"{folder}{pattern}")
    assert (done.returncode, done.stdout, cause in done.stderr) == (1, "", True)


def test_lists_keep_their_order_and_names_may_be_anything(tmp_path):
    names = [tmp_path / "z[1]", tmp_path / "a@2", os.fsencode(tmp_path) + b"/\xff"]
    for i, name in enumerate(names):
        Path(os.fsdecode(name)).write_bytes(numbered([i]))
    assert read([names[0], iter(names[1:]), names[0]]) == [0, 1, 2, 0]
    with pytest.raises(exparse.NoFilesError):
        read([])


def test_urls_and_file_objects_can_be_read_again(tmp_path):
    import fsspec

    fsspec.filesystem("memory").pipe(f"{tmp_path}/a", gzip.compress(numbered([0, 1])))
    with zipfile.ZipFile(tmp_path / "z.zip", "w") as archive:
        archive.writestr("b", numbered([2]))
    (tmp_path / "c").write_bytes(b"skip" + numbered([3]))
    with open(tmp_path / "c", "rb") as file:
        file.read(4)
        sources = [
            f"memory://{tmp_path}/*",
            f"zip://b::{tmp_path}/z.zip",
            file,
            io.BytesIO(numbered([4])),
        ]
        dataset = TFRecordDataset(sources, ID, batch_size=2)
        assert ids(dataset) == ids(dataset) == [0, 1, 2, 3, 4]
    with open(tmp_path / "c") as text, pytest.raises(TypeError, match="binary"):
        read(text)


def test_stream_is_read_once_and_its_exception_is_the_cause():
    class Stream:
        def __init__(self, *pieces):
            self.pieces = list(pieces)

        def read(self, size):
            if isinstance(piece := self.pieces.pop(0) if self.pieces else b"", Exception):
                raise piece
            return piece

    dataset = TFRecordDataset(Stream(*(bytes([b]) for b in numbered([1, 2]))), ID, batch_size=5)
    assert ids(dataset) == [1, 2]
    with pytest.raises(exparse.TFRecordError, match="only once"):
        ids(dataset)
    batches = iter(
        TFRecordDataset(Stream(numbered([1]), lost := OSError("lost")), ID, batch_size=5)
    )
    assert ids([next(batches)]) == [1]
    with pytest.raises(exparse.TFRecordError, match="lost") as raised:
        next(batches)
    assert raised.value.__cause__ is lost


def length_alone(length):
    return tfrecord([struct.pack("<Q", length)])[12:]


@pytest.mark.parametrize(
    ("data", "good", "cause"),
    [
        (numbered(range(20))[:-1], 19, "cut short"),
        (gzip.compress(numbered(range(20)))[:-8] + bytes(8), 20, "damaged|check"),
        (numbered(range(9)) + numbered([9]).replace(b"id", b"ID"), 9, "checksum"),
        (length_alone(2**30) + b"abc", 0, "cut short"),
        (numbered([0]) + length_alone(2**30 + 1), 1, "over the limit of 1073741824"),
        (b"\xff\x06\0\0sNaPpY" + bytes(20), 0, "snappy"),
        (struct.pack(">IBB", FRAME + 2, FRAME, (FRAME - 1) << 2) + numbered([0]), 0, "snappy"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else value,
)
def test_damage_carries_its_place_after_the_good_records(tmp_path, data, good, cause):
    (path := tmp_path / "data").write_bytes(data)
    rows = (i for batch in TFRecordDataset(path, ID, batch_size=7) for i in batch["id"])
    for items in (rows, exparse.read_tfrecord(path)):
        assert len(list(itertools.islice(items, good))) == good
        with pytest.raises(exparse.TFRecordError, match=cause) as raised:
            next(items)
        error = pickle.loads(pickle.dumps(raised.value))
        assert (error.file, error.record, error.offset) == (str(path), good, good * FRAME)


def test_huge_records_in_little_memory(tmp_path):
    (tmp_path / "false").write_bytes(length_alone(2**30) + b"abc")
    program = "import exparse, sys; list(exparse.read_tfrecord(sys.argv[1]))"
    limit = ["env", "OPENBLAS_NUM_THREADS=1", "prlimit", f"--as={600 << 20}"]
    done = subprocess.run(
        [*limit, sys.executable, "-c", program, tmp_path / "false"], capture_output=True, text=True
    )
    assert "cut short" in done.stderr
    zeros = gzip.compress(bytes(1 << 24), 1)
    (tmp_path / "bomb").write_bytes(gzip.compress(length_alone(2**30)) + zeros * 64)
    done = subprocess.run(
        [*limit, BINARY, "show", tmp_path / "bomb"], capture_output=True, text=True
    )
    assert (done.returncode, "not enough memory" in done.stderr) == (1, True)
    assert "limit of 1024 " in run("show", "--max-record-bytes", "1KiB", tmp_path / "bomb").stderr


def test_bad_records_are_located_in_their_files(tmp_path):
    (tmp_path / "a").write_bytes(numbered(range(5)))
    (tmp_path / "b").write_bytes(numbered([5, 6]) + tfrecord([b""]) + numbered([8]))
    with pytest.raises(exparse.InvalidRecordError, match=r'/b: record 2, feature "id"') as raised:
        read(tmp_path, batch_size=3)
    last = list(TFRecordDataset(tmp_path, ID, batch_size=3, on_error="skip"))[-1]
    assert (last["id"].tolist(), last.valid.tolist()) == ([6, 0, 8], [True, False, True])
    for error in (raised.value, *last.errors):
        assert (error.index, error.file, error.record, error.offset) == (
            1,
            str(tmp_path / "b"),
            2,
            2 * FRAME,
        )


def test_other_kinds_of_record(tmp_path):
    (tmp_path / "a").write_bytes(tfrecord([example({"id": [7]}, {"x": [[1], [2]]})]))
    config = exparse.Config(ID, {"x": exparse.FixedLenSequenceFeature([], "int64")})
    [batch] = TFRecordDataset(tmp_path, config, batch_size=2)
    assert exparse.to_list(batch) == ({"id": [7]}, {"x": [[1, 2]]}, {"x": [2]})


def test_shuffle_follows_the_seed_and_the_epoch_alone(folder):
    dataset = TFRecordDataset(folder, ID, batch_size=7, shuffle_buffer=50, seed=1, threads=1)
    first = ids(dataset)
    dataset.set_epoch(0)
    assert (
        first == ids(dataset) == read(folder, shuffle_buffer=50, seed=1, threads=5, batch_size=64)
    )
    # Saved positions rely on the order staying the same in later releases.
    assert first[:5] == [9, 14, 302, 29, 307]
    assert read(folder, shuffle_buffer=50, seed=1, interleave=1)[:5] == [613, 620, 616, 643, 645]
    dataset.set_epoch(1)
    orders = [first, ids(dataset), read(folder, shuffle_buffer=50, seed=2)]
    assert len(set(map(tuple, orders))) == 3
    assert all(sorted(order) == list(range(900)) for order in orders)
    assert read(folder, shuffle_buffer=50, seed=1, drop_remainder=True) == first[:896]


@pytest.mark.parametrize("count", [2, 3, 7])
@pytest.mark.parametrize("even", [False, True])
def test_shards(folder, count, even):
    shards = [
        read(folder, shuffle_buffer=9, shard=(i, count), even_shards=even) for i in range(count)
    ]
    assert all(shards)
    assert sorted(itertools.chain(*shards)) == list(range(900))
    assert not even or len({-(-len(shard) // 7) for shard in shards}) == 1


@pytest.mark.parametrize("taken", [0, 1, 50, 65])
def test_position_outlives_its_iterator_and_resumes_once(folder, taken):
    def make(**options):
        return TFRecordDataset(
            folder,
            ID,
            **{"batch_size": 7, "shuffle_buffer": 40, "shard": (1, 2), "even_shards": True}
            | options,
        )

    dataset = make()
    dataset.set_epoch(3)
    whole = ids(dataset)
    dataset.set_epoch(3)
    head = ids(itertools.islice(dataset, taken))
    state = json.loads(json.dumps(dataset.state_dict()))
    resumed = make(threads=3)
    resumed.load_state_dict(state)
    resumed.set_epoch(3)
    assert resumed.state_dict() == state
    assert head + ids(pickle.loads(pickle.dumps(resumed))) == head + ids(resumed) == whole
    resumed.set_epoch(3)
    assert ids(resumed) == whole
    for other in ({"seed": 1}, {"shard": (0, 2)}, {"shuffle_buffer": 0}, {"even_shards": False}):
        with pytest.raises(ValueError, match=next(iter(other))):
            make(**other).load_state_dict(state)


@pytest.mark.parametrize(
    "option",
    [
        {"batch_size": 0},
        {"shard": (2, 2)},
        {"threads": 0},
        {"shuffle_buffer": -1},
        {"on_error": "x"},
    ],
)
def test_bad_arguments_are_named(folder, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        read(folder, **option)


def test_abandoned_iterator_stops_its_threads(folder, tmp_path):
    os.mkfifo(tmp_path / "silent")
    batches = iter(TFRecordDataset([folder, tmp_path / "silent"], ID, batch_size=1, threads=3))
    next(batches)
    eventually(lambda: reader_threads() == 3)
    del batches
    assert reader_threads() == 0


@pytest.mark.parametrize("files", ['"silent"', "[io.BytesIO(), Endless()], even_shards=True"])
def test_ctrl_c(tmp_path, files):
    os.mkfifo(tmp_path / "silent")
    program = f"""
import exparse, io
class Endless(io.BytesIO):
    def read(self, size):
        self.pipe = getattr(self, "pipe", None) or open("silent")
        return {numbered([1])!r}
features = {{"a": exparse.VarLenFeature(int)}}
try:
    list(exparse.TFRecordDataset({files}, features=features, batch_size=1))
except KeyboardInterrupt:
    print("interrupted")
"""
    with (
        process(sys.executable, "-c", program, cwd=tmp_path, stdout=subprocess.PIPE) as running,
        open(tmp_path / "silent", "wb"),
    ):
        running.send_signal(signal.SIGINT)
        assert (running.wait(30), running.stdout.read()) == (0, b"interrupted\n")


def test_pipes_are_never_read_twice():
    def pipe(records):
        out, into = os.pipe()
        os.write(into, numbered(records))
        os.close(into)
        return f"/dev/fd/{out}"

    shards = [read([pipe(range(9)), pipe(range(9, 20))], shard=(i, 3)) for i in range(3)]
    assert sorted(itertools.chain(*shards)) == list(range(20))
    dataset = TFRecordDataset(pipe([1]), ID, batch_size=1)
    assert ids(dataset) == [1]
    with pytest.raises(exparse.TFRecordError, match="only once"):
        ids(dataset)
    with pytest.raises(exparse.TFRecordError, match="only once"):
        read(pipe([1]), even_shards=True)


def test_file_objects_that_share_a_position_take_turns():
    whole = io.BytesIO(numbered(range(100)))

    class Member(io.RawIOBase):
        def __init__(self, number):
            self.start = number * 10 * FRAME

        def seekable(self):
            return True

        def tell(self):
            return 0

        def seek(self, position):
            self.left = 10 * FRAME - position
            whole.seek(self.start + position)
            time.sleep(0.002)

        def read(self, size):
            return whole.read(min(size, self.left))

    assert read(map(Member, range(10)), threads=4) == list(range(100))


def test_globs_give_no_hidden_file_and_none_twice(tmp_path):
    for name, number in [("v[1]/t-00000-of-00001", 1), (".checkpoints/a", 2)]:
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(gzip.compress(numbered([number])) + bytes(600))
    assert read(f"file://{tmp_path}/**") == read(f"{tmp_path}/v[1]/t@1") == [1]
    (tmp_path / "latest").symlink_to("v[1]")
    assert read(f"{tmp_path}/**") == [1]
    assert read(f"{tmp_path}/.c*/*") == [2]
    assert list(exparse.read_tfrecord(tmp_path / ".checkpoints/a")) == [example(id=[2])]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_iterator_goes_on_in_both_sides_of_a_fork(folder):
    batches = iter(TFRecordDataset(folder, ID, batch_size=10))
    next(batches)
    if (child := os.fork()) == 0:
        try:
            os._exit(ids(batches) != list(range(10, 900)))
        finally:
            os._exit(2)
    assert ids(batches) == list(range(10, 900))
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("compress", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_ten_times_the_data_takes_no_more_memory(tmp_path, compress):
    (tmp_path / "a").write_bytes(compress(tfrecord([example(id=[1], x=[bytes(1000)])] * 1000)) * 2)
    program = """
import exparse, sys, time
files, features = ["a"] * int(sys.argv[1]), {"x": exparse.VarLenFeature(bytes)}
dataset = exparse.TFRecordDataset(files, features, batch_size=256, shuffle_buffer=2000, threads=2)
for number, batch in enumerate(dataset):
    time.sleep(0.3 * (number == 0))  # The threads get as far ahead as they may.
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    # Both passes have many more files than the 16 that a shuffle keeps open.
    small, large = (
        int(sh(sys.executable, "-c", program, files, cwd=tmp_path)) for files in (80, 800)
    )
    assert large < small * 1.15

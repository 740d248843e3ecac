"""Which files a dataset reads, and which it refuses."""

import pytest

import exparse
from exparse import TFRecordDataset
from harness import numbered, ranking_list, run, tfrecord
from reading import read, write


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_what_writers_leave_behind_is_skipped_unless_it_is_spelt_out(tmp_path, scheme):
    leftovers = {"_committed_1": b"{}", "_inferred_schema.pb": b"x", "day_$folder$": b""}
    hidden = {"_temporary/0/part-0": numbered([8]), ".staging/part-0": numbered([9])}
    write(tmp_path, {"part-0": numbered([1])} | leftovers | hidden)
    for pattern in ("", "/*", "/**"):
        assert read(f"{scheme}{tmp_path}{pattern}") == [1]
    assert read(f"{scheme}{tmp_path}/_temporary/**") == [8]
    assert read(f"{scheme}{tmp_path}/_temp*/*/*") == [8]


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_a_folder_with_records_below_it_too_is_refused(tmp_path, scheme):
    write(tmp_path, {"part-0": numbered([1]), "day=2/hour=3/part-0": numbered([2])})
    with pytest.raises(exparse.TFRecordError, match=r"\*\*"):
        read(f"{scheme}{tmp_path}")
    assert sorted(read(f"{scheme}{tmp_path}/**")) == [1, 2]
    assert run("show", tmp_path).returncode != 0


def test_a_folder_that_cannot_be_listed_fails_a_glob(monkeypatch):
    import fsspec

    memory = fsspec.filesystem("memory")
    for name in ("a", "b"):
        memory.pipe(f"/unlisted/{name}/part-0", numbered([1]))
    listing = type(memory).ls

    def ls(self, path, *arguments, **options):
        if path.rstrip("/").endswith("/b"):
            raise PermissionError("access denied")
        return listing(self, path, *arguments, **options)

    monkeypatch.setattr(type(memory), "ls", ls)
    with pytest.raises(exparse.Error, match="access denied"):
        read("memory://unlisted/*/part-*")


def test_a_dict_is_not_taken_for_a_list_of_files(tmp_path):
    write(tmp_path, {"a": numbered([1])})
    with pytest.raises(TypeError, match="dict"):
        read({str(tmp_path / "a"): 0.7})


@pytest.mark.parametrize(
    "record", [b"\x09" + bytes(8) + b"\x10\x01", ranking_list({"q": [1]}, [{"id": [1]}] * 2)]
)
def test_records_of_another_message_are_refused(tmp_path, record):
    write(tmp_path, {"a": tfrecord([record] * 50)})
    features = {"id": exparse.FixedLenFeature([], "int64", 0)}
    with pytest.raises((exparse.TFRecordError, exparse.InvalidRecordError)):
        list(TFRecordDataset(tmp_path, features, batch_size=10))


@pytest.mark.parametrize(
    ("start", "name"),
    [
        (b"\x28\xb5\x2f\xfd", "zstd"),
        (b"PAR1", "Parquet"),
        (bytes.fromhex("83af70d10d884a3f00000000000000004000000000000000"), "ArrayRecord"),
    ],
)
def test_other_formats_are_named(tmp_path, start, name):
    write(tmp_path, {"a": start + bytes(range(200))})
    with pytest.raises(exparse.TFRecordError, match=name):
        list(exparse.read_tfrecord(tmp_path / "a"))
    message = run("show", tmp_path / "a").stderr
    assert name in message
    assert "--bare" not in message

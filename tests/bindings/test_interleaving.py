"""A shuffle across files, and the counts that give a dataset its length."""

import itertools
import json
import pickle
import shutil
import tarfile

import numpy as np
import pytest

import exparse
from exparse import TFRecordDataset
from harness import ID, numbered
from reading import read, write


@pytest.fixture(scope="module")
def sorted_shards(tmp_path_factory):
    """32 shards of 16 classes, each of which is in two neighbouring shards."""
    folder = tmp_path_factory.mktemp("sorted")
    for shard in range(32):
        exparse.write_tfrecord(
            folder / f"{shard:02}", exparse.encode_examples({"id": np.full(12_000, shard // 2)})
        )
    return folder


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "options", [{}, {"shard": (1, 2), "even_shards": True}], ids=["whole", "shard"]
)
def test_a_batch_of_sorted_shards_holds_most_classes(sorted_shards, seed, options):
    def classes(**more):
        dataset = TFRecordDataset(
            sorted_shards, ID, batch_size=256, shuffle_buffer=10_000, seed=seed, **options, **more
        )
        return [len(set(batch["id"].tolist())) for batch in dataset][:-1]

    assert min(classes()) >= (10 if options else 15)
    assert np.mean(classes(interleave=1)) < 6


def test_interleave_is_how_many_files_are_read_at_once(sorted_shards):
    first = next(
        iter(TFRecordDataset(sorted_shards, ID, batch_size=500, shuffle_buffer=1, interleave=4))
    )
    assert len(set(first["id"].tolist())) == 4
    assert read(sorted_shards, interleave=4)[:24_000] == [0] * 24_000


def test_the_order_is_fixed_since_positions_depend_on_it(tmp_path):
    write(tmp_path, {str(i): numbered(range(100 * i, 100 * i + 3 + 2 * i)) for i in range(4)})
    order = (
        "200 100 202 201 0 203 101 205 206 1 300 204 102 301 302 303 103 305 2 306 307 308 304 104"
    )
    assert read(tmp_path, shuffle_buffer=2, seed=3, interleave=3) == list(map(int, order.split()))


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_position_ends_its_epoch_in_the_older_order(tmp_path, version):
    write(tmp_path, {f"part-{i}": numbered(range(20 * i, 20 * i + 20)) for i in range(2)})
    options = {"batch_size": 5, "shuffle_buffer": 8, "seed": 3}
    dataset, old = (TFRecordDataset(tmp_path, ID, interleave=n, **options) for n in (None, 1))
    state = dataset.state_dict() | {"version": version, "epoch": 2}
    del state["interleave"]
    if version == 1:
        state |= {"files": "2 named 3258ba21d235b4ac", "position": [10, 0, 0, 0, 0, 0, 0]}
    else:
        counters = ("file", "record", "offset", "preceding", "refilled_at", "emptied_at")
        state["position"] = dict.fromkeys(counters, 0) | {"delivered": 10, "checksum": None}

    def ids(batches):
        return [batch["id"].tolist() for batch in batches]

    old.set_epoch(2)
    dataset.load_state_dict(state)
    first = ids(itertools.islice(dataset, 2))
    # The order outlasts a further stop.
    dataset = pickle.loads(pickle.dumps(dataset))
    dataset.load_state_dict(json.loads(json.dumps(dataset.state_dict())))
    assert first + ids(dataset) == ids(old)[2:]
    fresh = TFRecordDataset(tmp_path, ID, **options)
    fresh.set_epoch(3)
    assert ids(dataset) == ids(fresh) != ids(old)


@pytest.fixture
def uneven(tmp_path):
    write(tmp_path, {f"data/{i}": numbered(range(count)) for i, count in enumerate([70, 0, 9, 31])})
    return tmp_path / "data"


@pytest.mark.parametrize("shard", [(0, 1), (1, 2), (4, 7)])
@pytest.mark.parametrize("even", [False, True])
@pytest.mark.parametrize("drop", [False, True])
def test_the_length_is_the_number_of_batches(uneven, shard, even, drop):
    options = {
        "batch_size": 4,
        "shuffle_buffer": 5,
        "shard": shard,
        "even_shards": even,
        "drop_remainder": drop,
    }
    dataset = TFRecordDataset(uneven, ID, record_counts=[70, 0, 9, 31], **options)
    uncounted = TFRecordDataset(uneven, ID, **options)
    for _ in range(3):
        length, batches = len(dataset), [batch["id"].tolist() for batch in dataset]
        assert length == len(batches)
        assert batches == [batch["id"].tolist() for batch in uncounted]


def test_without_counts_there_is_no_length(uneven):
    dataset = TFRecordDataset(uneven, ID, batch_size=50)
    with pytest.raises(TypeError, match="record_counts"):
        len(dataset)
    assert dataset and [batch.num_rows for batch in list(dataset)] == [50, 50, 10]


def test_counts_are_kept_and_spare_the_reading(uneven, tmp_path):
    counts = json.loads(json.dumps(exparse.count_records(uneven)))
    assert counts == {f"{uneven}/{i}": count for i, count in enumerate([70, 0, 9, 31])}
    moved = uneven.rename(tmp_path / "moved")
    (moved / "3").write_bytes(b"no longer records")
    options = {"record_counts": counts, "even_shards": True, "shard": (0, 2)}
    assert read(moved, **options) == list(range(55))
    with pytest.raises(ValueError, match=r"no count for .*/moved/0"):
        read(moved, record_counts={})
    with pytest.raises(ValueError, match="4 files, and 1 record counts"):
        read(moved, record_counts=[1])


@pytest.mark.parametrize("even", [False, True])
@pytest.mark.parametrize(
    "counts", [[70, 0, 8, 31], [70, 0, 10, 31], [70, 0, 0, 31], [70, 0, 9, 30]]
)
def test_a_wrong_count_is_an_error(uneven, counts, even):
    with pytest.raises(exparse.TFRecordError, match=r"records than the \d+ that were counted"):
        read(uneven, record_counts=counts, even_shards=even)


@pytest.mark.parametrize("counts", [[70, 0, 9, 2], [70, 0, 6, 1]], ids=["in part", "whole"])
def test_a_wrong_count_of_a_file_that_is_left_out_is_an_error(uneven, counts):
    write(uneven, {"2": numbered(range(counts[2]))})
    with pytest.raises(exparse.TFRecordError, match="more records than the"):
        read(uneven, record_counts=counts, even_shards=True, batch_size=1, shard=(3, 4))


def test_the_members_of_an_archive_are_read_in_turn(uneven, tmp_path):
    with tarfile.open(shutil.make_archive(tmp_path / "all", "gztar", uneven)) as archive:
        members = [archive.extractfile(member) for member in archive if member.isfile()]
        assert TFRecordDataset(members, ID, batch_size=1).state_dict()["interleave"] == 1


def test_counts_from_dalis_index_files(uneven, tmp_path):
    for path in uneven.iterdir():
        sizes = [len(record) + 16 for record in exparse.read_tfrecord(path)]
        lines = map("{} {}\r\n".format, itertools.accumulate(sizes, initial=0), sizes)
        write(tmp_path, {f"index/{path.name}.idx": "".join([*lines, "\r\n"]).encode("utf-8-sig")})
    assert exparse.count_records(uneven, index_files=tmp_path / "index") == exparse.count_records(
        uneven
    )
    with pytest.raises(ValueError, match=r"3\.idx is not the index of .*data/0"):
        exparse.count_records(uneven / "0", index_files=tmp_path / "index/3.idx")
    with pytest.raises(ValueError, match="is no index"):
        exparse.count_records(uneven / "0", index_files=uneven / "0")

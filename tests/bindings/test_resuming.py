"""A dataset's epochs and positions, through stops, read errors and releases."""

import copy
import io
import itertools
import json
import random
import shutil

import pytest

import exparse
from exparse import TFRecordDataset
from harness import ID, numbered


def ids(batches):
    return [i for batch in batches for i in batch["id"].tolist()]


def write(folder, counts):
    folder.mkdir(exist_ok=True)
    starts = [0, *itertools.accumulate(counts)]
    for i, (start, end) in enumerate(itertools.pairwise(starts)):
        (folder / f"part-{i}").write_bytes(numbered(range(start, end)))
    return folder


class Flaky(io.BytesIO):
    """From byte `fails_at` on its reads fail, or find nothing if `ends` is set."""

    fails_at, ends = None, False

    def _room(self, size):
        if self.fails_at is None:
            return size
        if self.tell() >= self.fails_at and not self.ends:
            raise OSError("briefly unreadable")
        return max(0, min(size, self.fails_at - self.tell()))

    def read(self, size=-1):
        return super().read(self._room(size if size >= 0 else 1 << 30))

    def readinto(self, buffer):
        return super().readinto(memoryview(buffer)[: self._room(len(buffer))])


@pytest.mark.parametrize("seed", range(40))
def test_any_mix_of_stops_and_errors_gives_the_batches_of_a_clean_pass(seed):
    draw = random.Random(seed)
    counts = [draw.choice([1, 90, 500]) for _ in range(draw.randint(1, 4))]
    starts = [0, *itertools.accumulate(counts)]
    files = [Flaky(numbered(range(a, b))) for a, b in itertools.pairwise(starts)]
    options = {
        "batch_size": draw.choice([7, 50]),
        "shuffle_buffer": draw.choice([0, 30, 1000]),
        "shard": draw.choice([(0, 1), (1, 2)]),
        "even_shards": draw.random() < 0.5,
        "threads": draw.choice([1, 3]),
    }
    dataset = TFRecordDataset(files, ID, **options)
    state = dataset.state_dict()
    clean = [batch["id"].tolist() for batch in dataset]

    seen = []
    for _ in range(6):
        victim = draw.choice(files)
        victim.fails_at = draw.choice([None, 0, draw.randrange(len(victim.getvalue()))])
        victim.ends = victim.fails_at == 0 and draw.random() < 0.5
        dataset.load_state_dict(json.loads(json.dumps(state)))
        try:
            for batch in itertools.islice(dataset, draw.randint(0, 6)):
                seen.append(batch["id"].tolist())
        except exparse.TFRecordError:
            assert victim.fails_at is not None
        victim.fails_at, state = None, dataset.state_dict()
    dataset.load_state_dict(state)
    assert seen + [batch["id"].tolist() for batch in dataset] == clean


@pytest.mark.parametrize("even", [False, True])
def test_a_briefly_empty_file_is_an_error_and_spoils_no_position(tmp_path, even):
    write(tmp_path, [40, 40, 40])
    dataset = TFRecordDataset(tmp_path, ID, batch_size=7, even_shards=even)
    whole = (tmp_path / "part-1").read_bytes()
    (tmp_path / "part-1").write_bytes(b"")
    seen = []
    with pytest.raises(exparse.TFRecordError, match="part-1"):
        for batch in dataset:
            seen += batch["id"].tolist()
    (tmp_path / "part-1").write_bytes(whole)
    dataset.load_state_dict(dataset.state_dict())
    assert seen + ids(dataset) == list(range(120))


def test_each_pass_takes_the_next_epoch_unless_one_is_chosen(tmp_path):
    dataset = TFRecordDataset(write(tmp_path, [50, 50]), ID, batch_size=8, shuffle_buffer=40)
    passes = [ids(dataset) for _ in range(3)]
    assert len(set(map(tuple, passes))) == 3
    dataset.set_epoch(1)
    assert ids(dataset) == passes[1]
    assert ids(copy.deepcopy(dataset)) == ids(dataset) == passes[2]


def test_a_position_fits_only_its_own_files(tmp_path):
    def dataset(*paths):
        return TFRecordDataset([tmp_path / path for path in paths], ID, batch_size=5)

    write(tmp_path / "mon", [20])
    write(tmp_path / "longer", [21])
    (tmp_path / "tue").mkdir()
    (tmp_path / "tue/part-0").write_bytes(numbered(range(20, 40)))
    shutil.copytree(tmp_path / "mon", tmp_path / "moved")

    def resume(saved_on, loaded_on):
        first, second = dataset(*saved_on), dataset(*loaded_on)
        next(iter(first))
        second.load_state_dict(first.state_dict())
        return ids(second)

    assert resume(["mon"], ["moved"]) == list(range(5, 20))
    for saved_on, loaded_on in [
        (["mon"], ["longer"]),
        (["mon"], ["tue"]),
        (["mon", "tue"], ["tue", "mon"]),
    ]:
        with pytest.raises((ValueError, exparse.Error), match="file"):
            resume(saved_on, loaded_on)


def test_a_position_of_format_version_1_loads(tmp_path):
    options = {"batch_size": 5, "shuffle_buffer": 8, "seed": 3}
    dataset = TFRecordDataset(write(tmp_path, [20, 20]), ID, **options)
    dataset.load_state_dict(
        {
            "epoch": 2,
            "position": [25, 0, 0, 0, 0, 0, 0],
            "version": 1,
            "files": "2 named 3258ba21d235b4ac",
            "shuffle_buffer": 8,
            "seed": 3,
            "shard": "0 of 1",
            "even_shards": None,
        }
    )
    assert ids(dataset) == [10, 0, 12, 8, 2, 16, 13, 18, 15, 3, 17, 14, 11, 19, 1]

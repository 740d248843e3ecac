"""TorchDataset, with real workers and ranks."""

import json
import re
import sys

import pytest

import exparse
from harness import ID, LOAD, ROOT, example, process, sh, tfrecord

pytestmark = pytest.mark.torch

RANK_PROGRAM = """
import json, sys, torch, exparse
if __name__ == "__main__":
    rank, method, even = int(sys.argv[1]), sys.argv[2], sys.argv[3] == "True"
    torch.distributed.init_process_group("gloo", "file://" + sys.argv[4], rank=rank, world_size=2)
    features = {"id": exparse.FixedLenFeature([], "int64")}
    options = {"batch_size": 16, "shuffle_buffer": 30, "even_shards": even}
    dataset = exparse.TorchDataset("data", features, **options)
    loader = torch.utils.data.DataLoader(
        dataset, None, num_workers=2, multiprocessing_context=method, persistent_workers=True
    )
    epochs = [[], []]
    for epoch, batches in enumerate(epochs):
        dataset.set_epoch(epoch)
        for batch in loader:
            batches.append(batch["id"].tolist())
            if even:
                torch.distributed.all_reduce(torch.ones(1))
    json.dump(epochs, open(f"rank{rank}", "w"))
    torch.distributed.barrier()
"""


def write(folder, counts):
    (folder / "data").mkdir()
    for i, count in enumerate(counts):
        records = (example(id=[sum(counts[:i]) + n]) for n in range(count))
        (folder / f"data/{i}").write_bytes(tfrecord(records))
    return folder / "data"


@pytest.mark.parametrize(
    ("counts", "method", "even"),
    [
        ([300, 7, 100, 50, 44], "fork", False),
        ([400, 101], "spawn", False),
        ([300, 7, 100, 50, 44], "fork", True),
    ],
)
def test_two_ranks_of_two_workers_see_each_record_once(tmp_path, monkeypatch, counts, method, even):
    write(tmp_path, counts)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    (tmp_path / "rank.py").write_text(RANK_PROGRAM)
    arguments = [method, even, tmp_path / "store"]
    with process(sys.executable, "rank.py", 1, *arguments, cwd=tmp_path) as other:
        sh(sys.executable, "rank.py", 0, *arguments, cwd=tmp_path)
        assert other.wait(60) == 0
    ranks = [json.loads((tmp_path / f"rank{rank}").read_text()) for rank in range(2)]
    for first, second in zip(*ranks, strict=True):
        assert sorted(i for batch in first + second for i in batch) == list(range(501))
        assert not even or len(first) == len(second)
    assert ranks[0][0] != ranks[0][1]


@pytest.mark.parametrize("workers", [0, 2])
def test_stateful_loader_resumes(tmp_path, workers):
    from torchdata.stateful_dataloader import StatefulDataLoader

    def make():
        dataset = exparse.TorchDataset(tmp_path / "data", ID, batch_size=16, shuffle_buffer=30)
        dataset.set_epoch(2)
        return StatefulDataLoader(dataset, batch_size=None, num_workers=workers)

    write(tmp_path, [300, 200])
    loader, batches = make(), []
    for batch in loader:
        batches.append(batch["id"].tolist())
        if len(batches) == 9:
            state = loader.state_dict()
    (resumed := make()).load_state_dict(state)
    assert [batch["id"].tolist() for batch in resumed] == batches[9:]


def test_position_is_refused_where_workers_would_ignore_it(tmp_path):
    from torch.utils.data import DataLoader

    dataset = exparse.TorchDataset(write(tmp_path, [9]), ID, batch_size=1)
    state, loader = dataset.state_dict(), DataLoader(dataset, None, num_workers=1)
    assert len(list(loader)) == 9
    with pytest.raises(ValueError, match="StatefulDataLoader"):
        dataset.state_dict()
    dataset.load_state_dict(state)
    with pytest.raises(ValueError, match="StatefulDataLoader"):
        list(loader)


def test_skipped_rows_are_never_trained_on_unawares(tmp_path):
    with pytest.raises(ValueError, match=r"result\.valid"):
        exparse.TorchDataset(write(tmp_path, [1]), ID, batch_size=1, on_error="skip")


def test_tensors_share_the_results_memory():
    out = exparse.parse_example([example(id=[1])], ID)
    exparse.to_torch(out)["id"].add_(1)
    assert out["id"].tolist() == [2]


def test_training_example(tmp_path):
    sh(LOAD, "generate", "clicks", tmp_path)
    printed = sh(sys.executable, ROOT / "examples/train.py", tmp_path / "clicks.tfrecord")
    epochs = re.findall(r"(\d+) records, loss (\S+)", printed)
    count = len(list(exparse.read_tfrecord(tmp_path / "clicks.tfrecord")))
    assert [int(records) for records, _ in epochs] == [count] * 3
    assert float(epochs[-1][1]) < float(epochs[0][1])


@pytest.mark.parametrize("workers", [0, 3])
def test_a_loaders_length_is_its_number_of_batches(tmp_path, workers):
    import torch

    exparse.write_tfrecord(tmp_path / "part@6", exparse.encode_examples({"id": range(126)}))
    options = {"batch_size": 10, "shuffle_buffer": 9, "shard": (1, 2), "record_counts": [21] * 6}

    def loader(**more):
        dataset = exparse.TorchDataset(
            tmp_path, {"id": exparse.FixedLenFeature([], "int64")}, **options, **more
        )
        return torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=workers)

    even = loader(even_shards=True)
    assert len(even) == sum(1 for _ in even) == (9 if workers else 7)
    with pytest.raises(TypeError, match="changes with each shuffle"):
        len(loader())

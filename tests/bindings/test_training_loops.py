"""TorchDataset under the libraries that drive training loops."""

import copy
import json
import os
import sys

import pytest

import exparse
from harness import ID, example, free_port, process, tfrecord

pytestmark = pytest.mark.torch


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    for i in range(4):
        (tmp_path / f"data/{i}").write_bytes(tfrecord(example(id=[50 * i + n]) for n in range(50)))
    return tmp_path / "data"


def dataset(data):
    return exparse.TorchDataset(data, ID, batch_size=10, shuffle_buffer=30)


def ids(loader):
    return [i for batch in loader for i in batch["id"].tolist()]


def orders(data, workers, epochs):
    """Those that `set_epoch` gives."""
    import torch

    loader = torch.utils.data.DataLoader(dataset(data), None, num_workers=workers)
    found = []
    for epoch in range(epochs):
        loader.dataset.set_epoch(epoch)
        found.append(ids(loader))
    assert len(set(map(tuple, found))) == epochs
    return found


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
@pytest.mark.parametrize("copied", [False, True])
def test_each_pass_has_the_next_order(data, workers, persistent, copied):
    import torch

    source = copy.deepcopy(dataset(data)) if copied else dataset(data)
    loader = torch.utils.data.DataLoader(
        source, None, num_workers=workers, persistent_workers=persistent
    )
    assert [ids(loader) for _ in range(3)] == orders(data, workers, 3)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("exhausted", [False, True])
def test_set_epoch_wins_over_a_state_from_the_end_of_an_epoch(data, workers, exhausted):
    from torchdata.stateful_dataloader import StatefulDataLoader

    first, second = (StatefulDataLoader(dataset(data), None, num_workers=workers) for _ in range(2))
    first.dataset.set_epoch(1)
    for _ in first:
        state = first.state_dict()
    second.load_state_dict(first.state_dict() if exhausted else state)
    second.dataset.set_epoch(2)
    assert ids(second) == orders(data, workers, 3)[2]
    assert ids(second) != ids(second)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("workers", [0, 2])
def test_lightning_gets_a_new_order_in_each_epoch(data, workers):
    import lightning
    import torch

    seen = [[], [], []]

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(1))

        def training_step(self, batch):
            seen[self.current_epoch] += batch["id"].tolist()
            return self.weight.sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    loader = torch.utils.data.DataLoader(dataset(data), None, num_workers=workers)
    lightning.Trainer(max_epochs=3, barebones=True, accelerator="cpu").fit(Model(), loader)
    assert len(set(map(tuple, seen))) == 3
    assert all(sorted(epoch) == list(range(200)) for epoch in seen)


ACCELERATE_PROGRAM = """
import json, accelerate, torch, exparse
accelerator = accelerate.Accelerator(cpu=True)
features = {"id": exparse.FixedLenFeature([], "int64")}
def read(prepare, **options):
    dataset = exparse.TorchDataset("data", features, batch_size=10, **options)
    try:
        loader = prepare(torch.utils.data.DataLoader(dataset, batch_size=None))
        return [i for batch in loader for i in batch["id"].tolist()]
    except ValueError as error:
        return str(error)
prepare = accelerator.prepare
found = [read(lambda loader: loader), read(prepare, shard=(0, 1)), read(prepare)]
json.dump(found, open(f"rank{accelerator.process_index}", "w"))
"""


def test_accelerate_sees_each_record_once_or_is_refused(data):
    common = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    common |= {"GLOO_SOCKET_IFNAME": "lo", "LOCAL_WORLD_SIZE": "2"}

    def rank(number):
        env = os.environ | common | {"RANK": str(number), "LOCAL_RANK": str(number)}
        return process(sys.executable, "-c", ACCELERATE_PROGRAM, cwd=data.parent, env=env)

    with rank(0) as first, rank(1) as second:
        assert (first.wait(90), second.wait(90)) == (0, 0)
    found = [json.loads((data.parent / f"rank{number}").read_text()) for number in range(2)]
    unprepared, unsharded, both = zip(*found, strict=True)
    assert sorted(unprepared[0] + unprepared[1]) == list(range(200))
    assert sorted(unsharded[0] + unsharded[1]) == list(range(200))
    assert all("shard=(0, 1)" in message for message in both)


def test_the_docstring_of_to_torch_gives_one_bag_for_each_record():
    import torch

    assert "include_last_offset=True" in exparse.to_torch.__doc__
    records = [example(t=[1, 2]), example(t=int), example(t=[3])]
    values, offsets = exparse.to_torch(
        exparse.parse_example(records, {"t": exparse.RaggedFeature("int64")})
    )["t"]
    bag = torch.nn.EmbeddingBag(4, 2, include_last_offset=True)
    assert bag(values, offsets).shape == (3, 2)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("workers", [0, 2])
def test_lightning_resumes_exactly_as_the_manual_drives_it(data, tmp_path, workers):
    import lightning
    import torch
    from lightning.pytorch.callbacks import ModelCheckpoint
    from torchdata.stateful_dataloader import StatefulDataLoader

    def train(callbacks=(), **start):
        seen = []

        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.weight = torch.nn.Parameter(torch.ones(1))

            def train_dataloader(self):
                batches = exparse.TorchDataset(
                    data, ID, batch_size=10, shuffle_buffer=30, even_shards=True
                )
                batches.set_epoch(self.trainer.fit_loop.epoch_progress.current.processed)
                return StatefulDataLoader(batches, batch_size=None, num_workers=workers)

            def training_step(self, batch):
                seen.append(batch["id"].tolist())
                return self.weight.sum()

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters())

        lightning.Trainer(
            max_epochs=3,
            accelerator="cpu",
            logger=False,
            enable_progress_bar=False,
            enable_checkpointing=bool(callbacks),
            callbacks=list(callbacks),
        ).fit(Model(), **start)
        return seen

    saves = [{"every_n_epochs": 1}, {"every_n_train_steps": 26}]
    whole = train([ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **when) for when in saves])
    for step in (20, 26):
        assert train(ckpt_path=tmp_path / f"step={step}.ckpt") == whole[step:]

"""Trains a small click model from gzip shards, with PyTorch and no TensorFlow.

    build/exparse-load generate clicks /tmp && python examples/train.py /tmp/clicks.tfrecord

It first splits that file into shards.
"""

from __future__ import annotations

import sys
import tempfile
from typing import Any

import torch

import exparse

SHARDS, EPOCHS, BUCKETS = 4, 3, 1 << 14
COUNTS = [f"count-feature-{i}" for i in range(1, 14)]
CATEGORIES = [f"categorical-feature-{i}" for i in range(14, 40)]
FEATURES = {
    "label": exparse.FixedLenFeature([], "float32", decode="int64"),
    **{name: exparse.FixedLenFeature([], "float32", 0.0) for name in COUNTS},
    **{name: exparse.FixedLenFeature([], "int64", -1) for name in CATEGORIES},
}


def to_inputs(batch: exparse.Features) -> tuple[Any, Any, Any]:
    """Runs in the workers. Three tensors reach the trainer sooner than forty would."""
    tensors = exparse.to_torch(batch)
    counts = torch.stack([tensors[name] for name in COUNTS], dim=1).abs().log1p()
    categories = torch.stack([tensors[name] for name in CATEGORIES], dim=1) % BUCKETS
    return counts, categories, tensors["label"]


def train(shards: str) -> None:
    dataset = exparse.TorchDataset(
        shards, FEATURES, batch_size=256, shuffle_buffer=2000, transform=to_inputs
    )
    loader = torch.utils.data.DataLoader(dataset, batch_size=None, num_workers=2)
    dense = torch.nn.Linear(len(COUNTS), 1)
    embedding = torch.nn.EmbeddingBag(BUCKETS, 1, mode="mean")
    optimizer = torch.optim.Adam([*dense.parameters(), *embedding.parameters()], lr=0.05)
    for epoch in range(EPOCHS):
        dataset.set_epoch(epoch)
        total, records = 0.0, 0
        for counts, categories, labels in loader:
            logits = (dense(counts) + embedding(categories)).squeeze(1)
            loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total, records = total + loss.item() * len(labels), records + len(labels)
        print(f"epoch {epoch}: {records} records, loss {total / records:.4f}")


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        shards = f"{folder}/train@{SHARDS}.gz"
        exparse.write_tfrecord(shards, exparse.read_tfrecord(sys.argv[1]))
        train(shards)

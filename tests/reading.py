"""Helpers for the tests of what a dataset reads."""

from exparse import TFRecordDataset
from harness import ID


def read(files, **options):
    batches = TFRecordDataset(files, ID, **{"batch_size": 1000} | options)
    return [i for batch in batches for i in batch["id"].tolist()]


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)

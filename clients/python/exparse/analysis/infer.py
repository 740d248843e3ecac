"""Proposes a config for files of records."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

from exparse.analysis.passes import Pass
from exparse.data.files import giving_causes
from exparse.data.options import MAX_RECORD_BYTES
from exparse.data.sources import Files, find_files
from exparse.extension import native
from exparse.specs.config import Config


def infer(
    files: Files,
    *,
    sample: int | None = None,
    kind: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    threads: int | None = None,
    max_record_bytes: int = MAX_RECORD_BYTES,
) -> Config:
    """A config that parses these files, as ``exparse infer`` prints it.

    A key whose values are of several types is left out, with a warning.

    Parameters
    ----------
    files
        Anything that `TFRecordDataset` takes for its files.
    sample
        Reads only about this many records, from the starts of files across the list.
    kind
        "example", "sequence_example" or "example_list", instead of a guess.
    storage_options, threads, max_record_bytes
        As in `TFRecordDataset`.

    >>> infer("train/").save("config.json")
    """
    found = find_files(files, storage_options)
    with giving_causes(found):
        config, notes = native.infer_config(
            Pass.over(found, sample, threads, max_record_bytes), kind
        )
    for note in notes:
        warnings.warn(f"the key {note}", stacklevel=2)
    return Config.from_serialized(config)

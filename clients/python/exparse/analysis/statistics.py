"""Statistics of files, which can be merged and saved as a baseline."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import exparse
from exparse.analysis.passes import Pass
from exparse.data.files import giving_causes
from exparse.data.options import MAX_RECORD_BYTES
from exparse.data.sources import Files, find_files
from exparse.extension import native
from exparse.parsing.local import Compiled, own_config
from exparse.parsing.records import skips
from exparse.specs.config import Config, Specs

if TYPE_CHECKING:
    from exparse._native import Plan, Summary


@dataclass(frozen=True)
class KeyStatistics:
    """What one key held, before any default or ID step. A field is None where it does not apply.

    Only the keys that the features read have more than the three counts.
    """

    #: The records, or ranking items, that have the key and that lack it, and all its values.
    present: int
    missing: int
    values: int
    #: Figures of a numeric key. The mean and the standard deviation are of its finite values.
    mean: float | None = None
    std: float | None = None
    min: float | None = None
    median: float | None = None
    max: float | None = None
    #: 41 numbers, from the least to the greatest in steps of 2.5% of the values.
    quantiles: tuple[float, ...] | None = None
    #: How many different strings there are, and the counts of the 20 commonest of those that are
    #: UTF-8 and at most 256 bytes long.
    distinct: int | None = None
    top: dict[str, int] | None = None


class Statistics:
    """What `stats` gives. It prints as a table, and can be pickled to go between processes."""

    def __init__(self, config: Config, summary: Summary) -> None:
        self._config, self._summary = config, summary

    @property
    def records(self) -> int:
        """How many records are described."""
        return self._summary.records

    @property
    def skipped(self) -> int:
        """How many records ``on_error="skip"`` left out."""
        return self._summary.skipped

    @functools.cached_property
    def features(self) -> dict[str, KeyStatistics]:
        """The figures of each key in the records."""
        return {name: KeyStatistics(**fields) for name, fields in self._summary.keys().items()}

    @staticmethod
    def merge(parts: Iterable[Statistics]) -> Statistics:
        """The statistics of all the parts' records. The parts must be of the same features.

        >>> whole = Statistics.merge(stats(features, path) for path in paths)
        """
        whole = None
        for part in parts:
            whole = whole or Statistics(part._config, native.Summary(_plan_of(part._config), None))
            whole._summary.merge(part._summary)
        if whole is None:
            raise ValueError("there are no statistics to merge")
        return whole

    def to_bytes(self) -> bytes:
        """A serialized ``DatasetFeatureStatisticsList``, which is what a baseline's file holds."""
        return self._summary.serialize()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a baseline to a local path. It replaces no file but another baseline."""
        self._summary.save(os.fsdecode(path))

    def __repr__(self) -> str:
        return self._summary.render()[0].rstrip()

    def _repr_html_(self) -> str:
        return self._summary.render()[1]

    def __getstate__(self) -> tuple[str, Config, bytes]:
        return exparse.__version__, self._config, self._summary.pack()

    def __setstate__(self, state: tuple[str, Config, bytes]) -> None:
        version, self._config, packed = state
        if version != exparse.__version__:
            raise ValueError(
                f"these statistics were pickled by exparse {version}, and this is "
                f"{exparse.__version__}; to keep statistics, call save"
            )
        self._summary = native.Summary(_plan_of(self._config), packed)


def _plan_of(config: Config) -> Plan:
    return Compiled.of(config.freeze()).plan


def stats(
    features: Specs | Config,
    files: Files,
    *,
    sample: int | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    allow_empty: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    threads: int | None = None,
    max_record_bytes: int = MAX_RECORD_BYTES,
) -> Statistics:
    """Describes each key of these files, as ``exparse stats`` does.

    Parameters
    ----------
    features
        A dict of specs or a `Config`.
    files, sample, storage_options, threads, max_record_bytes
        As in `infer`.
    on_error
        "skip" leaves out the records that a parse would refuse.
    allow_empty
        Takes files with no records, as a part that will be merged with others may be.

    >>> stats(features, "train/").save("config.stats.pb")
    """
    config, skip = own_config(features), skips({"on_error": on_error})
    plan, found = _plan_of(config), find_files(files, storage_options)
    reading = Pass.over(found, sample, threads, max_record_bytes)._replace(may_be_empty=allow_empty)
    with giving_causes(found):
        return Statistics(config, native.summarize(plan, reading, skip))

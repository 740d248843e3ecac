"""Checks that files parse, and that they have not drifted from a baseline."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

from exparse.analysis.passes import Pass
from exparse.analysis.statistics import Statistics
from exparse.data.files import giving_causes
from exparse.data.options import MAX_RECORD_BYTES, whole_number
from exparse.data.sources import Files, find_files
from exparse.extension import native
from exparse.parsing.local import Compiled, own_config
from exparse.specs.config import Config, Specs


class CheckReport(Mapping[str, Any]):
    """What `check` found: the fields of ``exparse check --json``, as keys and as attributes.

    It prints as tables. In a notebook it also draws each drifted feature over its baseline. It is
    true only if it is `ok`, so ``assert check(...)`` guards a pipeline.
    """

    def __init__(self, fields: dict[str, Any], failure: str | None, text: str, html: str) -> None:
        self._fields, self._text, self._html = fields, text, html
        #: Why the check failed, in one line, or None.
        self.failure = failure

    @property
    def ok(self) -> bool:
        """True if every record was read and parses, and no feature has drifted."""
        return self.failure is None

    def __bool__(self) -> bool:
        return self.ok

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(f"a CheckReport has no field {name!r}")
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields]

    def __repr__(self) -> str:
        return self._text.rstrip()

    def _repr_html_(self) -> str:
        return self._html


def check(
    features: Specs | Config,
    files: Files,
    baseline: Statistics | str | os.PathLike[str] | None = None,
    *,
    sample: int | None = None,
    max_errors: int = 10,
    storage_options: Mapping[str, Any] | None = None,
    threads: int | None = None,
    max_record_bytes: int = MAX_RECORD_BYTES,
) -> CheckReport:
    """Checks that these files parse and have not drifted, as ``exparse check`` does.

    Bad records, drift and a damaged file are all in the report, and raise nothing.

    Parameters
    ----------
    features
        A dict of specs or a `Config`.
    files, sample, storage_options, threads, max_record_bytes
        As in `infer`.
    baseline
        What `stats` gave, or the local path of a baseline that exparse or TFDV wrote.
    max_errors
        The most bad records to describe.

    >>> check(features, "eval/", baseline="config.stats.pb").drifted
    """
    plan, found = (
        Compiled.of(own_config(features).freeze()).plan,
        find_files(files, storage_options),
    )
    given: str | bytes | None = None
    if baseline is not None:
        given = baseline.to_bytes() if isinstance(baseline, Statistics) else os.fsdecode(baseline)
    reading = Pass.over(found, sample, threads, max_record_bytes)
    with giving_causes(found):
        fields, failure, shown = native.check_files(
            plan, reading, given, whole_number("max_errors", max_errors, 0)
        )
    return CheckReport(json.loads(fields), failure, *shown)

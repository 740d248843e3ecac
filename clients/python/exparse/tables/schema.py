"""Decides the columns of a table, from the features or from a sample of the records."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, NamedTuple

from exparse.analysis.passes import Pass
from exparse.data.files import File, Replayed, giving_causes, refuse_pipes
from exparse.data.options import list_of_names
from exparse.extension import native
from exparse.parsing.local import own_config
from exparse.specs.config import Config, Specs

if TYPE_CHECKING:
    from exparse._native import Table

Sample = int | Literal["auto"] | None

_AUTO_RECORDS, _AUTO_BYTES = 10_000, 256 << 20
_SMALL_DATA_BYTES = 16 << 20
_REMEDY = (
    "The columns were inferred from a sample of the records. Pass sample=None to infer them from "
    "every record, or pass features"
)


def _sampling(files: list[File], sample: Sample, threads: int | None, record_bytes: int) -> Pass:
    if sample != "auto":
        return Pass.over(files, sample, threads, record_bytes)
    sizes = [file.size for file in files if file.size is not None]
    is_small = len(sizes) == len(files) and sum(sizes) <= _SMALL_DATA_BYTES
    whole = Pass.over(files, None, threads, record_bytes)
    return whole if is_small else whole._replace(sample=(_AUTO_RECORDS, _AUTO_BYTES))


class Columns(NamedTuple):
    """What decides a table's schema. Unlike its compiled form, it can be pickled."""

    config: bytes
    chosen: list[str] | None
    text: list[str]
    all_text: bool
    refuse_other_keys: bool = False
    remedy: str = ""

    def compile(self) -> Table:
        return native.Table(*self)


def choose_columns(
    files: list[File],
    features: Specs | Config | None,
    *,
    columns: Iterable[str] | None,
    text: Iterable[str] | bool,
    sample: Sample,
    kind: str | None,
    threads: int | None,
    max_record_bytes: int,
) -> Columns:
    """The arguments are those of `read_arrow`.

    Sampling would use up a file that can be read only once, so `files` gets a stand-in for it.
    """
    chosen = None if columns is None else list_of_names(columns)
    text_names = [] if isinstance(text, bool) else list_of_names(text)
    if features is not None:
        config = own_config(features)
        if kind is not None:
            config.message.kind = kind
        return Columns(config.freeze().serialized, chosen, text_names, text is True)
    if sample is None:
        refuse_pipes(files, "sample=None reads it twice")
    replayed = []
    for index, file in enumerate(files):
        if not file.can_reread:
            replayed.append(Replayed(file))
            files[index] = replayed[-1]
    reading = _sampling(files, sample, threads, max_record_bytes)
    with giving_causes(files):
        inferred = native.infer_table(reading, kind, chosen)
    for stand_in in replayed:
        stand_in.stop_keeping()
    remedy = "" if reading.sample is None else _REMEDY
    return Columns(inferred, chosen, text_names, text is True, chosen is None, remedy)

"""Finds the features and the records of a folder that TensorFlow Datasets wrote."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from exparse.data.files import File, read_whole
from exparse.data.options import list_of_names
from exparse.data.sources import find_files
from exparse.data.urls import redact
from exparse.errors import NoFilesError, TFRecordError
from exparse.extension import native
from exparse.specs.config import Config, Specs

_USUAL_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_BOUND = r"(-?[\d_.]+)?(%|shard)?"
_SLICE = re.compile(rf"([\w-]+)(?:\[{_BOUND}(:{_BOUND})?\])?")
_Dataset = TypeVar("_Dataset")


class _Slice(NamedTuple):
    """The records of one split from number `start` up to number `stop`."""

    split: str
    start: int
    stop: int


def _record_number(bound: str, unit: str | None, lengths: list[int]) -> int:
    total = sum(lengths)
    if unit == "shard":
        return sum(lengths[: int(bound)])
    number = round(float(bound) * total / 100) if unit == "%" else int(bound)
    if abs(number) > total or (unit == "%" and abs(float(bound)) > 100):
        raise ValueError(f"{bound}{unit or ''} is outside its {total} records")
    return number + total if number < 0 else number


def _parse_slice(text: str, splits: Mapping[str, list[int]]) -> _Slice:
    if not (match := _SLICE.fullmatch(re.sub(r"\s", "", text))):
        raise ValueError("it is not like train, train[:10%], train[100:200] or train[2shard]")
    name, start, start_unit, colon, stop, stop_unit = match.groups()
    if name not in splits:
        raise ValueError(f"the data set has only {', '.join(splits) or 'no splits'}")
    lengths, unit = splits[name], start_unit or stop_unit
    if start_unit and stop_unit and start_unit != stop_unit:
        raise ValueError("its bounds have different units")
    if "[" in text and not colon:
        if unit != "shard" or start is None:
            raise ValueError("only a shard can be chosen with no colon")
        stop = str(int(start) + 1) if int(start) != -1 else None
    # TFDS counts a last shard of 0 from the end.
    is_open = stop is None or (unit == "shard" and int(stop) == 0)
    return _Slice(
        name,
        0 if start is None else _record_number(start, unit, lengths),
        sum(lengths) if is_open else _record_number(stop, unit, lengths),
    )


def _parse_split(text: str, splits: Mapping[str, list[int]]) -> list[_Slice]:
    try:
        return [
            _parse_slice(one, splits)
            for part in text.split("+")
            for one in (splits if part.strip() == "all" else [part])
        ]
    except ValueError as cause:
        raise ValueError(f"the split {text!r} cannot be read: {cause}") from None


def _shard_names(info: Mapping[str, Any], split: Mapping[str, Any], shards: list[int]) -> list[str]:
    """Patterns for those of the split's files, in order. The others need not be there."""
    count, template = len(split["shardLengths"]), split.get("filepathTemplate") or _USUAL_TEMPLATE
    fields = {"DATASET": info["name"], "SPLIT": split["name"], "FILEFORMAT": "tfrecord"}

    def fill(text: str, **more: str) -> str:
        return re.sub(r"\{(\w+)\}", lambda field: str((fields | more)[field[1]]), text)

    digits = max(len(str(count)), 5)
    if template == _USUAL_TEMPLATE and digits == 5 and len(shards) == count:
        return [fill(template.removesuffix("-{SHARD_X_OF_Y}")) + f"@{count}"]
    total = f"{count:0{digits}}"
    return [
        fill(template, SHARD_INDEX=index, NUM_SHARDS=total, SHARD_X_OF_Y=f"{index}-of-{total}")
        for index in (f"{i:0{digits}}" for i in shards)
    ]


class _Folder:
    def __init__(
        self, path: str | os.PathLike[str], storage_options: Mapping[str, Any] | None
    ) -> None:
        self._path, self._options = os.fsdecode(path).rstrip("/"), storage_options
        text = self._read(
            "dataset_info.json",
            "give the folder of one version of a TFDS data set, such as "
            "tensorflow_datasets/mnist/3.0.1",
        )
        try:
            self._info = json.loads(text)
            self._splits = {split["name"]: split for split in self._info.get("splits", [])}
            self._lengths = {
                name: list(map(int, split.get("shardLengths", [])))
                for name, split in self._splits.items()
            }
        except (ValueError, TypeError, KeyError, AttributeError) as cause:
            raise TFRecordError(
                f"{redact(self._path)}/dataset_info.json is not as TFDS writes it: {cause!r}"
            ) from None
        if (form := self._info.get("fileFormat") or "tfrecord") != "tfrecord":
            raise TFRecordError(f"{redact(self._path)}: the files are {form}, and not TFRecord")

    def _read(self, name: str, remedy: str) -> bytes:
        try:
            return read_whole(find_files(f"{self._path}/{name}", self._options)[0])
        except NoFilesError:
            raise NoFilesError(f"{redact(self._path)} has no {name}; {remedy}") from None

    def config(self, include: Iterable[str] | None, exclude: Iterable[str]) -> Config:
        chosen = None if include is None else list_of_names(include)
        text = self._read("features.json", "TFDS wrote none before 4.0, so pass specs as features")
        name = f"{redact(self._path)}/features.json"
        return Config.from_serialized(
            native.parse_tfds_features(text, name, chosen, list_of_names(exclude))
        )

    def files(self, split: str) -> list[File]:
        """The files that the split has records of, each with its count and its slice."""
        chosen = []
        for name, start, stop in _parse_split(split, self._lengths):
            lengths = self._lengths[name]
            if not lengths and int(self._splits[name].get("numShards", 0)):
                raise TFRecordError(
                    f"{redact(self._path)}/dataset_info.json has no shardLengths for {name}; "
                    "give that split's files to the dataset as a pattern"
                )
            firsts = list(itertools.accumulate(lengths, initial=0))
            shards = [
                i for i in range(len(lengths)) if max(firsts[i], start) < min(firsts[i + 1], stop)
            ]
            if not shards:
                continue
            patterns = [
                f"{self._path}/{one}"
                for one in _shard_names(self._info, self._splits[name], shards)
            ]
            for i, file in zip(shards, find_files(patterns, self._options), strict=True):
                file.records, file.skip = lengths[i], max(start - firsts[i], 0)
                file.stop = stop - firsts[i] if stop < firsts[i + 1] else None
                chosen.append(file)
        if not chosen:
            raise NoFilesError(f"the split {split!r} has no records")
        return chosen


class FromTfds:
    """Gives a class of datasets its second constructor."""

    @classmethod
    def from_tfds(
        cls: Callable[..., _Dataset],
        folder: str | os.PathLike[str],
        split: str = "train",
        *,
        include: Iterable[str] | None = None,
        exclude: Iterable[str] = (),
        features: Specs | Config | None = None,
        **options: Any,
    ) -> _Dataset:
        """A dataset of a folder that TensorFlow Datasets wrote, with no TensorFlow.

        Nested names are joined by "/". A sequence of no fixed length is a `RaggedTensor`.

        Parameters
        ----------
        folder
            The path or the URL of the folder that has ``dataset_info.json``.
        split
            As in TFDS, such as "test", "train[:10%]", "train[100:200]+test" or "all".
        include, exclude
            The only features to read, and features to leave out. A name stands for all that are
            nested in it too.
        features
            Specs to use instead of those of the folder's ``features.json``.
        options
            The other arguments of the dataset, such as `batch_size`.

        >>> TFRecordDataset.from_tfds("mnist/3.0.1", split="train[:10%]", batch_size=256)
        """
        if features is not None and (include is not None or exclude):
            raise ValueError("give either features, or include and exclude")
        if not isinstance(split, str):
            raise TypeError('split must be a string; join splits as in "train+test"')
        if "record_counts" in options:
            raise ValueError("a TFDS folder has its own record counts")
        found = _Folder(folder, options.get("storage_options"))
        config = found.config(include, exclude) if features is None else features
        return cls(found.files(split), config, **options)

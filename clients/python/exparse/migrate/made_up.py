"""Records for the cases that logged traffic seldom has, and on which a wrong migration shows."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from exparse.migrate.features import Read, Step
from exparse.migrate.model import Source

_LISTS = {"string": "bytes_list", "int64": "int64_list", "float32": "float_list"}
_EXTREMES: dict[str, list[Any]] = {
    "string": ["é\0".encode(), b"x" * 300],
    "int64": [-(2**63), 2**63 - 1, 2**53 + 1, -(2**31) - 1],
    "float32": [math.nan, math.inf, -math.inf, 3e38, -0.0],
}
_SAMPLED = 100  # Of a step's words or boundaries.


class Batch(NamedTuple):
    about: str
    records: list[bytes]
    #: Runtimes treat NaN and overflow differently, so such values are compared only at the cut.
    has_extremes: bool = False
    #: Such numbers may be far from any that the model was made for, and magnify its rounding.
    has_odd_numbers: bool = False


def set_feature(feature: Any, dtype: str, values: Sequence[Any]) -> None:
    """Sets a ``tf.train.Feature``."""
    feature.Clear()
    getattr(feature, _LISTS[dtype]).SetInParent()
    getattr(feature, _LISTS[dtype]).value.extend(values)


def batches(reads: Iterable[Read], templates: Sequence[bytes]) -> Iterator[Batch]:
    """Each changes one feature of the `templates`, which are records that the model takes."""
    by_source: dict[Source, list[Read]] = {}
    for read in reads:
        by_source.setdefault(read.source, []).append(read)
    yield Batch("an empty record", [b""])
    bare = tf.train.SequenceExample.FromString(templates[0])
    for source, own in by_source.items():
        yield from _Changer(source, own, templates).batches()
        if not source.spec.HasField("fixed") or source.spec.fixed.HasField("default"):
            _map_of(bare, source).pop(source.key, None)
    yield Batch("a record with only the required features", [bare.SerializeToString()])


def _map_of(record: Any, source: Source) -> Any:
    is_list = source.section == "feature_lists"
    return record.feature_lists.feature_list if is_list else record.context.feature


def _sample(values: Sequence[Any]) -> list[Any]:
    return [*values[:: max(1, len(values) // _SAMPLED)], *values[-1:]]


def _values_for(step: Step, dtype: str) -> list[Any]:
    if step.boundaries:
        ties = np.array([b for b in _sample(step.boundaries) if abs(b) < 2**62], np.float32)
        if dtype == "int64":
            return [math.floor(tie) + offset for tie in ties.tolist() for offset in (-1, 0, 1)]
        near = [np.nextafter(ties, np.float32(end)) for end in ("-inf", "inf")]
        return list(np.concatenate([ties, *near]).tolist())
    if step == Step():
        return []
    unknown: list[Any] = [0, -1, -2, *range(10**6, 10**6 + 9), -(10**6) - 1]
    if dtype == "string":
        unknown = [b"", b"[UNK]", *(b"never seen %d" % number for number in range(12))]
    return [*unknown, *_sample(step.vocabulary), *([] if step.mask is None else [step.mask])]


class _Changer:
    def __init__(self, source: Source, reads: list[Read], templates: Sequence[bytes]) -> None:
        self._source, self._reads, self._templates = source, reads, itertools.cycle(templates)
        self._dtype = source.spec.dtype
        spec = source.spec
        self._block = math.prod(spec.fixed.shape if spec.HasField("fixed") else spec.padded.shape)

    def batches(self) -> Iterator[Batch]:
        key = repr(self._source.key)
        values = [value for read in self._reads for value in _values_for(read.step, self._dtype)]
        yield Batch(f"a batch without {key}", [self._record(None), self._record(None)])
        yield Batch(f"a batch in which {key} is empty", [self._record([])])
        if is_int32 := any(read.step.int32 for read in self._reads):
            values = [value for value in values if -(2**31) <= value < 2**31]
        if self._dtype == "int64" and any(read.step == Step() for read in self._reads):
            for number in self._odd_integers(is_int32):
                yield Batch(f"{number} in {key}", [self._record([number])], has_odd_numbers=True)
        if values:
            about = f"unknown words, known ones and ties in {key}"
            yield Batch(about, [self._record([value]) for value in values])
            limits = [-(2**31), 2**31 - 1] if is_int32 else _EXTREMES[self._dtype]
            extremes = [self._record([value]) for value in limits]
            yield Batch(f"extreme values of {key}", extremes, has_extremes=True)
        if not self._source.spec.HasField("fixed"):
            lengths = [read.layout.length or 0 for read in self._reads if read.layout]
            lengths = [0, 1, 2, 3, 50, *(n + more for n in lengths for more in (0, 1, 7))]
            pool = self._logged_values() or values or [b"a" if self._dtype == "string" else 1]
            draw = random.Random(0)
            lists = [draw.choices(among, k=n) for among in (pool, values or pool) for n in lengths]
            yield Batch(f"lists of {key}", [self._record(None), *map(self._record, lists)])

    def _odd_integers(self, is_int32: bool) -> list[int]:
        """Negative and large ones, and those beside each constant that the model meets it with."""
        numbers = {-1, -7, 2**24 + 1, *([] if is_int32 else [2**40 + 1])}
        tensors = [self._source.tensors["values"]]
        for tensor in tensors:
            for op in tensor.consumers():
                constants = [tf.get_static_value(t) for t in op.inputs if t.op.type == "Const"]
                scalars = (int(c) for c in constants if c.ndim == 0 and c.dtype == np.int64)
                numbers |= {n + step for n in scalars for step in (-1, 0, 1) if abs(n) < 2**62}
                if len(tensors) < _SAMPLED:
                    tensors += [output for output in op.outputs if output.dtype == tf.int64]
        return _sample(sorted(n for n in numbers if not is_int32 or abs(n) < 2**31))

    def _logged_values(self) -> list[Any]:
        values: list[Any] = []
        for template in itertools.islice(self._templates, 20):
            record = tf.train.SequenceExample.FromString(template)
            if (found := _map_of(record, self._source).get(self._source.key)) is not None:
                for feature in found.feature if self._source.section != "features" else [found]:
                    values += getattr(feature, _LISTS[self._dtype]).value
        return values

    def _record(self, values: list[Any] | None) -> bytes:
        """Each value fills a block of the shape, and in a feature list has a step to itself."""
        record = tf.train.SequenceExample.FromString(next(self._templates))
        entries, key = _map_of(record, self._source), self._source.key
        entries.pop(key, None)
        blocks = [[value] * self._block for value in values or ()]
        if values is not None and self._source.section == "features":
            set_feature(entries[key], self._dtype, [value for block in blocks for value in block])
        elif values is not None:
            steps = entries[key].feature
            for block in blocks:
                set_feature(steps.add(), self._dtype, block)
        return bytes(record.SerializeToString())

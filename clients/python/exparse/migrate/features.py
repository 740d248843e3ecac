"""The features of the config that is being made."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Any

from exparse.migrate.model import Source
from exparse.protos.messages import message_class
from exparse.specs.arguments import encode_mask, encode_words, set_values

Word = bytes | int


@dataclass(frozen=True)
class Step:
    """A spec's options that make IDs. With none of them, the values stay as they are."""

    hash_buckets: int | None = None
    vocabulary: tuple[Word, ...] = field(default=(), repr=False)
    oov_buckets: int | None = None
    oov_first: bool = False
    mask: Word | None = None
    salt: tuple[int, ...] = ()
    boundaries: tuple[float, ...] = ()
    #: The graph casts the values to int32 first, so a record with one that does not fit is refused.
    int32: bool = False

    @property
    def is_strict(self) -> bool:
        return self.oov_first and self.oov_buckets == 0

    def describe(self, spec: Any) -> None:
        """Sets them in an ``exparse.v1.FeatureSpec`` that has its dtype."""
        options = vars(self) | {"vocabulary": None, "mask": None}
        if options.pop("int32"):
            spec.decode, spec.dtype = "int64", "int32"
        spec.MergeFrom(message_class("FeatureSpec")(**options))
        if self.vocabulary:
            spec.binary_vocabulary.extend(encode_words(self.vocabulary, spec.dtype))
        if self.mask is not None:
            spec.mask = encode_mask(self.mask, spec.dtype)


NO_STEP = Step()


@dataclass(frozen=True)
class Dense:
    """A dense layout in place of a list's own. It has one value, if it is not `padded`."""

    fill: Any
    padded: bool = False
    length: int | None = None
    keep: str = ""

    def describe(self, spec: Any) -> None:
        if self.padded:
            spec.MergeFrom(message_class("FeatureSpec")(length=self.length, keep=self.keep))
            spec.padded.allow_missing = True
        else:
            spec.fixed.shape.append(1)
            spec.empty_as_missing = True
        set_values(self.fill, spec.dtype, spec.padded.pad if self.padded else spec.fixed.default)


@dataclass(frozen=True)
class Read:
    """A feature that reads one key."""

    source: Source
    step: Step = NO_STEP
    layout: Dense | None = None

    @property
    def reads(self) -> tuple[Read, ...]:
        return (self,)

    @property
    def has_one_value(self) -> bool:
        if self.layout is not None:
            return not self.layout.padded
        return self.source.spec.HasField("fixed") and set(self.source.spec.fixed.shape) <= {1}

    def spec(self) -> Any:
        spec = message_class("FeatureSpec")()
        spec.CopyFrom(self.source.spec)
        spec.ClearField("name")
        spec.key = self.source.key
        self.step.describe(spec)
        if self.layout is not None:
            self.layout.describe(spec)
        default = spec.fixed.default
        fill = {*default.ints, *default.bytes, *(word.encode() for word in default.strings)}
        if self.step.is_strict and not fill <= set(self.step.vocabulary):
            spec.fixed.ClearField("default")  # The lookup would fail on it.
        return spec


@dataclass(frozen=True)
class Cross:
    """A hashed cross. `layout` is "fixed", "var_len", or the dtype of its row splits."""

    reads: tuple[Read, ...]
    buckets: int
    layout: str

    def spec(self) -> Any:
        spec = message_class("FeatureSpec")(hash_buckets=self.buckets)
        spec.cross.inputs.extend(read.spec() for read in self.reads)
        if self.layout == "fixed":
            spec.fixed.shape.append(1)
        elif self.layout == "var_len":
            spec.var_len.SetInParent()
        else:
            spec.ragged.row_splits_dtype = self.layout
        return spec


Feature = Read | Cross


_PARTS = ("values", "indices", "dense_shape", "row_splits_0", "row_splits_1", "lengths")


def _claim(feature: Feature) -> tuple[int, bool, bool]:
    """Plain values have the best claim to a key's name, and a test for one word the worst."""
    step = feature.reads[0].step
    return len(feature.reads), step != NO_STEP, len(step.vocabulary) == 1


def name_features(features: list[Feature]) -> dict[Feature, str]:
    """Names each by its key, with a number where several read one key."""
    names: dict[Feature, str] = {}
    taken: set[str] = set()  # With the names that the features' tensors may have.
    for feature in sorted(features, key=_claim):
        stem = "_x_".join(read.source.key for read in feature.reads)
        for count in itertools.count(1):
            name = stem if count == 1 else f"{stem}_{count}"
            if taken.isdisjoint(own := {name, *(f"{name}/{part}" for part in _PARTS)}):
                break
        taken |= own
        names[feature] = name
    return names

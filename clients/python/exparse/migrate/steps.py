"""Reads what the ops that make IDs compute, and finds the options that do the same.

A lookup is several ops: a table, a hash for the unknown words, a mask, and the selects that join
them. Each library arranges those in its own way. So nothing here matches their arrangement. It
works out the function of the value that each op gives, and compares only the result.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from exparse.migrate.features import Step, Word
from exparse.migrate.model import Model, Operation, Tensor

LOOKUPS = ("LookupTableFind", "LookupTableFindV2")
_HASHES = ("StringToHashBucketFast", "StringToHashBucketStrong")
_SELECTS = ("Select", "SelectV2")
#: Up to here, every integer is a float32.
EXACT_INTEGERS = 2**24


class Others(NamedTuple):
    """What a mapping gives to the values that it does not list.

    That is `first`, plus for the kinds "hash" and "remainder" a bucket below `buckets`.
    """

    kind: str
    first: Any
    buckets: int = 1
    salt: tuple[int, ...] = ()


@dataclass(frozen=True)
class Mapping:
    """A function of each element of `base`. A boolean one is a condition."""

    base: Tensor
    listed: dict[Word, Any]
    others: Others
    #: The ops that read `base` for it.
    readers: frozenset[Operation]


class Ids(NamedTuple):
    """A tensor that is `step` applied to `base`. If there is a `table`, the IDs then index it."""

    base: Tensor
    step: Step
    table: list[Any] | None = None


class StepReader:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._mappings: dict[str, Mapping | None] = {}
        self._ids: dict[str, Ids | None] = {}

    def ids(self, tensor: Tensor) -> Ids | None:
        """How to make the tensor, if it is where a step ends.

        Going back from the outputs, the first such tensor is the last op that joins the parts of a
        step. What comes after it, such as a select in an embedding, belongs to the model.
        """
        if tensor.name not in self._ids:
            self._ids[tensor.name] = self._read_ids(tensor)
        return self._ids[tensor.name]

    def _read_ids(self, tensor: Tensor) -> Ids | None:
        op = tensor.op
        if op.type in ("Bucketize", "UpperBound"):
            return self._boundaries(op)
        if op.type not in (*LOOKUPS, *_HASHES, *_SELECTS, "Equal", "NotEqual"):
            return None
        if (mapping := self._mapping(tensor)) is None:
            return None
        parts = filter(None, map(self._mapping, op.inputs))
        joins = op in mapping.readers or all(part.readers < mapping.readers for part in parts)
        # ONNX can compare integers, and take their remainders.
        is_needed = mapping.base.dtype == tf.string or any(
            reader.type in (*LOOKUPS, *_HASHES) for reader in mapping.readers
        )
        return _as_options(mapping, self._is_strict(mapping)) if joins and is_needed else None

    def _boundaries(self, op: Operation) -> Ids:
        if op.type == "Bucketize":
            base, exact = op.inputs[0], np.array(op.get_attr("boundaries"), np.float32)
        elif self._model.sources_of(op.inputs[0]) or len(self._model.constant(op.inputs[0])) != 1:
            raise self._model.refusal(op, "its boundaries vary; give it one constant list")
        else:
            base, exact = op.inputs[1], self._model.constant(op.inputs[0])[0]
            if base.dtype.is_integer and np.abs(exact.astype(float)).max() > EXACT_INTEGERS:
                raise self._model.refusal(op, "a boundary is over 2^24; compare floats instead")
        # A float32 is at or above a finer boundary just when it is at or above the next float32.
        rounded = exact.astype(np.float32)
        rounded = np.where(rounded < exact, np.nextafter(rounded, np.float32("inf")), rounded)
        if not rounded.size:
            return Ids(base, Step(boundaries=(0.0,)), [0, 0])
        return Ids(base, Step(boundaries=tuple(rounded.tolist())))

    def _is_strict(self, mapping: Mapping) -> bool:
        """True for a Keras lookup with no unknown slots, which asserts that it knows each word."""
        pending = [tensor for reader in mapping.readers for tensor in reader.outputs]
        for _ in range(5):  # The mask, the test for -1, and the places and values that fail it.
            consumers = {op for tensor in pending for op in tensor.consumers()}
            formats = (op.get_attr("template") for op in consumers if op.type == "StringFormat")
            if any(b"num_oov_indices=0" in template for template in formats):
                return mapping.others == Others("constant", -1)
            pending = [tensor for op in consumers for tensor in op.outputs]
        return False

    def _mapping(self, tensor: Tensor) -> Mapping | None:
        if tensor.name not in self._mappings:
            varies = bool(self._model.sources_of(tensor))
            self._mappings[tensor.name] = self._read_mapping(tensor.op) if varies else None
        return self._mappings[tensor.name]

    def _read_mapping(self, op: Operation) -> Mapping | None:
        itself = frozenset([op])
        if op.type in LOOKUPS:
            if (default := self._scalar(op.inputs[2])) is None:
                raise self._model.refusal(op, "its default varies; give it a constant")
            return Mapping(op.inputs[1], self._model.table(op), Others("constant", default), itself)
        if op.type in _HASHES:
            salt = tuple(op.get_attr("key")) if op.type.endswith("Strong") else ()
            others = Others("hash", 0, op.get_attr("num_buckets"), salt)
            return Mapping(self._hashed(op.inputs[0]), {}, others, itself)
        if op.type in _SELECTS:
            return self._select(*op.inputs)
        if op.type not in ("FloorMod", "Add", "AddV2", "Equal", "NotEqual"):
            return None
        left, right = op.inputs
        if op.type != "FloorMod" and self._scalar(right) is None:
            left, right = right, left
        if (number := self._scalar(right)) is None or left.dtype not in (
            tf.string,
            tf.int64,
            tf.int32,
        ):
            return None
        if op.type == "FloorMod":
            return Mapping(left, {}, Others("remainder", 0, number), itself) if number > 0 else None
        inner = self._mapping(left)
        if op.type.startswith("Add"):
            return _shifted(inner, number) if inner and left.dtype == tf.int64 else None
        return _compared(inner or left, number, op)

    def _hashed(self, text: Tensor) -> Tensor:
        """The integers whose text it is, unless a table or a mask reads that text too."""
        is_read = any(op.type in (*LOOKUPS, "Equal", "NotEqual") for op in text.consumers())
        return text if is_read else before_decimal_text(text)

    def _select(self, condition: Tensor, *branches: Tensor) -> Mapping | None:
        if (test := self._mapping(condition)) is None:
            return None
        parts = []
        for branch in branches:
            if (number := self._scalar(branch)) is not None:
                parts.append(Mapping(test.base, {}, Others("constant", number), frozenset()))
            elif (part := self._mapping(branch)) is not None and part.base is test.base:
                parts.append(part)
            else:
                return None
        usual = parts[0 if test.others.first else 1]
        listed = {}
        for word in test.listed.keys() | usual.listed.keys():
            part = parts[0 if test.listed.get(word, test.others.first) else 1]
            if word in part.listed or (part is not usual and part.others.kind == "constant"):
                listed[word] = part.listed.get(word, part.others.first)
            elif part is not usual:
                return None
        readers = test.readers.union(*(part.readers for part in parts))
        return Mapping(test.base, listed, usual.others, readers)

    def _scalar(self, tensor: Tensor) -> Any:
        """The value of a constant scalar, or of a tensor that is filled with one. Else None."""
        op = tensor.op
        if op.type in ("ZerosLike", "OnesLike") and tensor.dtype != tf.string:
            return int(op.type == "OnesLike")
        if op.type == "Fill" and self._model.sources_of(tensor):
            return self._scalar(op.inputs[1])
        if self._model.sources_of(tensor) or self._model.constant(tensor).ndim > 0:
            return None
        return self._model.constant(tensor).item()


def before_decimal_text(tensor: Tensor) -> Tensor:
    op = tensor.op
    if op.type != "AsString" or not op.inputs[0].dtype.is_integer or op.get_attr("width") > 0:
        return tensor
    return op.inputs[0]


def _shifted(mapping: Mapping, amount: int) -> Mapping:
    listed = {word: number + amount for word, number in mapping.listed.items()}
    others = mapping.others._replace(first=mapping.others.first + amount)
    return replace(mapping, listed=listed, others=others)


def _compared(left: Mapping | Tensor, value: Any, op: Operation) -> Mapping | None:
    same = op.type == "Equal"
    if not isinstance(left, Mapping):
        return Mapping(left, {value: same}, Others("constant", not same), frozenset([op]))
    if left.others.kind != "constant":
        return None
    listed = {word: (number == value) == same for word, number in left.listed.items()}
    others = Others("constant", (left.others.first == value) == same)
    return replace(left, listed=listed, others=others)


def _as_options(mapping: Mapping, is_strict: bool) -> Ids:
    base, listed, others = mapping.base, mapping.listed, mapping.others
    words = tuple(sorted(listed, key=lambda word: (listed[word], word)))
    numbers = [listed[word] for word in words]
    if all(type(number) is int for number in [others.first, *numbers]):
        step = _usual_step(words, numbers, others, base.dtype == tf.string, is_strict)
        if step is not None:
            return Ids(base, step)
    # Any other function of the words is a plain step, and then a table in the model.
    buckets = [others.first]
    buckets += [others.first + bucket for bucket in range(1, others.buckets)]
    if not words:
        return Ids(base, Step(hash_buckets=others.buckets, salt=others.salt), buckets)
    if others.kind == "remainder":
        step = Step(vocabulary=words, oov_buckets=others.buckets, oov_first=True)
        return Ids(base, step, buckets + numbers)
    step = Step(vocabulary=words, oov_buckets=others.buckets, salt=others.salt)
    return Ids(base, step, numbers + buckets)


def _usual_step(
    words: tuple[Word, ...], numbers: list[int], others: Others, is_text: bool, is_strict: bool
) -> Step | None:
    """The options that give just these IDs, if any do. The words are in order of their IDs."""
    kind, first, count, salt = others
    masks = 1 if first == 1 and numbers[:1] == [0] and _is_text(words[0]) else 0
    mask = words[0] if masks else None
    if kind == "hash" and first == masks == len(words):
        return Step(hash_buckets=masks + count, mask=mask, salt=salt)
    if len(words) == masks:
        return None
    is_like_keras = kind in ("constant", "hash" if is_text else "remainder")
    if is_like_keras and first == masks and _counts_from(masks + count, numbers[masks:]):
        if {b"[UNK]", -1}.isdisjoint(words[: masks + 2]):  # Those would be taken for tokens.
            return Step(None, words[masks:], count, oov_first=True, mask=mask, salt=salt)
        return None
    if kind == "remainder" or not _counts_from(0, numbers):
        return None
    if (kind, first) == ("constant", -1):
        return Step(vocabulary=words, oov_buckets=0 if is_strict else None, oov_first=is_strict)
    return Step(vocabulary=words, oov_buckets=count, salt=salt) if first == len(words) else None


def _counts_from(first: int, numbers: list[int]) -> bool:
    return numbers == list(range(first, first + len(numbers)))


def _is_text(word: Word) -> bool:
    return isinstance(word, int) or word.decode(errors="ignore").encode() == word

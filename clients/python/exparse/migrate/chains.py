"""Follows the inputs of a step or a cross back to the parse, and refuses what lies in the way."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from exparse.migrate import MigrationError, layouts, moves
from exparse.migrate.features import NO_STEP, Cross, Dense, Read, Step
from exparse.migrate.model import Model, Operation, Source, Tensor, arguments_of
from exparse.migrate.steps import EXACT_INTEGERS, StepReader, before_decimal_text

CROSSES = ("SparseCross", "RaggedCross")
_DEFAULT_HASH_KEY = 0xDECAFCAFFE
_DECIMAL = re.compile(rb"0|-?[1-9][0-9]*")
_NO_BUCKETS = 2**63 - 1  # TensorFlow takes the remainder by this where a cross has 0 buckets.

_BEFORE_A_STEP = (
    "it comes before a hash, a lookup, a bucketizing or a cross, and a config has no place for it; "
    "store its result in the records, or export the model without it"
)
_ODD_IDS = (
    "its IDs are crossed, but are not the positions of its words and then buckets; use "
    "num_oov_buckets in place of a default value, or cross the words themselves"
)


class Chains:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.steps = StepReader(model)
        self._layouts: dict[str, tuple[Source, Dense] | None] = {}

    def layout(self, tensor: Tensor) -> tuple[Source, Dense] | None:
        if tensor.name not in self._layouts:
            self._layouts[tensor.name] = layouts.dense_layout(self._model, tensor)
        return self._layouts[tensor.name]

    def in_the_way(self, op: Operation) -> MigrationError:
        return self._model.refusal(op, _BEFORE_A_STEP)

    def before(self, op: Operation, step: Step) -> Step | None:
        """For a cast or an AsString: the step that gives, before it, what `step` gives after it."""
        if op.type == "AsString" and before_decimal_text(op.outputs[0]) is op.inputs[0]:
            return _of_integers(step)
        if op.type != "Cast":
            return None
        types = op.inputs[0].dtype, op.outputs[0].dtype
        if types[0] == types[1] or types == (tf.int32, tf.int64):
            return step
        if types == (tf.int64, tf.int32):
            return replace(step, int32=True)
        if not step.boundaries:
            return None
        is_exact = all(abs(b) <= EXACT_INTEGERS or np.isinf(b) for b in step.boundaries)
        if types[0] in (tf.int32, tf.int64):
            return step if types[1] == tf.float32 or (types[1] == tf.float64 and is_exact) else None
        return step if types == (tf.float32, tf.float64) else None

    def cross(self, op: Operation) -> Cross:
        """The cross, in the layout of the op's own outputs."""
        if not op.get_attr("hashed_output"):
            raise self._model.refusal(op, "it joins strings; use a hashed cross")
        if op.get_attr("hash_key") != _DEFAULT_HASH_KEY:
            raise self._model.refusal(op, "it has a hash_key of its own; use the default")
        inputs = dict(arguments_of(op, inputs=True))
        if op.type == "SparseCross":
            values, layout = inputs["values"] + inputs["dense_inputs"], "var_len"
        else:
            names = {"R": "ragged_values", "S": "sparse_values", "D": "dense_inputs"}
            values = [inputs[names[kind]].pop(0) for kind in op.get_attr("input_order").decode()]
            layout = op.outputs[1].dtype.name
        reads = tuple(self._cross_input(op, tensor) for tensor in values)
        return Cross(reads, op.get_attr("num_buckets") or _NO_BUCKETS, layout)

    def _cross_input(self, cross: Operation, tensor: Tensor) -> Read:
        step = NO_STEP
        while self._model.sources_of(tensor):
            op = tensor.op
            source, part = self._model.parsed.get(tensor.name, (None, None))
            if source is not None and (source.section, part) == ("features", "values"):
                return self._whole(cross, Read(source, step))
            if dense := self.layout(tensor):
                return self._whole(cross, Read(dense[0], step, dense[1]))
            ids = self.steps.ids(tensor) if step == NO_STEP else None
            if ids is not None and ids.table is not None:
                raise self._model.refusal(op, _ODD_IDS)
            if ids is not None:
                tensor, step = ids.base, ids.step
            elif op.type == "RaggedTensorToSparse" and len(op.inputs) == 2:
                tensor = op.inputs[1]
            elif self._only_reshapes(op) or (step == NO_STEP and self._adds_zeros(op)):
                tensor = op.inputs[0]
            elif (earlier := self.before(op, step)) is not None:
                tensor, step = op.inputs[0], earlier
            else:
                raise self.in_the_way(op)
        raise self._model.refusal(cross, "one input is a constant; store it in the records")

    def _whole(self, cross: Operation, read: Read) -> Read:
        if (spec := read.spec()).HasField("padded") and not spec.length:
            advice = f"it crosses the padding of {read.source.key!r}, which depends on the batch"
            raise self._model.refusal(cross, f"{advice}; cross the sparse or ragged tensor")
        return read

    def _only_reshapes(self, op: Operation) -> bool:
        """That includes a slice such as ``x[:, None]``, or ``x[:, 0]`` of a single column."""
        if op.type != "StridedSlice" or any(map(self._model.sources_of, op.inputs[1:])):
            return op.type in moves.RESHAPES
        whole = op.get_attr("begin_mask") & op.get_attr("end_mask")
        whole |= op.get_attr("new_axis_mask") | op.get_attr("ellipsis_mask")
        if op.inputs[0].shape[1:].num_elements() == 1:
            whole |= op.get_attr("shrink_axis_mask") & ~1
        strides = self._model.constant(op.inputs[3])
        return bool((strides == 1).all() and whole == 2 ** len(strides) - 1)

    def _adds_zeros(self, op: Operation) -> bool:
        """A bucketized column of one number does so."""
        return op.type in ("Add", "AddV2") and self._is_zeros(op.inputs[1])

    def _is_zeros(self, tensor: Tensor) -> bool:
        op = tensor.op
        if not self._model.sources_of(tensor):
            return not self._model.constant(tensor).any()
        if op.type == "Mul":
            return any(map(self._is_zeros, op.inputs))
        return op.type in ("Tile", *moves.RESHAPES) and self._is_zeros(op.inputs[0])


def _of_integers(step: Step) -> Step | None:
    """The step on integers that equals `step` on their decimal text, if there is one."""
    words: list[Any] = [*step.vocabulary, *([] if step.mask is None else [step.mask])]
    if step == NO_STEP or not all(map(_DECIMAL.fullmatch, words)):
        return None
    if step.oov_first and (step.oov_buckets or 0) > 1:  # Keras does not hash an unknown integer.
        return None
    mask = None if step.mask is None else int(step.mask)
    return replace(step, vocabulary=tuple(map(int, step.vocabulary)), mask=mask)

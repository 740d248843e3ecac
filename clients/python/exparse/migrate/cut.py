"""Cuts a model after its IDs: builds a second graph, which starts from exparse's tensors.

The graph is built backwards from the outputs. An op that makes IDs is replaced by a feature of the
config. The ops that only move values between the parse and that op stay, and move the IDs instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import tensorflow as tf

import exparse
from exparse.migrate import MigrationError, moves, portable
from exparse.migrate.chains import CROSSES, Chains
from exparse.migrate.features import NO_STEP, Dense, Feature, Read, Step, name_features
from exparse.migrate.made_up import set_feature
from exparse.migrate.model import RECORDS, Model, Operation, Source, Tensor
from exparse.migrate.steps import Ids

_TEXT_OP = (
    "it works on strings, which ONNX Runtime cannot and a config has no place for; store its "
    "result in the records, or export the model without it"
)


@dataclass
class Rest:
    """What is left of a model after the cut."""

    graph: Any = field(default_factory=tf.Graph)
    #: Placeholders, by feature and part. The part of a dense feature's values is "".
    inputs: dict[tuple[Feature, str], Tensor] = field(default_factory=dict)
    outputs: dict[str, Tensor] = field(default_factory=dict)
    #: Each tensor of the model at the cut, with the one here that must equal it.
    cuts: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    #: The op of the model that each op here stands for, by name.
    origins: dict[str, Operation] = field(default_factory=dict)
    names: dict[Feature, str] = field(default_factory=dict)

    def input_names(self) -> dict[str, Tensor]:
        """The placeholders, by the names that `to_numpy` gives to their tensors."""
        return {
            f"{self.names[feature]}/{part}" if part else self.names[feature]: placeholder
            for (feature, part), placeholder in self.inputs.items()
        }


def cut_model(model: Model) -> Rest:
    # Indices and shapes can come from any feature on a key. The first pass finds which features
    # are needed for their values, so that the second adds no others.
    chains = Chains(model)
    first = _Builder(model, chains, [])
    first.build()
    return _Builder(model, chains, first.needed).build()


class _Builder:
    def __init__(self, model: Model, chains: Chains, preferred: list[Read]) -> None:
        self._model, self._chains, self._preferred = model, chains, preferred
        self._rest = Rest()
        self._tensors: dict[str, Tensor] = {}
        self._copies: dict[tuple[str, Step | None], Sequence[Tensor]] = {}
        self.needed: list[Read] = []

    def build(self) -> Rest:
        rest = self._rest
        with rest.graph.as_default():
            tf.import_graph_def(tf.compat.v1.GraphDef(library=self._model.library))
            for name, tensor in self._model.outputs.items():
                rest.outputs[name] = tf.identity(self._same(tensor))
        if not rest.inputs:
            raise MigrationError("no output of the signature depends on a feature")
        rest.names = name_features(list(dict.fromkeys(feature for feature, _ in rest.inputs)))
        return rest

    def _same(self, tensor: Tensor) -> Tensor:
        """The new graph's tensor that has the same value."""
        if tensor.name not in self._tensors:
            at_cut = self._at_cut(tensor) if self._model.sources_of(tensor) else None
            if at_cut is not None:
                self._rest.cuts.append((tensor, at_cut))
            self._tensors[tensor.name] = self._copied(tensor) if at_cut is None else at_cut
        return self._tensors[tensor.name]

    def _at_cut(self, tensor: Tensor) -> Tensor | None:
        """The tensor from the config's features, if they give it."""
        op = tensor.op
        if parsed := self._model.parsed.get(tensor.name):
            source, part = parsed
            if part == "values":
                return self._values(source, None, NO_STEP, tensor)
            return self._input(self._any_read(source, None), part, tensor.dtype, tensor.shape)
        if dense := self._chains.layout(tensor):
            return self._values(*dense, NO_STEP, tensor)
        if ids := self._chains.steps.ids(tensor):
            return self._ids(ids, tensor)
        if op.type in CROSSES:
            parts = ("indices", "values", "dense_shape")
            part = (parts if op.type == "SparseCross" else ("values", "row_splits_0"))[
                tensor.value_index
            ]
            return self._input(self._chains.cross(op), part, tensor.dtype, tensor.shape)
        if op.type == "SparseToDense" and (inner := op.inputs[0].op).type == "SparseCross":
            cross = self._chains.cross(inner)
            is_whole = [t.name for t in op.inputs[1:3]] == [inner.outputs[i].name for i in (2, 1)]
            if is_whole and all(read.has_one_value for read in cross.reads):
                return self._input(replace(cross, layout="fixed"), "", tf.int64, [None, 1])
        return None

    def _ids(self, ids: Ids, tensor: Tensor) -> Tensor:
        try:
            mapped = self._mapped(ids.base, ids.step)
        except MigrationError:
            # A table of integers, such as one from classes to labels, may stay in the model.
            if ids.step.is_strict or not portable.is_small_table(tensor.op, self._model):
                raise
            return portable.look_up(tensor.op, self._model, self._same(ids.base))
        if ids.table is None:
            return tf.cast(mapped, tensor.dtype)
        return portable.take(ids.table, tensor.dtype, mapped)

    def _mapped(self, tensor: Tensor, step: Step | None) -> Tensor:
        """`step` applied to the tensor. With None, any int64 tensor of its shape will do."""
        op = tensor.op
        if not self._model.sources_of(tensor):
            return tf.constant(self._mapped_constant(tensor, step), tf.int64)
        if tensor is self._model.records and step is None:
            return tf.zeros([self._batch_size()], tf.int64)
        source, part = self._model.parsed.get(tensor.name, (None, None))
        if source is not None and part == "values":
            return self._values(source, None, step, tensor)
        if dense := self._chains.layout(tensor):
            return self._values(*dense, step, tensor)
        if step is None and op.type in ("Cast", "AsString"):
            return self._mapped(op.inputs[0], None)
        if step is not None and (earlier := self._chains.before(op, step)) is not None:
            return self._mapped(op.inputs[0], earlier)
        if not moves.is_moved(tensor):
            raise self._chains.in_the_way(op)
        return self._moved(op, step)[tensor.value_index]

    def _moved(self, op: Operation, step: Step | None) -> Sequence[Tensor]:
        """A copy of an op that moves values, which moves their IDs."""
        key = op.name, step
        if key not in self._copies:
            pairs = zip(op.inputs, moves.moved_inputs(op), strict=True)
            inputs = [self._mapped(t, step) if moved else self._same(t) for t, moved in pairs]
            self._copies[key] = self._copy(op, inputs, moves.type_attribute(op))
        return self._copies[key]

    def _mapped_constant(self, tensor: Tensor, step: Step | None) -> Any:
        values = self._model.constant(tensor)
        if step is None:
            return np.zeros(values.shape, np.int64)
        dtype = "float32" if tensor.dtype.is_floating else "int64"
        dtype = "string" if tensor.dtype == tf.string else dtype
        config = exparse.Config({"constant": exparse.VarLenFeature(dtype)})
        replace(step, int32=False).describe(config.message.features[0])
        record = tf.train.Example()
        set_feature(record.features.feature["constant"], dtype, values.ravel().tolist())
        ids = exparse.parse_single_example(record.SerializeToString(), config)["constant"].values
        return ids.reshape(values.shape)

    def _values(
        self, source: Source, layout: Dense | None, step: Step | None, like: Tensor
    ) -> Tensor:
        read = self._any_read(source, layout) if step is None else Read(source, step, layout)
        if step is not None and read not in self.needed:
            self.needed.append(read)
        is_dense = layout is not None or source.spec.WhichOneof("layout") in ("fixed", "padded")
        dtype = like.dtype if read.step == NO_STEP else tf.int64
        shape = like.shape if layout is None else [None, layout.length if layout.padded else 1]
        values = self._input(read, "" if is_dense else "values", dtype, shape)
        return values if step is not None else tf.zeros(tf.shape(values), tf.int64)

    def _any_read(self, source: Source, layout: Dense | None) -> Read:
        found = (r for r in self._preferred if (r.source, r.layout) == (source, layout))
        cheapest = Step(hash_buckets=1) if source.spec.dtype == "string" else NO_STEP
        return next(found, Read(source, cheapest, layout))

    def _batch_size(self) -> Tensor:
        read = self._preferred[0] if self._preferred else None
        source = read.source if read else next(iter(self._model.parsed.values()))[0]
        parts = source.tensors
        if (read and read.layout) or not {"dense_shape", "row_splits_0"} & parts.keys():
            values = self._values(source, read.layout if read else None, None, parts["values"])
            return tf.shape(values, tf.int64)[0]
        if "dense_shape" in parts:
            return self._same(parts["dense_shape"])[0]
        return tf.size(self._same(parts["row_splits_0"]), tf.int64) - 1

    def _input(self, feature: Feature, part: str, dtype: Any, shape: Any) -> Tensor:
        inputs = self._rest.inputs
        if (feature, part) not in inputs:
            inputs[feature, part] = tf.compat.v1.placeholder(dtype, shape, f"input_{len(inputs)}")
        return inputs[feature, part]

    def _copied(self, tensor: Tensor) -> Tensor:
        """The tensor from a copy of its op, or as a constant."""
        op, model = tensor.op, self._model
        if tensor is model.records:
            raise MigrationError(f"an output holds {RECORDS.key}; export the model without it")
        if tensor.dtype == tf.resource and not model.sources_of(tensor):
            return portable.frozen_variable(tensor, model)
        if tensor.dtype != tf.variant and not model.sources_of(tensor):
            return tf.constant(model.constant(tensor), tensor.dtype.base_dtype)
        reads_text = any(t.dtype == tf.string and model.sources_of(t) for t in op.inputs)
        if reads_text and moves.type_attribute(op) and not moves.is_moved(tensor):
            return self._moved(op, None)[tensor.value_index]
        if (op.name, NO_STEP) not in self._copies:
            if op.type == "ResourceGather":
                weights = tf.constant(model.variable(op.inputs[0], op.get_attr("dtype")))
                copy = self._copy(op, [weights, self._same(op.inputs[1])])
            elif op.type in moves.SHAPES and (reads_text or all(map(self._is_parsed, op.inputs))):
                copy = self._copy(op, [self._mapped(t, None) for t in op.inputs], "T")
            elif reads_text and not moves.type_attribute(op):
                raise model.refusal(op, _TEXT_OP)
            else:
                copy = self._copy(op, list(map(self._same, op.inputs)))
            self._copies[op.name, NO_STEP] = copy
        return self._copies[op.name, NO_STEP][tensor.value_index]

    def _is_parsed(self, tensor: Tensor) -> bool:
        """True if it holds a feature's values, with at most another shape or type."""
        while tensor.op.type in (*moves.RESHAPES, "Cast"):
            tensor = tensor.op.inputs[0]
        is_values = self._model.parsed.get(tensor.name, (None, None))[1] == "values"
        return is_values or self._chains.layout(tensor) is not None

    def _copy(
        self, op: Operation, inputs: list[Tensor], of_int64: str | None = None
    ) -> Sequence[Tensor]:
        """`of_int64` names an attribute for a dtype that has become int64."""
        attributes = dict(op.node_def.attr)
        if of_int64 is not None:
            attributes[of_int64] = tf.compat.v1.AttrValue(type=tf.int64.as_datatype_enum)
        with tf.name_scope(f"op_{len(self._rest.origins)}") as scope:
            self._rest.origins[scope.rstrip("/")] = op
            outputs = portable.make_op(op.type, inputs, attributes)
        for copy, original in zip(outputs, op.outputs, strict=True):
            copy.set_shape(original.shape)
        return outputs

"""A SavedModel's signature in a session, both as it was saved and as a flat graph."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from exparse.extension import native
from exparse.migrate import MigrationError
from exparse.migrate.inline import FlatGraph
from exparse.protos.messages import message_class

Tensor = Any
Operation = Any

_BATCH_PARSE_OPS = ("ParseExample", "ParseExampleV2", "ParseSequenceExampleV2")
_OUTPUT = re.compile(r"((context_|feature_list_)?(?:sparse|dense|ragged))_(\w+)")
# exparse's words for the tensors of a parse op, where they differ.
_PARTS = {
    "shapes": "dense_shape",
    "row_splits": "row_splits_0",
    "outer_splits": "row_splits_0",
    "inner_splits": "row_splits_1",
}


@dataclass(frozen=True)
class Source:
    """One key of the parse op."""

    section: str
    key: str
    #: Its ``exparse.v1.FeatureSpec``, and the op's tensors for it by part, such as "values".
    spec: Any = field(default=None, compare=False)
    tensors: dict[str, Tensor] = field(default_factory=dict, compare=False)


#: What stands for the signature's own input among the sources of a tensor.
RECORDS = Source("", "the serialized records")


def new_session(graph: Any) -> Any:
    # Optimizing the graph anew for each tensor that is asked for would take most of the time.
    config = tf.compat.v1.ConfigProto(allow_soft_placement=True, device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return tf.compat.v1.Session(graph=graph, config=config)


def arguments_of(op: Operation, inputs: bool) -> Iterator[tuple[str, list[Tensor]]]:
    """An op's inputs or outputs, grouped under the names that its definition gives them."""
    tensors = list(op.inputs if inputs else op.outputs)
    for argument in op.op_def.input_arg if inputs else op.op_def.output_arg:
        count = op.get_attr(argument.number_attr) if argument.number_attr else 1
        count = len(op.get_attr(argument.type_list_attr)) if argument.type_list_attr else count
        yield argument.name, tensors[:count]
        del tensors[:count]


class Model:
    """Tensors are those of the flat graph, unless they are said to be the saved ones."""

    def __init__(self, folder: str, signature: str | None, records: Sequence[bytes]) -> None:
        serialized, name, tags = native.infer_model(folder, signature)
        config = message_class("Config").FromString(serialized)
        self.kind: str = config.kind
        self.graph = tf.Graph()
        self._session = new_session(self.graph)
        self._constants: dict[str, Any] = {}
        if Path(folder).name == "saved_model.pb":
            folder = str(Path(folder).parent)
        with self.graph.as_default():
            try:
                meta = tf.compat.v1.saved_model.load(self._session, tags, folder)
            except (tf.errors.OpError, ValueError) as error:
                raise MigrationError(f"TensorFlow cannot load it: {first_line(error)}") from None
            self._flatten(meta.graph_def, meta.signature_def[name])
        # Some graphs fill their tables only when they first run.
        with contextlib.suppress(tf.errors.OpError):
            self.run(self.saved_outputs, records[:1])
        self._trace(config)

    def _flatten(self, graph: Any, signature: Any) -> None:
        if len(signature.inputs) != 1:
            raise MigrationError(
                f"the signature has the inputs {sorted(signature.inputs)}, and predictions can be "
                "compared only for one that takes records alone; export such a signature"
            )
        for name, output in signature.outputs.items():
            if not output.name:
                raise MigrationError(f"the output {name!r} is sparse or ragged; make it dense")
        [given] = signature.inputs.values()
        self.records = self.graph.get_tensor_by_name(given.name)
        names = {name: signature.outputs[name].name for name in sorted(signature.outputs)}
        self.saved_outputs = {name: self.graph.get_tensor_by_name(t) for name, t in names.items()}
        flat = FlatGraph(graph, names.values(), {self.records.op.name: tf.string})
        # Both graphs use the same input, variables and tables.
        saved = {op.name: op for op in self.graph.get_operations()}
        shared = [n.name for n in flat.graph.node if not n.input and n.op != "Const"]
        input_map = {t.name: t for name in shared if name in saved for t in saved[name].outputs}
        wanted = [flat.resolve(tensor) for tensor in names.values()]
        outputs = tf.import_graph_def(flat.graph, input_map, wanted, name="flat")
        self.outputs: dict[str, Tensor] = dict(zip(names, outputs, strict=True))
        self.library = flat.graph.library
        self.operations = [op for op in self.graph.get_operations() if op.name not in saved]

    def _trace(self, config: Any) -> None:
        """Finds the parse op, and the sources of every tensor."""
        self._sources: dict[str, frozenset[Source]] = {self.records.name: frozenset([RECORDS])}
        #: For each tensor of the parse op, its source and part.
        self.parsed: dict[str, tuple[Source, str]] = {}
        for op in self.operations:  # They are in order of their dependencies.
            sources = frozenset[Source]().union(*map(self.sources_of, op.inputs))
            self._sources |= {tensor.name: sources for tensor in op.outputs}
            if op.type in _BATCH_PARSE_OPS and sources == {RECORDS} and not self.parsed:
                self._read_parse_op(op, config)
        if not self.parsed or self.records.shape.rank not in (1, None):
            raise MigrationError(
                "the signature does not parse a batch of records for its outputs; export one that "
                "gives a vector of records to tf.io.parse_example or tf.io.parse_sequence_example"
            )

    def _read_parse_op(self, op: Operation, config: Any) -> None:
        inputs = dict(arguments_of(op, inputs=True))
        sources = {
            (section, spec.name): Source(section, spec.name, spec)
            for section in ("features", "feature_lists")
            for spec in getattr(config, section)
        }
        for name, tensors in arguments_of(op, inputs=False):
            group, prefix, part = _OUTPUT.findall(name)[0]
            section = "feature_lists" if prefix == "feature_list_" else "features"
            keys = [key for t in inputs[f"{group}_keys"] for key in self.constant(t).flat]
            for key, tensor in zip(keys, tensors, strict=True):
                source = sources[section, key.decode()]
                source.tensors[_PARTS.get(part, part)] = tensor
                self.parsed[tensor.name] = source, _PARTS.get(part, part)
                self._sources[tensor.name] = frozenset([source])

    def sources_of(self, tensor: Tensor) -> frozenset[Source]:
        """What it is computed from. A tensor with no sources is a constant."""
        return self._sources.get(tensor.name, frozenset())

    def constant(self, tensor: Tensor) -> np.ndarray[Any, Any]:
        """The value of a tensor that has no sources."""
        if tensor.name not in self._constants:
            is_literal = tensor.op.type == "Const"
            value = tf.make_ndarray(tensor.op.get_attr("value")) if is_literal else self.run(tensor)
            self._constants[tensor.name] = np.asarray(value, tensor.dtype.as_numpy_dtype)
        value_now: np.ndarray[Any, Any] = self._constants[tensor.name]
        return value_now

    def variable(self, handle: Tensor, dtype: Any) -> np.ndarray[Any, Any]:
        with self.graph.as_default():
            return self.constant(tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype))

    def table(self, lookup: Operation) -> dict[Any, Any]:
        """The whole of the table that an op looks keys up in."""
        export = tf.raw_ops.LookupTableExportV2
        if lookup.type == "LookupTableFind":
            export = tf.raw_ops.LookupTableExport
        with self.graph.as_default():
            keys, values = export(
                table_handle=lookup.inputs[0],
                Tkeys=lookup.inputs[1].dtype,
                Tvalues=lookup.outputs[0].dtype,
            )
        keys, values = self.run([keys, values])
        if keys.ndim != 1 or values.ndim != 1:
            raise self.refusal(lookup, "its table is not of single values; use a StaticHashTable")
        return dict(zip(keys.tolist(), values.tolist(), strict=True))

    def run(self, fetches: Any, records: Sequence[bytes] | None = None, feed: Any = None) -> Any:
        if records is not None:
            feed = {self.records: np.array(records, object)}
        return self._session.run(fetches, feed)

    def refusal(self, op: Operation, advice: str) -> MigrationError:
        """The error for an op that cannot be carried over."""
        sources = frozenset[Source]().union(*map(self.sources_of, op.inputs))
        return MigrationError(f"{describe_sources(sources)}: the op {op.type}: {advice}")


def describe_sources(sources: frozenset[Source]) -> str:
    keys = sorted(repr(source.key) for source in sources - {RECORDS})
    if not keys:
        return RECORDS.key
    listed = ", ".join(keys[:5]) + (f" and {len(keys) - 5} more" if len(keys) > 5 else "")
    return f"feature {listed}" if len(keys) == 1 else f"features {listed}"


def first_line(error: BaseException) -> str:
    lines = str(getattr(error, "message", error)).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__

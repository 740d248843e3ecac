"""Writes the config, its vocabularies and the ONNX model."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import tensorflow as tf
import tf2onnx

import exparse
from exparse.migrate import MigrationError
from exparse.migrate.cut import Rest
from exparse.migrate.features import NO_STEP, Cross, Read
from exparse.migrate.model import Model, first_line, new_session

CONFIG_FILE, MODEL_FILE = "config.json", "model.onnx"
_OPSET = 18
# ONNX has these ops as they are. tf2onnx would compare integers as floats, and would select by
# multiplying each branch by 0 or 1, which lets the other's NaN through.
_TWINS = {"SelectV2": "Where", "Greater": "Greater", "Less": "Less"}
_INDEX_TYPES = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)
# A text file cannot hold such a word, or would be taken for another format by it. The reader is
# core/config/vocabulary_file.cc.
_UNSAFE_WORD = re.compile(rb"^$|[\r\n\0]|^(\xef\xbb\xbf|\xff\xfe|\xfe\xff|\x1f\x8b)")
_COUNT_FIRST = re.compile(rb"\s*([-+.\d]|inf|nan)\S* ", re.IGNORECASE)


def parse(config: exparse.Config, records: list[bytes]) -> dict[str, Any]:
    """The tensors that the ONNX model is fed."""
    is_example = config.message.kind == "example"
    method = exparse.parse_example if is_example else exparse.parse_sequence_example
    tensors: dict[str, Any] = exparse.to_numpy(method(records, config))
    return tensors


def write_config(rest: Rest, kind: str, folder: Path) -> exparse.Config:
    """Returns the config as it is read back from its files."""
    config = exparse.Config(kind=kind)
    files: dict[tuple[bytes, ...], str] = {}
    for feature, name in sorted(rest.names.items(), key=lambda item: item[1]):
        spec = feature.spec()
        spec.name = name
        if spec.key == name:
            spec.ClearField("key")
        for reader in spec.cross.inputs or [spec]:
            _move_words(reader, files, folder)
        getattr(config.message, feature.reads[0].source.section).append(spec)
    config.save(folder / CONFIG_FILE)
    try:
        return exparse.Config.load(folder / CONFIG_FILE)
    except exparse.InvalidSpecError as error:
        cause = str(error).split(": ", 1)[-1]
        raise MigrationError(f"a config cannot do what the graph does: {cause}") from None


def _move_words(spec: Any, files: dict[tuple[bytes, ...], str], folder: Path) -> None:
    """Puts a spec's words in a file, if one can hold them. Equal lists share a file."""
    words = tuple(spec.binary_vocabulary)
    if not words or any(map(_UNSAFE_WORD.search, words)) or all(map(_COUNT_FIRST.match, words)):
        return
    if words not in files:
        stem = re.sub(r"[^a-z0-9]+", "_", (spec.key or spec.name).lower())[:60]
        taken = f"{stem}.txt" in files.values()
        files[words] = f"{stem}.{len(files)}.txt" if taken else f"{stem}.txt"
        (folder / files[words]).write_bytes(b"".join(word + b"\n" for word in words))
    spec.ClearField("binary_vocabulary")
    spec.vocabulary_file = files[words]


def write_onnx(model: Model, rest: Rest, config: exparse.Config, path: Path) -> None:
    inputs = rest.input_names()
    # An ONNX model has one set of names for its inputs and outputs.
    for name in sorted(inputs.keys() & rest.outputs.keys()):
        raise MigrationError(f"the output {name!r} has a feature's name; rename the output")
    renames = {tensor.name: name for name, tensor in (inputs | rest.outputs).items()}
    try:
        converted, _ = tf2onnx.convert.from_graph_def(
            _frozen(rest),
            input_names=[tensor.name for tensor in inputs.values()],
            output_names=[tensor.name for tensor in rest.outputs.values()],
            opset=_OPSET,
            tensors_to_rename=renames,
            custom_op_handlers={"AsString": (_as_string, [])} | dict.fromkeys(_TWINS, (_twin, [])),
        )
    except Exception as error:  # It raises all kinds.
        raise MigrationError(f"tf2onnx cannot convert the rest: {first_line(error)}") from error
    _refuse_unknown_ops(converted.graph, model, rest)
    _declare_inputs(converted.graph, parse(config, []))
    onnx.save(converted, path)


def _frozen(rest: Rest) -> Any:
    graph = rest.graph.as_graph_def(add_shapes=True)
    with rest.graph.as_default():
        if not (variables := tf.compat.v1.global_variables()):
            return graph
        with new_session(rest.graph) as session:
            session.run([variable.initializer for variable in variables])
            kept = [tensor.op.name for tensor in [*rest.outputs.values(), *rest.inputs.values()]]
            graph = tf.compat.v1.graph_util.convert_variables_to_constants(session, graph, kept)
    for node in graph.node:  # A loop that took a variable now takes its value, of another shape.
        if any(attribute.HasField("func") for attribute in node.attr.values()):
            node.attr.pop("_output_shapes", None)
    return graph


def _as_string(context: Any, node: Any, _name: str, _arguments: Any) -> Any:
    """A classifier names its classes so. Other numbers than integers are written differently."""
    if context.get_dtype(node.input[0]) in _INDEX_TYPES:
        node.attr.clear()
        node.type, node.domain = "Cast", ""
        node.set_attr("to", onnx.TensorProto.STRING)
    return node


def _twin(context: Any, node: Any, _name: str, _arguments: Any) -> Any:
    node.attr.clear()
    if node.type != "SelectV2" and context.get_dtype(node.input[0]) in _INDEX_TYPES:
        # tf2onnx widens a loop's counter, and leaves the limit that it is compared with as it is.
        for index, name in enumerate(node.input):
            wide = context.make_node("Cast", [name], {"to": onnx.TensorProto.INT64})
            context.replace_input(node, name, wide.output[0], index)
    node.type = _TWINS[node.type]
    return node


def _refuse_unknown_ops(graph: Any, model: Model, rest: Rest, outer: Any = None) -> None:
    """tf2onnx passes on what it cannot convert, and ONNX Runtime would fail only on loading it."""
    for node in graph.node:
        origin = rest.origins.get(node.name.split("/")[0], outer)
        if not onnx.defs.has(node.op_type, node.domain):
            advice = "tf2onnx cannot convert it; export the model with other ops in its place"
            if origin is None:
                raise MigrationError(f"the op {node.op_type}: {advice}")
            inside = "" if origin.type == node.op_type else f"it needs {node.op_type}, and "
            raise model.refusal(origin, inside + advice)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _refuse_unknown_ops(attribute.g, model, rest, origin)


def _declare_inputs(graph: Any, tensors: dict[str, Any]) -> None:
    """ONNX Runtime refuses an input that it does not know, so the model takes every tensor."""
    known = {declared.name for declared in graph.input}
    for name, tensor in tensors.items():
        if name not in known:
            dtype = onnx.helper.np_dtype_to_tensor_dtype(tensor.dtype)
            graph.input.append(
                onnx.helper.make_tensor_value_info(name, dtype, [None] * tensor.ndim)
            )


def describe(rest: Rest) -> Iterator[str]:
    """A line for each feature that the config does more to than parse."""
    for feature, name in sorted(rest.names.items(), key=lambda item: item[1]):
        if isinstance(feature, Cross):
            keys = ", ".join(repr(read.source.key) for read in feature.reads)
            yield f"{name!r}: a cross of {keys} into {feature.buckets} buckets"
        elif options := ", ".join(_options(feature)):
            yield f"{name!r}: {options}"


def _options(read: Read) -> Iterator[str]:
    for option, value in vars(read.step).items():
        if option in ("vocabulary", "boundaries") and value:
            yield f"{len(value)} {'words' if option == 'vocabulary' else option}"
        elif value != getattr(NO_STEP, option) or type(value) is int:
            yield option if value is True else f"{option} {value!r}"
    if read.layout is not None and read.layout.length is not None:
        yield f"the {read.layout.keep or 'first'} {read.layout.length} values"

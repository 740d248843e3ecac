"""Flattens a graph, so that each tensor's origin is one step away.

Grappler will not do: it leaves some functions whole, such as TF Transform's.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.function_def_to_graph import function_def_to_graph_def

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_IDENTITIES = ("Identity", "IdentityN", "StopGradient", "Snapshot")


def _tensor_name(name: str) -> str:
    return name if ":" in name else f"{name}:0"


def _needed(graph: Any, tensors: Iterable[str], leaves: Collection[str]) -> list[Any]:
    """The nodes that running `tensors` runs, short of `leaves`."""
    by_name = {node.name: node for node in graph.node}
    found: dict[str, Any] = {}
    pending = list(tensors)
    while pending:
        name = pending.pop().lstrip("^").split(":")[0]
        if name not in found:
            found[name] = by_name[name]
            pending += () if name in leaves else by_name[name].input
    return list(found.values())


class FlatGraph:
    """The part of a graph that makes some tensors, with no calls, identities or control edges.

    Loops and conditions keep their functions. The default graph must have all the functions. The
    nodes named in `leaves` become placeholders.
    """

    def __init__(self, graph: Any, tensors: Iterable[str], leaves: Mapping[str, Any]) -> None:
        self.graph = tf.compat.v1.GraphDef(versions=graph.versions)
        self._functions = {function.signature.name: function for function in graph.library.function}
        self._aliases: dict[str, str] = {}
        for node in _needed(graph, tensors, leaves):
            if node.name in leaves:
                leaf = self.graph.node.add(name=node.name, op="Placeholder")
                leaf.attr["dtype"].type = leaves[node.name].as_datatype_enum
            else:
                self._add(node, "")
        for node in self.graph.node:
            node.input[:] = map(self.resolve, list(node.input))
        self.graph.library.function.extend(self._used_functions(self.graph.node))

    def resolve(self, tensor: str) -> str:
        """The flat graph's name for a tensor."""
        tensor = _tensor_name(tensor)
        while tensor in self._aliases:
            tensor = self._aliases[tensor]
        return tensor

    def _used_functions(self, nodes: Iterable[Any]) -> list[Any]:
        used: dict[str, Any] = {}
        pending = list(nodes)
        for node in pending:
            named = [f for value in node.attr.values() for f in (value.func, *value.list.func)]
            for name in [node.op, *(function.name for function in named)]:
                if name in self._functions and name not in used:
                    used[name] = self._functions[name]
                    pending += used[name].node_def
        return list(used.values())

    def _add(self, node: Any, scope: str) -> None:
        name = scope + node.name
        inputs = [scope + _tensor_name(each) for each in node.input if not each.startswith("^")]
        called = self._functions.get(node.attr["f"].func.name if node.op in _CALLS else node.op)
        if called is not None or node.op in _IDENTITIES:
            outputs = inputs if called is None else self._call(called, inputs, f"{name}/inlined/")
            self._aliases |= {f"{name}:{i}": output for i, output in enumerate(outputs)}
            return
        copy = self.graph.node.add(name=name, op=node.op, input=inputs)
        for key, value in node.attr.items():
            if not key.startswith("_") or key == "_output_shapes":
                copy.attr[key].CopyFrom(value)
        # A table that is shared by its node's name must not lose that name.
        if "use_node_name_sharing" in node.attr and node.attr["use_node_name_sharing"].b:
            copy.attr["shared_name"].s = copy.attr["shared_name"].s or node.name.encode()

    def _call(self, function: Any, inputs: list[str], scope: str) -> list[str]:
        body, flat_names = function_def_to_graph_def(function)
        arguments = [argument.name for argument in function.signature.input_arg]
        self._aliases |= {f"{scope}{a}:0": i for a, i in zip(arguments, inputs, strict=True)}
        for node in body.node:
            if node.name not in arguments:
                self._add(node, scope)
        returned = (function.ret[output.name] for output in function.signature.output_arg)
        return [scope + _tensor_name(flat_names[name]) for name in returned]

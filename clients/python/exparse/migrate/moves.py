"""Ops that only move values: they select, repeat or pad them, and never look at them.

A step that maps each value by itself gives the same result before such an op as after it. That is
what lets a step that comes late in the graph be done in the parse.
"""

from __future__ import annotations

from exparse.migrate.model import Operation, Tensor, arguments_of

#: These keep the values and their order.
RESHAPES = frozenset(["Reshape", "ExpandDims", "Squeeze", "EnsureShape"])
#: These read nothing of their input but its shape.
SHAPES = frozenset(["Shape", "ShapeN", "Size", "Rank"])

# The inputs that hold the values.
_VALUES = {
    "BroadcastTo": ["input"],
    "ConcatV2": ["values"],
    "EnsureShape": ["input"],
    "ExpandDims": ["input"],
    "Fill": ["value"],
    "Gather": ["params"],
    "GatherNd": ["params"],
    "GatherV2": ["params"],
    "Pack": ["values"],
    "PadV2": ["input", "constant_values"],
    "RaggedGather": ["params_dense_values"],
    "RaggedTensorToSparse": ["rt_dense_values"],
    "RaggedTensorToTensor": ["values", "default_value"],
    "Reshape": ["tensor"],
    "ReverseV2": ["tensor"],
    "Select": ["t", "e"],
    "SelectV2": ["t", "e"],
    "Slice": ["input"],
    "SparseConcat": ["values"],
    "SparseFillEmptyRows": ["values", "default_value"],
    "SparseReorder": ["input_values"],
    "SparseSlice": ["values"],
    "SparseToDense": ["sparse_values", "default_value"],
    "Split": ["value"],
    "SplitV": ["value"],
    "Squeeze": ["input"],
    "StridedSlice": ["input"],
    "Tile": ["input"],
    "Transpose": ["x"],
    "Unpack": ["value"],
}


def type_attribute(op: Operation) -> str | None:
    """The attribute that has the dtype of the values that the op moves, if it is such an op."""
    names = _VALUES.get(op.type, ())
    return next((arg.type_attr for arg in op.op_def.input_arg if arg.name in names), None)


def moved_inputs(op: Operation) -> list[bool]:
    """For each input, whether the op moves its values."""
    names = _VALUES.get(op.type, ())
    return [name in names for name, tensors in arguments_of(op, inputs=True) for _ in tensors]


def is_moved(tensor: Tensor) -> bool:
    """True if it holds values that its op has moved, and not the indices beside them."""
    attribute = type_attribute(tensor.op)
    definitions = {arg.name: arg for arg in tensor.op.op_def.output_arg}
    return attribute is not None and any(
        definitions[name].type_attr == attribute and any(t is tensor for t in tensors)
        for name, tensors in arguments_of(tensor.op, inputs=False)
    )

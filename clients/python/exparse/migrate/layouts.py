"""Finds the dense layout that stands for the ops which cut and pad a list.

Slicing a ragged tensor alone takes dozens of ops, which differ between releases. So the ops are
run, and not read. That is sound because they are first shown never to look at the values, and are
then run on lists whose lengths lie around every number that they hold.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from exparse.migrate import moves
from exparse.migrate.features import Dense
from exparse.migrate.model import Model, Source, Tensor

_DEFAULT_INPUT = {"SparseToDense": 3, "RaggedTensorToTensor": 2}
_LONGEST_PROBE = 100_000
_NO_BOUND = 2**31 - 1  # A slice has this or more where it has no end.


def dense_layout(model: Model, tensor: Tensor) -> tuple[Source, Dense] | None:
    """The feature and the layout that give just this tensor, if any do."""
    op = tensor.op
    if op.type not in _DEFAULT_INPUT or len(model.sources_of(tensor)) != 1:
        return None
    [source], default = model.sources_of(tensor), op.inputs[_DEFAULT_INPUT[op.type]]
    if source.section != "features" or len(source.tensors) == 1 or model.sources_of(default):
        return None
    walk = _Walk(model, source.tensors["values"])
    if model.constant(default).size != 1 or not walk.only_moves(tensor):
        return None
    if any(_LONGEST_PROBE < number < _NO_BOUND for number in walk.numbers):
        return None
    near = {n + step for n in walk.numbers if n < _NO_BOUND for step in (-1, 0, 1, 2)}
    lengths = sorted({0, 1, 2, 3, 7} | near - {-1})
    layout = _Prober(model, source, tensor, model.constant(default).item()).find(lengths)
    return None if layout is None else (source, layout)


class _Walk:
    """Goes back from a tensor to the parse, and gathers the sizes of the integers on the way."""

    def __init__(self, model: Model, values: Tensor) -> None:
        self._model, self._values = model, values
        self._verdicts: dict[tuple[str, bool], bool] = {}
        self.numbers: set[int] = set()

    def only_moves(self, tensor: Tensor) -> bool:
        """True if it holds the feature's values or constants, in places that no value decides."""
        return self._check(tensor, holds_values=True)

    def _check(self, tensor: Tensor, holds_values: bool) -> bool:
        key = tensor.name, holds_values
        if key not in self._verdicts:
            self._verdicts[key] = self._judge(tensor, holds_values)
        return self._verdicts[key]

    def _judge(self, tensor: Tensor, holds_values: bool) -> bool:
        op = tensor.op
        if not self._model.sources_of(tensor):
            if tensor.dtype.is_integer and not holds_values:
                self.numbers.update(map(abs, self._model.constant(tensor).ravel().tolist()))
            return True
        if tensor.name in self._model.parsed:
            return holds_values == (tensor is self._values)
        if holds_values:
            moved = zip(op.inputs, moves.moved_inputs(op), strict=True)
            return moves.is_moved(tensor) and all(self._check(*each) for each in moved)
        # Shapes, and the indices that an op gives beside values, tell nothing of those values.
        may_hold = moves.moved_inputs(op)
        if op.type in moves.SHAPES or moves.is_moved(tensor):
            may_hold = [op.type in moves.SHAPES] * len(op.inputs)
        return all(
            self._check(each, False) or (holds and self._check(each, True))
            for each, holds in zip(op.inputs, may_hold, strict=True)
        )


class _Prober:
    def __init__(self, model: Model, source: Source, tensor: Tensor, fill: Any) -> None:
        self._model, self._source, self._tensor, self._fill = model, source, tensor, fill

    def find(self, lengths: list[int]) -> Dense | None:
        batches = [[0], [1, 0], [0, 1, 1], lengths, lengths[::-1], *([n] for n in lengths)]
        results = [self._run(batch) for batch in batches]
        candidates = [Dense(self._fill), Dense(self._fill, padded=True)]
        if results[1] and (width := len(results[1][0]) if type(results[1][0]) is list else 0):
            candidates += [Dense(self._fill, True, width, keep) for keep in ("", "last")]
        return next(
            (c for c in candidates if results == [self._expect(c, batch) for batch in batches]),
            None,
        )

    def _rows(self, lengths: list[int]) -> list[list[Any]]:
        """Lists of values that are all different."""
        is_text = self._tensor.dtype == tf.string
        numbers = iter(range(1001, 1001 + sum(lengths)))
        return [
            [b"%d" % next(numbers) if is_text else next(numbers) for _ in range(length)]
            for length in lengths
        ]

    def _run(self, lengths: list[int]) -> list[Any] | None:
        """What the graph makes of such lists, or None if it refuses them."""
        pairs = [(row, at) for row, length in enumerate(lengths) for at in range(length)]
        parts = {
            "values": [value for row in self._rows(lengths) for value in row],
            "indices": np.array(pairs, np.int64).reshape(-1, 2),
            "dense_shape": [len(lengths), max(lengths)],
            "row_splits_0": np.cumsum([0, *lengths]),
        }
        feed = {tensor: parts[part] for part, tensor in self._source.tensors.items()}
        try:
            rows: list[Any] = self._model.run(self._tensor, feed=feed).tolist()
        except tf.errors.OpError:
            return None
        return rows

    def _expect(self, layout: Dense, lengths: list[int]) -> list[Any] | None:
        if not layout.padded and max(lengths) > 1:
            return None
        width = layout.length or (max(lengths) if layout.padded else 1)
        kept = (row[-width:] if layout.keep else row[:width] for row in self._rows(lengths))
        return [row + [layout.fill] * (width - len(row)) for row in kept]

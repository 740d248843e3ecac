"""Compares the written config and ONNX model with TensorFlow: at the cut, then the predictions."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tensorflow as tf

import exparse
from exparse.migrate import MigrationError, export, made_up
from exparse.migrate.cut import Rest
from exparse.migrate.made_up import Batch
from exparse.migrate.model import Model, describe_sources, first_line, new_session

#: How far a prediction may be off. For an output with values over 1 it is a share of the greatest.
TOLERANCE = 1e-5
_ROUGH_TOLERANCE = 1e-2
_BATCH_SIZE = 256
_TEMPLATES = 50


class Proof:
    def __init__(self, model: Model, rest: Rest, config: exparse.Config, onnx_file: Path) -> None:
        self._model, self._rest, self._config = model, rest, config
        self._session, self._inputs = new_session(rest.graph), rest.input_names()
        onnxruntime.set_default_logger_severity(4)
        try:
            self._runtime = onnxruntime.InferenceSession(
                str(onnx_file), providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # Its errors have no common base.
            raise MigrationError(f"ONNX Runtime cannot load it: {first_line(error)}") from None
        self._refusal = ""

    def run(self, records: Sequence[bytes]) -> str:
        """Returns a summary, or raises MigrationError for the first difference."""
        given: list[bytes] = []
        for start in range(0, len(records), _BATCH_SIZE):
            batch = Batch("the given records", list(records[start : start + _BATCH_SIZE]))
            given += self._compare(batch)
            if not given:
                raise MigrationError(
                    f"TensorFlow refuses each of the first {len(batch.records)} records, so they "
                    f"cannot be compared: {self._refusal}"
                )
        reads = [read for feature in self._rest.names for read in feature.reads]
        templates = given[:: max(1, len(given) // _TEMPLATES)]
        made = sum(len(self._compare(batch)) for batch in made_up.batches(reads, templates))
        left_out = f" TensorFlow refuses {len(records) - len(given)} more of the given ones."
        return (
            f"On {len(given)} given records and {made} made-up ones, the IDs are TensorFlow's, and "
            f"the predictions are within {TOLERANCE:g}." + left_out * (len(given) < len(records))
        )

    def _compare(self, batch: Batch) -> list[bytes]:
        """Returns the records that TensorFlow takes. It leaves out the others by halving."""
        model, records = self._model, batch.records
        try:
            wanted = [model.saved_outputs, [theirs for theirs, _ in self._rest.cuts]]
            predictions, at_cut = model.run(wanted, records)
        except (tf.errors.OpError, UnicodeDecodeError) as error:  # Its message may quote bytes.
            self._refusal = _cause(error)
            halves = records[: len(records) // 2], records[len(records) // 2 :]
            parts = (batch._replace(records=half) for half in halves if len(records) > 1)
            return [record for part in parts for record in self._compare(part)]
        try:
            tensors = export.parse(self._config, records)
        except exparse.Error as error:
            raise _differs(batch, f"exparse refuses what TensorFlow takes: {error}") from None
        self._compare_cut(batch, tensors, at_cut)
        if not batch.has_extremes:
            self._compare_predictions(batch, tensors, predictions)
        return records

    def _compare_cut(self, batch: Batch, tensors: dict[str, Any], expected: list[Any]) -> None:
        feed = {placeholder: tensors[name] for name, placeholder in self._inputs.items()}
        try:
            found = self._session.run([ours for _, ours in self._rest.cuts], feed)
        except (tf.errors.OpError, ValueError) as error:
            raise _differs(batch, f"the config's tensors do not fit: {_cause(error)}") from None
        for (tensor, _), ours, theirs in zip(self._rest.cuts, found, expected, strict=True):
            if not _are_equal(np.asarray(ours), np.asarray(theirs)):
                features = describe_sources(self._model.sources_of(tensor))
                raise _differs(batch, f"{features}: exparse differs from the op {tensor.op.type}")

    def _compare_predictions(
        self, batch: Batch, tensors: dict[str, Any], expected: dict[str, Any]
    ) -> None:
        try:
            found = self._runtime.run(list(expected), tensors)
        except Exception as error:
            raise _differs(batch, f"ONNX Runtime fails: {first_line(error)}") from None
        for (name, theirs), ours in zip(expected.items(), found, strict=True):
            if difference := _difference(
                np.asarray(ours), np.asarray(theirs), batch.has_odd_numbers
            ):
                raise _differs(batch, f"the output {name!r} {difference}")


def _differs(batch: Batch, how: str) -> MigrationError:
    return MigrationError(f"on {batch.about}, {how}")


def _cause(error: BaseException) -> str:
    """TensorFlow puts a traceback before the cause."""
    lines = [line.strip() for line in str(getattr(error, "message", error)).splitlines()]
    causes = [line for line in lines if line and not line.startswith(("[[", "File ", "Node:"))]
    return causes[-1][:300] if causes else first_line(error)


def _are_equal(ours: Any, theirs: Any) -> bool:
    if ours.shape != theirs.shape:
        return False
    if ours.dtype.kind in "OSU":
        as_bytes = [value.encode() if isinstance(value, str) else value for value in ours.flat]
        return as_bytes == list(theirs.flat)
    return bool(np.array_equal(ours, theirs, equal_nan=ours.dtype.kind == "f"))


def _difference(ours: Any, theirs: Any, is_rough: bool) -> str | None:
    if ours.shape != theirs.shape:
        return f"has the shape {list(ours.shape)}, and TensorFlow's {list(theirs.shape)}"
    if theirs.dtype.kind != "f":
        return None if _are_equal(ours, theirs) else "differs from TensorFlow's"
    scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
    tolerance = _ROUGH_TOLERANCE if is_rough else TOLERANCE
    close = np.isclose(ours, theirs, rtol=0, atol=tolerance * scale, equal_nan=True)
    close |= is_rough & ~np.isfinite(theirs)
    if close.all():
        return None
    return f"is {ours[~close].flat[0]:.7g} where TensorFlow's is {theirs[~close].flat[0]:.7g}"

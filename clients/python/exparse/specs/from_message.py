"""Turns a config's feature back into a spec, which serializes to the same feature."""

from __future__ import annotations

from typing import Any

import numpy as np
from google.protobuf import json_format

from exparse.specs import features

_PARTITIONS = {
    field: getattr(features.RaggedFeature, name)
    for name, field in features.PARTITION_FIELDS.items()
}


def _text_if_possible(word: bytes) -> str | bytes:
    try:
        return word.decode()
    except UnicodeDecodeError:
        return word


def _word(word: str | bytes, dtype: str) -> str | bytes | int:
    word = _text_if_possible(word) if isinstance(word, bytes) else word
    return word if dtype.lower() == "string" else int(word)


def _values(layout: Any, field: str) -> Any:
    """A default or a pad value: one value by itself, or several in a list."""
    if not layout.HasField(field):
        return None
    given = getattr(layout, field)
    values = [*given.ints, *given.floats, *given.strings, *map(_text_if_possible, given.bytes)]
    return values[0] if len(values) == 1 and not (field == "default" and layout.shape) else values


def _optional(message: Any, field: str) -> Any:
    return getattr(message, field) if message.HasField(field) else None


def _names(layout: Any) -> tuple[str, str, str] | None:
    names = layout.names.indices, layout.names.values, layout.names.dense_shape
    return names if any(names) else None


def _keywords(message: Any, extra_fields: list[str]) -> dict[str, Any]:
    """The arguments that every spec takes."""
    words = [
        _word(word, message.dtype) for word in (*message.vocabulary, *message.binary_vocabulary)
    ]
    rest = type(message)(
        **{f.name: value for f, value in message.ListFields() if f.name in extra_fields}
    )
    bounds = _optional(message.range, "min"), _optional(message.range, "max")
    return {
        "decode": message.decode or None,
        "fixed_length": _optional(message, "fixed_length"),
        "hash_buckets": _optional(message, "hash_buckets"),
        "vocabulary": words or None,
        "oov_buckets": _optional(message, "oov_buckets"),
        "oov_first": message.oov_first,
        "mask": _word(message.mask, message.dtype) if message.HasField("mask") else None,
        "salt": list(message.salt) or None,
        "boundaries": list(message.boundaries) or None,
        "empty_as_missing": message.empty_as_missing,
        "value_range": bounds if message.HasField("range") else None,
        "extra": json_format.MessageToDict(rest, preserving_proto_field_name=True) or None,
    }


def spec_of(message: Any, is_feature_list: bool, usual_name: str | None = None) -> features.Spec:
    """`usual_name` is given for an input of a cross, and is its name unless it has another."""
    extra_fields = ["drift", "vocabulary_file"]
    if usual_name is not None and message.name != usual_name:
        extra_fields.append("name")
    layout = message.WhichOneof("layout") or ("padded" if is_feature_list else "fixed")
    cut = {"length": _optional(message, "length"), "keep": message.keep or "first"}
    if message.HasField("cross"):
        inputs = [
            spec_of(one, is_feature_list, f"{message.name}/input_{position}")
            for position, one in enumerate(message.cross.inputs)
        ]
        return features.CrossFeature(inputs, **cut, **_keywords(message, [*extra_fields, layout]))
    keywords, key = _keywords(message, extra_fields), _optional(message, "key")
    dtype = (
        np.dtype(message.dtype.lower()).newbyteorder(">").str
        if message.big_endian
        else message.dtype
    )
    if layout == "sparse":
        sparse = message.sparse
        return features.SparseFeature(
            list(sparse.index_keys),
            message.name if key is None else key,
            dtype,
            list(sparse.size),
            sparse.already_sorted,
            names=_names(sparse),
            **keywords,
        )
    if layout == "ragged":
        partitions = [
            _PARTITIONS[field.name](value)
            for partition in message.ragged.partitions
            for field, value in partition.ListFields()
        ]
        ragged = message.ragged
        return features.RaggedFeature(
            dtype,
            key,
            tuple(partitions),
            ragged.row_splits_dtype or "int32",
            tensor_shape=list(ragged.tensor_shape) or None,
            shape_key=ragged.shape_key or None,
            tensor_list=ragged.tensor_list,
            **keywords,
        )
    if layout == "var_len":
        return features.VarLenFeature(dtype, names=_names(message.var_len), key=key, **keywords)
    if layout == "fixed":
        default = _values(message.fixed, "default")
        return features.FixedLenFeature(
            list(message.fixed.shape), dtype, default, key=key, **cut, **keywords
        )
    padded = message.padded
    return features.FixedLenSequenceFeature(
        list(padded.shape),
        dtype,
        padded.allow_missing,
        _values(padded, "pad"),
        pad_steps=padded.pad_steps,
        key=key,
        **cut,
        **keywords,
    )

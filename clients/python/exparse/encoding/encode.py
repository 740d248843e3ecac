"""Encodes features as serialized records, which is the reverse of a parse."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from exparse.encoding.columns import gather
from exparse.encoding.records import EncodedRecords
from exparse.extension import native
from exparse.results.features import Features


def encode_examples(data: Any) -> EncodedRecords:
    """One serialized ``tf.Example`` for each row of `data`.

    `data` is a dict of columns, an Arrow table, a pandas or Polars frame, a list of dicts, or the
    result of a parse. Integers and booleans become int64, floats are rounded to float32, and text
    and bytes become bytes. A null leaves the key out. A value that a record cannot hold raises
    `ConversionError`, which names its column and row.

    >>> records = encode_examples({"age": np.array([31, 58]), "tags": [["news"], []]})
    """
    return EncodedRecords(*native.encode_records(gather(data), None))


def encode_sequence_examples(context: Any, feature_lists: Any) -> EncodedRecords:
    """One serialized ``tf.SequenceExample`` for each row.

    Each argument is anything that `encode_examples` takes, or None. A row of a feature list is a
    list of steps, and a step is a value or a list of values.

    >>> records = encode_sequence_examples({"user": [7]}, {"clicks": [[[1, 2], [3]]]})
    """
    outer = gather({} if context is None else context)
    inner = gather({} if feature_lists is None else feature_lists, are_feature_lists=True)
    return EncodedRecords(*native.encode_records(outer, inner))


def encode_example_list(context: Any, items: Any) -> bytes:
    """One serialized ranking list (``ExampleListWithContext``), with each row as an item.

    `context` is one dict of values, anything else of one row that `encode_examples` takes, a
    serialized Example, or None.

    >>> record = encode_example_list({"query": "boots"}, {"price": np.array([59.0, 120.0])})
    """
    if isinstance(items, Features) and items.are_items:
        raise TypeError(
            "a parse gives a row of items for each list, and this takes a row for each item; "
            "pass to_list(items) of one list, as a dict of columns"
        )
    if not isinstance(context, bytes | None):
        is_row = isinstance(context, Mapping) and not isinstance(context, Features)
        records = context
        if not isinstance(context, EncodedRecords):
            records = encode_examples([context] if is_row else context)
        if len(records) != 1:
            raise ValueError(f"a ranking list has one context, and this has {len(records)} rows")
        context = records[0]
    return native.encode_example_list(context or b"", gather(items))

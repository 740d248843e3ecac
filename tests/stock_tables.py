"""Compares a table with what stock protobuf reads from the same records."""

import io
import struct

import pyarrow as pa
import pyarrow.parquet as pq

import exparse
from exparse.protos.messages import message_class


def _values(feature):
    kind = feature.WhichOneof("kind")
    return kind and list(getattr(feature, kind).value)


def stock_row(record, kind="sequence_example"):
    """Each key that is present, as a list of values, or as a list of those for steps and items."""
    if kind == "example_list":
        message = message_class("ExampleListWithContext").FromString(record)
        outer = message.context.features.feature
        items = [{k: _values(v) for k, v in i.features.feature.items()} for i in message.examples]
        keys = {key for item in items for key in item if item[key] is not None}
        inner = {key: [item.get(key) for item in items] for key in keys}
    else:
        message = message_class("SequenceExample").FromString(record)
        outer = message.context.feature
        lists = message.feature_lists.feature_list
        inner = {key: list(map(_values, steps.feature)) for key, steps in lists.items()}
    return {key: _values(f) for key, f in outer.items() if _values(f) is not None} | inner


def _bits(value):
    """NaN then equals itself, and -0.0 differs from 0.0."""
    if isinstance(value, dict):
        return {key: _bits(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_bits, value))
    return struct.pack("f", value).hex() if isinstance(value, float) else value


def _rows(table, kind):
    def is_present(cell):
        no_item_has_it = (
            kind == "example_list"
            and isinstance(cell, list)
            and not any(part is not None for part in cell)
        )
        return cell is not None and not no_item_has_it

    nested = nested_columns(table)
    return [
        {
            name: cell if isinstance(cell, list) else [cell]
            for name, cell in row.items()
            if (is_present(cell) if name in nested else cell is not None)
        }
        for row in table.to_pylist()
    ]


def nested_columns(table):
    return [
        field.name
        for field in table.schema
        if pa.types.is_list(field.type) and pa.types.is_list(field.type.value_type)
    ]


def assert_shows(table, records, kind="sequence_example"):
    """The table equals the records, also after Parquet, and encodes to records that equal them."""
    expected = _bits([stock_row(record, kind) for record in records])
    table.validate(full=True)
    assert _bits(_rows(table, kind)) == expected
    pq.write_table(table, file := io.BytesIO())
    stored = pq.read_table(file)
    assert stored.schema.types == table.schema.types
    assert _bits(_rows(stored, kind)) == expected
    if kind == "example_list":
        return
    if lists := nested_columns(stored):
        again = exparse.encode_sequence_examples(stored.drop_columns(lists), stored.select(lists))
    else:
        again = exparse.encode_examples(stored)
    assert _bits(list(map(stock_row, again))) == expected

"""A schema must give the config that tfx-bsl's specs give."""

import pytest

import exparse
from harness import SHARED, run

pytestmark = pytest.mark.peers

INFERRED = """
feature { name: "dense" type: FLOAT presence { min_fraction: 1 }
          shape { dim { size: 2 } dim { size: 3 } } }
feature { name: "scalar" type: BYTES presence { min_fraction: 1 } shape {} lifecycle_stage: BETA }
feature { name: "one" type: INT value_count { min: 1 max: 1 } presence { min_fraction: 1 } }
feature { name: "old" type: INT deprecated: true }
feature { name: "alpha" type: INT lifecycle_stage: ALPHA }
feature { name: "i" type: INT int_domain { min: 0 max: 9 } }
feature { name: "j" type: INT }
feature { name: "v" type: FLOAT }
sparse_feature { name: "sp" index_feature { name: "i" } index_feature { name: "j" }
                 value_feature { name: "v" } is_sorted: true }
sparse_feature { name: "gone" lifecycle_stage: DEPRECATED }
"""
SEQUENCE = """
feature { name: "##SEQUENCE##" type: STRUCT struct_domain {
  feature { name: "s" type: BYTES } feature { name: "n" type: INT deprecated: true } } }
"""
GROUP = """
tensor_representation_group { key: "" value {
  tensor_representation { key: "a" value { dense_tensor {
    column_name: "dense" shape { dim { size: 6 } } default_value { float_value: 0.1 } } } }
  tensor_representation { key: "b" value { varlen_sparse_tensor { column_name: "one" } } }
  tensor_representation { key: "c" value { sparse_tensor {
    dense_shape { dim { size: 4 } } index_column_names: "i" value_column_name: "v" } } }
  tensor_representation { key: "d" value { ragged_tensor { feature_path { step: "old" }
    partition { row_length: "j" } partition { uniform_row_length: 2 }
    row_partition_dtype: INT32 } } }
  tensor_representation { key: "e" value { ragged_tensor {
    feature_path { step: "##SEQUENCE##" step: "s" } partition { row_length: "n" } } } } } }
"""
SCHEMAS = {
    "inferred": INFERRED,
    "ragged": INFERRED + "represent_variable_length_as_ragged: true",
    "sequence": INFERRED + SEQUENCE,
    "group": INFERRED + SEQUENCE + GROUP,
} | {path.parent.name: path.read_text() for path in SHARED.glob("real/*/schema.pbtxt")}


@pytest.mark.parametrize("name", SCHEMAS)
def test_schema_gives_tfx_bsls_specs(client, tmp_path, name):
    from google.protobuf import text_format
    from tensorflow_metadata.proto.v0 import schema_pb2
    from tfx_bsl.tfxio import tensor_representation_util as util

    schema = text_format.Parse(SCHEMAS[name], schema_pb2.Schema())
    tensors = util.GetTensorRepresentationsFromSchema(
        schema
    ) or util.InferTensorRepresentationsFromSchema(schema)
    util.SetTensorRepresentationsInSchema(
        schema,
        tensors := {k: type(v).FromString(v.SerializeToString()) for k, v in tensors.items()},
    )
    config = exparse.Config(*util.CreateTfSequenceExampleParserConfig(schema))
    for spec in config.message.features:  # A tf.io spec of these kinds cannot name its column.
        if spec.HasField("fixed") or spec.HasField("var_len"):
            spec.key = util.GetSourceValueColumnFromTensorRepresentation(
                tensors[spec.name]
            ).steps()[0]

    (tmp_path / "schema.pbtxt").write_text(SCHEMAS[name])
    assert run("check", tmp_path / "schema.pbtxt").stdout.split()[1] == client.register_config(
        config
    )

"""`exparse infer` on a TFX schema."""

import json

import pytest

from harness import run

SCHEMA = """
default_environment: "TRAINING" default_environment: "SERVING"
feature { name: "age" type: INT }
feature { name: "label" type: INT not_in_environment: "SERVING" }
feature { name: "debug" type: INT in_environment: "REPLAY" not_in_environment: "TRAINING" }
feature { name: "w" type: FLOAT not_in_environment: "SERVING" }
feature { name: "i" type: INT }
sparse_feature { name: "weights" index_feature { name: "i" } value_feature { name: "w" } }
tensor_representation_group { key: "" value { tensor_representation {
  key: "target" value { dense_tensor { column_name: "label" } } } } }
"""


def names(path, *flags):
    done = run("infer", path, *flags)
    assert done.returncode == 0, done.stderr
    return [feature["name"] for feature in json.loads(done.stdout)["features"]]


@pytest.fixture
def schema(tmp_path):
    (tmp_path / "schema.pbtxt").write_text(SCHEMA)
    return tmp_path / "schema.pbtxt"


def test_each_environment_has_its_features(schema):
    assert names(schema) == ["age", "debug", "target", "weights"]
    assert names(schema, "--environment", "TRAINING") == ["age", "target", "weights"]
    assert names(schema, "--environment", "SERVING") == ["age", "debug", "i"]
    assert names(schema, "--environment", "REPLAY") == ["debug"]


def test_schema_with_no_default_environments(schema):
    schema.write_text(SCHEMA.split("\n", 2)[2])
    assert names(schema, "--environment", "SERVING") == ["age", "i"]


def test_unknown_environment_is_refused(schema):
    done = run("infer", schema, "--environment", "serving")
    assert done.returncode == 1
    assert 'no environment "serving"; it has "REPLAY", "SERVING", "TRAINING"' in done.stderr
    schema.write_text('features { name: "a" dtype: "int64" }')
    assert "only a TFX schema has" in run("infer", schema, "--environment", "SERVING").stderr

"""`python -m exparse.migrate` on models that TensorFlow exports, against those models."""

import json
import sys

import numpy as np
import pytest

import exparse
import model_zoo
from exparse.migrate import MigrationError
from harness import SHARED, example, process, tfrecord
from model_zoo import CITIES, save, traffic

pytestmark = pytest.mark.tensorflow


@pytest.fixture
def migrate(tmp_path):
    from exparse.migrate.__main__ import migrate

    def run(records=None, model=tmp_path / "model", signature=None):
        migrate(str(model), signature, records or traffic(1), tmp_path / "out")
        features = json.loads((tmp_path / "out/config.json").read_text())["features"]
        return {feature["name"]: feature for feature in features}

    return run


def served(out, records):
    """As the manual serves it."""
    import onnxruntime

    config = exparse.Config.load(out / "config.json")
    session = onnxruntime.InferenceSession(out / "model.onnx")
    is_example = config.message.kind == "example"
    parse = exparse.parse_example if is_example else exparse.parse_sequence_example
    outputs = session.run(None, exparse.to_numpy(parse(records, config)))
    return dict(zip([output.name for output in session.get_outputs()], outputs, strict=True))


def by_function(tf, model, signature):
    loaded = tf.saved_model.load(str(model))
    return lambda batch: {
        name: output.numpy()
        for name, output in loaded.signatures[signature](tf.constant(batch)).items()
    }


def by_session(tf, model, signature):
    """As TensorFlow Serving runs it. tf.saved_model.load needs Keras 2 for a Keras 2 optimizer."""
    session = tf.compat.v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        found = tf.compat.v1.saved_model.load(session, ["serve"], str(model)).signature_def[
            signature
        ]
    [records] = found.inputs.values()
    outputs = {name: output.name for name, output in found.outputs.items()}
    return lambda batch: session.run(outputs, {records.name: batch})


def assert_same_predictions(tf, model, out, records, signature="serving_default", load=by_function):
    predict = load(tf, model, signature)
    for batch in [records, records[:1], records[1:3]]:
        theirs, ours = predict(batch), served(out, batch)
        assert ours.keys() == theirs.keys()
        for name, expected in theirs.items():
            if expected.dtype == object:
                assert ours[name].tolist() == np.vectorize(bytes.decode)(expected).tolist()
            else:
                np.testing.assert_allclose(ours[name], expected, rtol=0, atol=1e-5, strict=True)


def test_keras_recommender(tf, tmp_path, migrate):
    model_zoo.keras_recommender(tf, tmp_path / "model")
    features = migrate()
    assert_same_predictions(tf, tmp_path / "model", tmp_path / "out", [*traffic(2), b""], "serve")
    # The steps are in the config, and not spelt out in the model.
    assert features["history"].items() >= {"length": "5", "keep": "last", "mask": "0"}.items()
    assert features["user"]["salt"] == ["133", "137"]
    assert features["city"].items() >= {"oov_buckets": "3", "mask": "", "oov_first": True}.items()
    assert (
        tmp_path / "out" / features["city"]["vocabulary_file"]
    ).read_text().splitlines() == CITIES
    assert features["age"]["boundaries"] == [18, 25, 65]
    assert "fixed" in features["city_x_category"]


@pytest.mark.parametrize(
    "name", ["feature_columns", "feature_columns_of_dense_strings", "plain_ops", "integers"]
)
def test_models(tf, tmp_path, migrate, name):
    getattr(model_zoo, name)(tf, tmp_path / "model")
    migrate()
    assert_same_predictions(tf, tmp_path / "model", tmp_path / "out", [b"", *traffic(2)])


def test_recurrent_model_of_sequence_examples(tf, tmp_path, migrate):
    model_zoo.recurrent(tf, tmp_path / "model")
    migrate(model_zoo.routes(1))
    assert_same_predictions(tf, tmp_path / "model", tmp_path / "out", model_zoo.routes(2))


@pytest.mark.skipif(not SHARED.exists(), reason="needs ../shared")
@pytest.mark.parametrize(
    ("model", "data", "signature"),
    [
        ("taxi", "tfx-taxi", "serving_default"),
        ("taxi", "tfx-taxi", "predict"),
        ("penguins", "tfx-penguin", "serving_default"),
    ],
)
def test_public_models(tf, tmp_path, migrate, model, data, signature):
    records = list(exparse.read_tfrecord(next((SHARED / "real" / data).glob("*.gz"))))
    migrate(records[:100], SHARED / "models" / model, signature)
    assert_same_predictions(
        tf, SHARED / "models" / model, tmp_path / "out", records, signature, by_session
    )


def test_what_fails_in_tensorflow_fails_after_the_move(tf, tmp_path, migrate):
    import keras

    strict = keras.layers.StringLookup(vocabulary=CITIES, num_oov_indices=0)
    pairs = tf.lookup.KeyValueTensorInitializer(tf.constant([-1, 10], tf.int64), np.arange(2))
    table = tf.lookup.StaticHashTable(pairs, -1)

    def function(parsed):
        return {"a": strict(parsed["city"]), "b": tf.gather([1.0, 2.0], table[parsed["category"]])}

    save(tf, tmp_path / "model", function, strict.lookup_table, table)
    migrate()
    assert served(tmp_path / "out", [example(city=[b"Lima"], category=[10])])["a"] == [1]
    with pytest.raises(exparse.InvalidRecordError, match="an unknown word"):
        served(tmp_path / "out", [example(city=[b"Kyiv"])])
    with pytest.raises(Exception, match="out of data bounds"):
        served(tmp_path / "out", [example(city=[b"Lima"], category=[11])])


def hashed(tf, strings):
    return tf.strings.to_hash_bucket_fast(strings, 9)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (
            lambda tf, p: hashed(tf, tf.strings.lower(p["city"])),
            "'city': the op StringLower: it co",
        ),
        (lambda tf, p: tf.strings.length(p["city"]), "'city': the op StringLength: it works on"),
        (
            lambda tf, p: tf.raw_ops.Bucketize(input=tf.sqrt(p["price"]), boundaries=[1]),
            "'price': the op Sqrt: .* store its result in the records",
        ),
        (
            lambda tf, p: tf.sparse.cross([p["tags"], p["city"][:, None]]).values,
            "'city', 'tags': the op SparseCross.*",
        ),
        (
            lambda tf, p: tf.sparse.cross_hashed([p["tags"], p["tags"]], 9, hash_key=1).values,
            "'tags': the op SparseCross: it has a hash_key",
        ),
        (lambda tf, p: tf.math.lgamma(p["price"]), "'price': the op Lgamma: tf2onnx cannot"),
        (
            lambda tf, p: tf.map_fn(
                lambda s: hashed(tf, s), p["city"], fn_output_signature=tf.int64
            ),
            "'city': the op .* works on strings",
        ),
    ],
)
def test_refusals_name_the_feature_and_the_op(tf, tmp_path, migrate, function, words):
    save(tf, tmp_path / "model", lambda parsed: {"out": function(tf, parsed)})
    with pytest.raises(MigrationError, match=words):
        migrate()
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def hash_and_bucket(tf, folder):
    def function(parsed):
        bucket = tf.raw_ops.Bucketize(input=parsed["price"], boundaries=[123.0])
        return {"out": tf.one_hot(hashed(tf, parsed["city"]) - 1 + tf.cast(bucket, tf.int64), 9)}

    save(tf, folder, function)


def test_proof_finds_a_wrong_id_that_the_given_records_do_not_show(
    tf, tmp_path, migrate, monkeypatch
):
    from exparse.migrate import steps

    def just_above(self, op):
        return steps.Ids(op.inputs[0], steps.Step(boundaries=(123.00001,)))

    hash_and_bucket(tf, tmp_path / "model")
    monkeypatch.setattr(steps.StepReader, "_boundaries", just_above)
    with pytest.raises(MigrationError, match=r"ties in 'price', feature 'price': .* op Bucketize"):
        migrate()
    assert not (tmp_path / "out").exists()


def test_proof_finds_a_wrong_conversion(tf, tmp_path, migrate, monkeypatch):
    from exparse.migrate import portable

    hash_and_bucket(tf, tmp_path / "model")
    monkeypatch.delitem(portable._REPLACEMENTS, "OneHot")
    with pytest.raises(MigrationError, match="the output 'out' is 1 where TensorFlow's is 0"):
        migrate([example(city=[city.encode()]) for city in "abcdefghijklmnopqrstuvwxyz"])


def test_proof_finds_wrong_arithmetic_on_numbers_that_no_record_has(
    tf, tmp_path, migrate, monkeypatch
):
    from exparse.migrate import export

    save(tf, tmp_path / "model", lambda parsed: {"is_new": parsed["age"] > 1_700_000_000})
    monkeypatch.delitem(export._TWINS, "Greater")
    with pytest.raises(MigrationError, match="on 1700000001 in 'age', the output 'is_new' differs"):
        migrate()


def test_the_command_fails_with_one_line_and_keeps_what_was_there(tf, tmp_path):
    save(tf, tmp_path / "model", lambda parsed: {"out": tf.random.uniform([]) + parsed["price"]})
    (tmp_path / "records").write_bytes(tfrecord(traffic(1)))
    (tmp_path / "out").mkdir()
    (tmp_path / "out/notes").write_text("mine")
    command = [sys.executable, "-m", "exparse.migrate", "model", "out", "--records", "records"]
    with process(*command, cwd=tmp_path, stderr=-1, text=True) as running:
        last = running.communicate()[1].splitlines()[-1]
    assert running.returncode == 1
    assert last.startswith("exparse.migrate: on the given records, the output 'out' is")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["notes"]

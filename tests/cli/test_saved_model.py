"""`exparse infer` on models that TensorFlow exports, against their own parse ops."""

import json
import random
import shutil

import numpy as np
import pytest

import exparse
from harness import example, plain, run

pytestmark = pytest.mark.tensorflow
RECORDS = [
    example(id=[1], city=[b"Oslo"], xy=[1.5, 2.5], tags=[b"a", b"b"], steps=[1, 2, 3, 4], r=[0.5]),
    example(id=[2], grid=[1, 2, 3, 4], words=[b"\xff", b"x"]),
]


def specs(tf):
    io = tf.io
    return {
        "id": io.FixedLenFeature([], tf.int64),
        "city": io.FixedLenFeature([], tf.string, "nowhere"),
        "xy": io.FixedLenFeature([2], tf.float32, [-0.0, 0.1]),
        "grid": io.FixedLenFeature([2, 2], tf.int64, [7, 7, 7, 7]),
        "words": io.FixedLenFeature([2], tf.string, [b"\0", b""]),
        "long": io.FixedLenFeature([3000], tf.float32, np.full(3000, 2.0, np.float32)),
        "steps": io.FixedLenSequenceFeature([2], tf.int64, True, -1),
        "tags": io.VarLenFeature(tf.string),
        "r": io.RaggedFeature(tf.float32, row_splits_dtype=tf.int64),
    }


def flat(parsed):
    """A result as a signature can return it."""
    tensors = {}
    for name, value in parsed.items():
        if hasattr(value, "dense_shape"):
            parts = [value.indices, value.values, value.dense_shape]
        elif hasattr(value, "flat_values"):
            parts = [value.flat_values, *value.nested_row_splits]
        else:
            parts = [value]
        tensors |= {f"{name}_{i}": part for i, part in enumerate(parts)}
    return tensors


def export(tf, folder, **functions):
    signature = [tf.TensorSpec([None], tf.string)]
    traced = {name: tf.function(f, input_signature=signature) for name, f in functions.items()}
    tf.saved_model.save(tf.Module(), str(folder), traced)
    return folder


def infer(folder, *flags):
    done = run("infer", folder, *flags)
    assert done.returncode == 0, done.stderr
    (folder / "config.json").write_text(done.stdout)
    return exparse.Config.load(folder / "config.json"), done.stderr


def served(tf, folder, records, name="serving_default"):
    model = tf.saved_model.load(str(folder))
    return plain(model.signatures[name](tf.constant(records)))


def refusal(*arguments):
    done = run("infer", *arguments)
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr


def test_module_whose_op_is_deep_in_calls(tf, tmp_path):
    captured = tf.constant([5, 6], tf.int64)

    @tf.function
    def parse(records, default):
        more = {
            "passed": tf.io.FixedLenFeature([1], tf.float32, default),
            "captured": tf.io.FixedLenFeature([2], tf.int64, captured),
        }
        return flat(tf.io.parse_example(records, specs(tf) | more))

    clean = tf.function(lambda records: tf.reshape(records, [-1]))
    export(tf, tmp_path, serving_default=lambda records: parse(clean(records), tf.constant([3.0])))
    config, notes = infer(tmp_path)
    assert plain(flat(exparse.parse_example(RECORDS, config))) == served(tf, tmp_path, RECORDS)
    assert "after the parse is not carried over" in notes
    assert "IDs" not in notes


def test_keras_model_that_goes_on_to_make_ids(tf, tmp_path):
    import keras

    (tmp_path / "cities.txt").write_text("Oslo\nLima\n")
    layers = keras.layers
    model = keras.Sequential([keras.Input([2]), layers.Dense(1)])
    lookup = layers.StringLookup(vocabulary=str(tmp_path / "cities.txt"), num_oov_indices=3)
    hashing, salted = layers.Hashing(1234), layers.Hashing(77, salt=1)

    def serve(records):
        parsed = tf.io.parse_example(records, specs(tf))
        return flat(parsed) | {
            "after_score": model(parsed["xy"]),
            "after_city": lookup(parsed["city"]),
            "after_tags": hashing(parsed["tags"]).values,
            "after_words": salted(tf.strings.lower(parsed["words"])),
        }

    lookup(["Oslo"])  # Which builds it.
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.track(lookup)
    archive.add_endpoint("serve", serve, [tf.TensorSpec([None], tf.string)])
    archive.write_out(str(tmp_path / "model"))
    config, notes = infer(tmp_path / "model")
    theirs = served(tf, tmp_path / "model", RECORDS)
    assert plain(flat(exparse.parse_example(RECORDS, config))) == {
        name: tensor for name, tensor in theirs.items() if not name.startswith("after")
    }
    assert "goes on to make IDs" in notes and "python -m exparse.migrate" in notes
    assert "buckets" not in notes


def parse_with_the_first_op(tf, records):
    empty = tf.constant([], tf.int64)
    outputs = tf.raw_ops.ParseExample(
        serialized=records,
        names=[],
        sparse_keys=["tags", "r"],
        sparse_types=[tf.string, tf.float32],
        dense_keys=["id", "xy", "city", "steps"],
        dense_defaults=[empty, tf.reshape([[1.0], [2.0]], [2]), "?", tf.constant(9, tf.int64)],
        dense_shapes=[[], [2], [], [None]],
    )
    sparse = (tf.SparseTensor(*parts) for parts in zip(*outputs[:3], strict=True))
    return dict(
        zip(["tags", "r", "id", "xy", "city", "steps"], [*sparse, *outputs[3]], strict=True)
    )


@pytest.mark.parametrize("op", ["ParseExample", "ParseExampleV2"])
def test_graph_of_tensorflow_1(tf, tmp_path, op):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        records = v1.placeholder(tf.string, [None])
        parsed = (
            parse_with_the_first_op(tf, records)
            if op == "ParseExample"
            else tf.io.parse_example(records, specs(tf))
        )
        tf.strings.to_hash_bucket_fast(parsed["city"], 10)
        outputs = flat(parsed)
        v1.saved_model.simple_save(session, str(tmp_path / "m"), {"examples": records}, outputs)
        theirs = session.run(outputs, {records: RECORDS})
    config, notes = infer(tmp_path / "m")
    assert plain(flat(exparse.parse_example(RECORDS, config))) == plain(theirs)
    assert "goes on to make IDs" in notes


def test_sequence_example_model(tf, tmp_path):
    lists = {
        "a": tf.io.FixedLenSequenceFeature([2], tf.float32),
        "b": tf.io.FixedLenSequenceFeature([], tf.string, allow_missing=True),
        "c": tf.io.VarLenFeature(tf.int64),
        "d": tf.io.RaggedFeature(tf.int64),
    }
    context = {name: spec for name, spec in specs(tf).items() if name != "steps"}
    steps = {"a": [[1.0, 2.0]], "c": [[1], [2, 3]], "d": [[4, 5]]}
    records = [example({"id": [1]}, steps), example({"id": [2]}, steps | {"b": [[b"x"]]})]

    def whole(parts):
        return flat(parts[0] | parts[1]) | {f"{name}_length": n for name, n in parts[2].items()}

    export(
        tf,
        tmp_path,
        serving_default=lambda r: whole(tf.io.parse_sequence_example(r, context, lists)),
    )
    config, _ = infer(tmp_path)
    ours = exparse.parse_sequence_example(records, config)
    assert plain(whole(ours)) == served(tf, tmp_path, records)
    with pytest.raises(exparse.InvalidRecordError, match="allow_missing"):
        exparse.parse_sequence_example([example(id=[1])], config)


def test_single_sequence_example_op_and_a_default_made_by_fill(tf, tmp_path):
    v1 = tf.compat.v1
    records = [example({"tags": [b"a"]}, {"a": [[1.0, 2.0]], "c": [[1], [2, 3]]})]
    with tf.Graph().as_default(), v1.Session() as session:
        record = v1.placeholder(tf.string, [])
        outputs = tf.raw_ops.ParseSingleSequenceExample(
            serialized=record,
            feature_list_dense_missing_assumed_empty=["b"],
            context_sparse_keys=["tags"],
            context_sparse_types=[tf.string],
            context_dense_keys=["grid"],
            context_dense_shapes=[[2, 3]],
            context_dense_defaults=[tf.raw_ops.Fill(dims=[2, 3], value=1.5)],
            feature_list_sparse_keys=["c"],
            feature_list_sparse_types=[tf.int64],
            feature_list_dense_keys=["a", "b"],
            feature_list_dense_types=[tf.float32, tf.string],
            feature_list_dense_shapes=[[2], []],
            debug_name="",
        )
        tags, c = (tf.SparseTensor(*(part[0] for part in outputs[at : at + 3])) for at in (0, 4))
        parsed = flat(
            {"tags": tags, "grid": outputs[3][0], "c": c} | dict(zip("ab", outputs[7], strict=True))
        )
        v1.saved_model.simple_save(session, str(tmp_path / "m"), {"record": record}, parsed)
        theirs = session.run(parsed, {record: records[0]})
    config, _ = infer(tmp_path / "m")
    context, lists = exparse.parse_single_sequence_example(records[0], config)
    assert plain(flat(context | lists)) == plain(theirs)
    assert [spec.padded.allow_missing for spec in config.message.feature_lists[:2]] == [False, True]


def test_the_graph_whose_only_tag_is_serve_is_preferred(tf, tmp_path):
    v1 = tf.compat.v1
    builder = v1.saved_model.Builder(str(tmp_path / "m"))
    for key, tags in {"fast": ["serve", "tpu"], "usual": ["serve"], "other": ["eval"]}.items():
        with tf.Graph().as_default(), v1.Session() as session:
            records = v1.placeholder(tf.string, [None])
            parsed = tf.io.parse_example(records, {key: tf.io.FixedLenFeature([], tf.int64)})
            signature = v1.saved_model.predict_signature_def({"records": records}, parsed)
            if key == "fast":
                builder.add_meta_graph_and_variables(session, tags, {"serving_default": signature})
            else:
                builder.add_meta_graph(tags, {"serving_default": signature})
    builder.save()
    assert infer(tmp_path / "m")[0].message.features[0].name == "usual"


def test_notes_are_about_the_chosen_signature_alone(tf, tmp_path):
    def inner(record):
        word = tf.io.parse_single_example(record, {"w": tf.io.FixedLenFeature([], tf.string)})["w"]
        return tf.strings.to_hash_bucket_fast(word, 9)

    def outer(records):
        return tf.io.parse_example(records, {"id": tf.io.FixedLenFeature([], tf.int64)})

    def looped(records):
        return outer(records) | {"more": tf.map_fn(inner, records, fn_output_signature=tf.int64)}

    export(tf, tmp_path, serving_default=looped, plain=outer)
    notes = infer(tmp_path)[1]
    assert "a second parse op, inside a loop" in notes and "goes on to make IDs" in notes
    assert infer(tmp_path, "--signature", "plain")[1].count("\n") == 1


def test_signatures_are_chosen_or_named_with_the_cause(tf, tmp_path):
    def parse(records, key, default=0):
        return tf.io.parse_example(records, {key: tf.io.FixedLenFeature([], tf.int64, default)})

    def single(record):
        return tf.io.parse_single_example(record, {"m": tf.io.FixedLenFeature([], tf.int64)})["m"]

    export(
        tf,
        tmp_path,
        first=lambda r: parse(r, "a"),
        second=lambda r: parse(r, "b"),
        both=lambda r: parse(r, "a") | parse(r, "b"),
        text=lambda r: tf.strings.length(r),
        mapped=lambda r: tf.map_fn(single, r, fn_output_signature=tf.int64),
        computed=lambda r: parse(r, "c", tf.size(r, tf.int64)),
    )
    listing = refusal(tmp_path)
    for words in [
        "choose one with --signature",
        "first: has a parse op",
        "both: its input feeds 2",
    ]:
        assert words in listing
    assert "text: its input feeds no parse op" in listing
    assert "mapped: its input feeds no parse op, unless in a loop" in listing
    assert (
        'computed: feature "c": its default is no constant, but comes from the op "Size"' in listing
    )
    assert infer(tmp_path, "--signature", "second")[0].message.features[0].name == "b"
    assert 'no signature "third"' in refusal(tmp_path, "--signature", "third")
    assert 'no config for the signature "both"' in refusal(tmp_path, "--signature", "both")


def test_damaged_and_foreign_models(tf, tmp_path):
    model = export(
        tf, tmp_path / "models/7", serving_default=lambda r: flat(tf.io.parse_example(r, specs(tf)))
    )
    assert "name one of its folders: 7" in refusal(model.parent)
    assert json.loads(run("infer", model / "saved_model.pb").stdout)["kind"] == "example"
    whole, rng = (model / "saved_model.pb").read_bytes(), random.Random(0)
    for content in [b"", b"PK\3\4", RECORDS[0], *(whole[:n] for n in (3, 100, len(whole) - 1))]:
        (model / "saved_model.pb").write_bytes(content)
        assert "cut short, damaged, or not a SavedModel" in refusal(model)
    for _ in range(200):
        damaged = bytearray(whole)
        for _ in range(3):
            damaged[rng.randrange(len(whole))] = rng.choice(b"\0\1\2\x7f:0123abc")
        (model / "saved_model.pb").write_bytes(damaged)
        assert run("infer", model).returncode in (0, 1)
    shutil.move(model / "saved_model.pb", model / "saved_model.pbtxt")
    assert "text format" in refusal(model)
    assert "has no saved_model.pb" in refusal(tmp_path, "--signature", "x")

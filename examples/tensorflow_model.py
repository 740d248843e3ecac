"""Exports a small model as TensorFlow Serving would have it: tensorflow_model.py FOLDER.

It hashes a user, looks up a city, and averages over any number of tags. docs/migrating.md moves it.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import tensorflow as tf

USER_BUCKETS, TAG_BUCKETS, CITIES = 1000, 64, ["Oslo", "Lima", "Pune"]
FEATURES = {
    "age": tf.io.FixedLenFeature([], tf.int64, -1),
    "user": tf.io.FixedLenFeature([], tf.string, ""),
    "city": tf.io.FixedLenFeature([], tf.string, "unknown"),
    "tags": tf.io.VarLenFeature(tf.string),
}


def export(folder: str, cities_file: Path) -> None:
    tf.random.set_seed(0)
    model = tf.Module()
    whole_line, line_number = (
        tf.lookup.TextFileIndex.WHOLE_LINE,
        tf.lookup.TextFileIndex.LINE_NUMBER,
    )
    lines = tf.lookup.TextFileInitializer(
        str(cities_file), tf.string, whole_line, tf.int64, line_number
    )
    model.cities = tf.lookup.StaticVocabularyTable(lines, num_oov_buckets=2)
    sizes = USER_BUCKETS, len(CITIES) + 2, TAG_BUCKETS
    model.weights = [tf.Variable(tf.random.normal([size, 4], stddev=0.3)) for size in sizes]

    def score(age: Any, user: Any, city: Any, tags: Any, tag_indices: Any) -> Any:
        users, cities, all_tags = map(tf.gather, model.weights, (user, city, tags))
        # One row for each record, with a one for each of its tags.
        owns = tf.cast(tf.range(tf.size(age, tf.int64))[:, None] == tag_indices[:, 0], tf.float32)
        mean_tag = owns @ all_tags / tf.maximum(tf.reduce_sum(owns, 1, keepdims=True), 1.0)
        return tf.sigmoid(
            tf.reduce_sum(users * cities + mean_tag, 1) + tf.cast(age, tf.float32) / 99
        )

    def serve(examples: Any) -> Any:
        parsed = tf.io.parse_example(examples, FEATURES)
        user = tf.strings.to_hash_bucket_fast(parsed["user"], USER_BUCKETS)
        tags = tf.strings.to_hash_bucket_fast(parsed["tags"].values, TAG_BUCKETS)
        city = model.cities.lookup(parsed["city"])
        return {"score": model.score(parsed["age"], user, city, tags, parsed["tags"].indices)}

    inputs = [tf.TensorSpec([None], tf.int64, name) for name in ("age", "user", "city", "tags")]
    inputs.append(tf.TensorSpec([None, 2], tf.int64, "tag_indices"))
    model.score = tf.function(score, input_signature=inputs)
    signature = tf.function(serve, input_signature=[tf.TensorSpec([None], tf.string)])
    tf.saved_model.save(model, folder, signature)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "cities.txt").write_text("\n".join(CITIES) + "\n")
        export(sys.argv[1], Path(scratch, "cities.txt"))

"""Exports a small model as TensorFlow Serving would have it: tensorflow_model.py FOLDER RECORDS.

It also writes a TFRecord file of made-up traffic. docs/guides/migrating.md moves the model.
"""

import random
import sys
from typing import Any

import tensorflow as tf

CITIES = ["Oslo", "Lima", "Pune"]
FEATURES = {
    "age": tf.io.FixedLenFeature([], tf.float32, 30.0),
    "user": tf.io.FixedLenFeature([], tf.int64, 0),
    "city": tf.io.FixedLenFeature([], tf.string, ""),
    "history": tf.io.RaggedFeature(tf.int64),
}


def export(folder: str) -> None:
    layers = tf.keras.layers
    to_ids = {
        "age": layers.Discretization([18.0, 35.0, 65.0]),
        "user": layers.Hashing(1000),
        "city": layers.StringLookup(vocabulary=CITIES),
        "history": layers.Hashing(1000, mask_value=0),
    }
    cross, embed = layers.HashedCrossing(100), layers.Embedding(1000, 4)

    def serve(examples: Any) -> Any:
        parsed = tf.io.parse_example(examples, FEATURES)
        parsed["history"] = parsed["history"][:, -5:].to_tensor(shape=[None, 5])
        ids = {name: layer(parsed[name]) for name, layer in to_ids.items()}
        viewer = (
            embed(ids["user"]) + embed(ids["city"]) + embed(cross((ids["age"], parsed["city"])))
        )
        watched = tf.reduce_mean(embed(ids["history"]), 1)
        return {"score": tf.sigmoid(100 * tf.reduce_sum(viewer * watched, 1))}

    serve([b""])  # The first call builds the layers.
    archive = tf.keras.export.ExportArchive()
    archive.track(embed)
    archive.track(to_ids["city"])
    archive.add_endpoint("serving_default", serve, [tf.TensorSpec([None], tf.string)])
    archive.write_out(folder, verbose=False)


def write_traffic(path: str) -> None:
    draw = random.Random(0)
    with tf.io.TFRecordWriter(path) as writer:
        for _ in range(500):
            record = tf.train.Example()
            features = record.features.feature
            features["age"].float_list.value.append(draw.randrange(13, 90))
            features["user"].int64_list.value.append(draw.getrandbits(40))
            features["city"].bytes_list.value.append(draw.choice([*CITIES, "Kyiv"]).encode())
            features["history"].int64_list.value.extend(draw.sample(range(999), draw.randrange(9)))
            writer.write(record.SerializeToString())


if __name__ == "__main__":
    export(sys.argv[1])
    write_traffic(sys.argv[2])

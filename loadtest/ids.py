"""A recommender's records as IDs: by exparse, and by TensorFlow and Keras in one graph."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any

import exparse
from exparse import FixedLenFeature
from exparse.protos.messages import message_class

BUCKETS, RECENT = 500_009, 16
CHANNELS = [f"channel/{number}" for number in range(10_000)]
GENRES = list(range(1, 2000, 3))
MINUTES = [1.0, 2.0, 5.0, 10.0, 20.0, 45.0, 90.0]


def records(count: int) -> list[bytes]:
    draw = random.Random(0)

    def record() -> bytes:
        example = message_class("Example")()
        features = example.features.feature
        features["viewer"].int64_list.value.append(draw.getrandbits(48))
        features["channel"].bytes_list.value.append(b"channel/%d" % draw.randrange(11_000))
        features["genre"].int64_list.value.append(draw.choice([*GENRES[:30], 0]))
        features["minutes"].float_list.value.append(draw.expovariate(0.1))
        watched = (draw.getrandbits(32) for _ in range(draw.randrange(40)))
        features["watched"].int64_list.value.extend(watched)
        return bytes(example.SerializeToString())

    return [record() for _ in range(count)]


def config() -> exparse.Config:
    keras: dict[str, Any] = {"oov_buckets": 1, "oov_first": True}
    crossed = [
        FixedLenFeature([], "string", key="channel"),
        FixedLenFeature([], "int64", key="genre"),
    ]
    return exparse.Config(
        {
            "viewer": FixedLenFeature([], "int64", hash_buckets=BUCKETS, salt=1),
            "channel": FixedLenFeature([], "string", vocabulary=CHANNELS, **keras),
            "genre": FixedLenFeature([], "int64", vocabulary=GENRES, **keras),
            "minutes": FixedLenFeature([], "float32", boundaries=MINUTES),
            "watched": exparse.FixedLenSequenceFeature(
                [], "int64", True, length=RECENT, keep="last", hash_buckets=BUCKETS, mask=0
            ),
            "cross": exparse.CrossFeature(crossed, hash_buckets=BUCKETS),
        }
    )


def by_tensorflow() -> Callable[[list[bytes]], Any]:
    import tensorflow as tf

    layers = tf.keras.layers
    dtypes = {"viewer": tf.int64, "channel": tf.string, "genre": tf.int64, "minutes": tf.float32}
    features = {name: tf.io.FixedLenFeature([], dtype) for name, dtype in dtypes.items()}
    features["watched"] = tf.io.RaggedFeature(tf.int64)
    cross = layers.HashedCrossing(BUCKETS)
    to_ids = {
        "viewer": layers.Hashing(BUCKETS, salt=1),
        "channel": layers.StringLookup(vocabulary=CHANNELS),
        "genre": layers.IntegerLookup(vocabulary=GENRES),
        "minutes": layers.Discretization(MINUTES),
        "watched": layers.Hashing(BUCKETS, mask_value=0),
    }

    def inputs(batch: Any) -> dict[str, Any]:
        parsed = tf.io.parse_example(batch, features)
        parsed["watched"] = parsed["watched"][:, -RECENT:].to_tensor(shape=[None, RECENT])
        ids = {name: layer(parsed[name]) for name, layer in to_ids.items()}
        return ids | {"cross": cross((parsed["channel"], parsed["genre"]))}

    graph = tf.function(inputs, input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    return lambda batch: graph(tf.constant(batch))

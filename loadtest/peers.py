"""The peers: TensorFlow's parse op, its Python call and tf.data, tfx-bsl, and `tfrecord`."""

from __future__ import annotations

import functools
import importlib.metadata
import importlib.util
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from google.protobuf import json_format

Batches = list[list[bytes]]
#: Parses all its batches once, and returns the seconds that took.
Timer = Callable[[], float]

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def version(module: str) -> str | None:
    """The installed version, or None."""
    if importlib.util.find_spec(module) is None:
        return None
    return importlib.metadata.version(importlib.metadata.packages_distributions()[module][0])


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def timer(work: Callable[[], object]) -> Timer:
    work()
    return lambda: seconds(work)


def _tf_spec(tf: Any, spec: dict[str, Any]) -> Any:
    dtype = tf.as_dtype(spec["dtype"])
    if "var_len" in spec:
        return tf.io.VarLenFeature(dtype)
    if "ragged" in spec:
        return tf.io.RaggedFeature(dtype)
    layout = spec["fixed" if "fixed" in spec else "padded"]
    shape = [int(dim) for dim in layout.get("shape", [])]
    if "padded" in spec:
        return tf.io.FixedLenSequenceFeature(shape, dtype, layout.get("allow_missing", False))
    default = layout.get("default", {})
    return tf.io.FixedLenFeature(
        shape, dtype, [int(v) for v in default.get("ints", [])] or default.get("floats")
    )


def specs_of(config: dict[str, Any]) -> list[dict[str, Any]]:
    """The context's specs and the feature lists', as TensorFlow's own classes."""
    import tensorflow as tf

    return [
        {s["name"]: _tf_spec(tf, s) for s in config.get(part, [])}
        for part in ("features", "feature_lists")
    ]


def _tf_parser(config: dict[str, Any]) -> tuple[Any, Callable[[Any], Any]]:
    import tensorflow as tf

    tf.get_logger().setLevel("ERROR")
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    return tf, parse_function(tf.io, config)


def parse_function(io: Any, config: dict[str, Any]) -> Callable[[Any], Any]:
    """`io` is ``tf.io`` or ``exparse``."""
    context, lists = specs_of(config)
    if lists:
        return lambda records: io.parse_sequence_example(records, context, lists)
    mapped = {s["name"]: s for s in config["features"] if "hash_buckets" in s or "vocabulary" in s}
    if not mapped:
        return lambda records: io.parse_example(records, context)
    if hasattr(io, "Config"):
        ours = io.Config()
        json_format.ParseDict(config, ours.message)
        return functools.partial(io.parse_example, features=ours.copy())
    lookups = {name: _tf_lookup(spec) for name, spec in mapped.items()}
    return lambda records: {
        name: lookups[name](value) if name in lookups else value
        for name, value in io.parse_example(records, context).items()
    }


def _tf_lookup(spec: dict[str, Any]) -> Callable[[Any], Any]:
    import tensorflow as tf

    if "hash_buckets" in spec:
        return functools.partial(
            tf.strings.to_hash_bucket_fast, num_buckets=int(spec["hash_buckets"])
        )
    words = spec["vocabulary"]
    pairs = tf.lookup.KeyValueTensorInitializer(words, tf.range(len(words), dtype=tf.int64))
    return tf.lookup.StaticVocabularyTable(pairs, int(spec["oov_buckets"])).lookup  # type: ignore[no-any-return]


def tensorflow(config: dict[str, Any], batches: Batches) -> Timer:
    """All the batches go through one graph, so that Python's share of the time is slight."""
    tf, parse = _tf_parser(config)

    # One small output that depends on every op keeps them all in the graph. It takes a parse op's
    # first tensor, but every one that has a lookup of its own.
    has_lookups = any("hash_buckets" in spec or "vocabulary" in spec for spec in config["features"])

    def parse_all(inputs: list[Any]) -> Any:
        outputs = [tf.nest.flatten(parse(i), expand_composites=True) for i in inputs]
        if has_lookups:
            with tf.control_dependencies(tf.nest.flatten(outputs)):
                return tf.identity(tf.size(inputs[0]))
        return sum(tf.size(tensors[0]) for tensors in outputs)

    signature = [[tf.TensorSpec([None], tf.string)] * len(batches)]
    graph = tf.function(parse_all, input_signature=signature, autograph=False)
    inputs = list(map(tf.constant, batches))
    return timer(lambda: graph(inputs))


def tensorflow_call(config: dict[str, Any], batches: Batches) -> Timer:
    """One call for each batch, from a list of bytes, through a function that is traced once."""
    tf, parse = _tf_parser(config)
    call = tf.function(parse, input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    return timer(lambda: all(call(tf.constant(batch)) for batch in batches))


def _tfx_schema(config: dict[str, Any]) -> Any:
    from tensorflow_metadata.proto.v0 import schema_pb2

    schema = schema_pb2.Schema()
    types = {"int64": "INT", "float32": "FLOAT", "string": "BYTES"}
    for spec in config["features"]:
        schema.feature.add(name=spec["name"], type=types[spec["dtype"]])
    if lists := config.get("feature_lists"):
        members = schema.feature.add(name="lists", type="STRUCT").struct_domain.feature
        for spec in lists:
            members.add(name=spec["name"], type=types[spec["dtype"]])
    return schema


def tfx_bsl_reader(config: dict[str, Any], paths: list[str]) -> Callable[[], Any]:
    """Its own way from files of Examples to record batches, outside Beam."""
    from tfx_bsl.public import tfxio

    source = tfxio.TFExampleRecord(
        paths, schema=_tfx_schema(config), telemetry_descriptors=["bench"]
    )
    options = tfxio.RecordBatchesOptions(batch_size=4096, num_epochs=1, shuffle=False)
    return lambda: source.RecordBatches(options)


def tfx_bsl(config: dict[str, Any], batches: Batches) -> Timer:
    """It decodes the config's features to Arrow, which is less than making tensors."""
    from tfx_bsl.coders import example_coder, sequence_example_coder

    schema = _tfx_schema(config)
    if config.get("feature_lists"):
        decoder = sequence_example_coder.SequenceExamplesToRecordBatchDecoder(
            "lists", schema.SerializeToString()
        )
    else:
        decoder = example_coder.ExamplesToRecordBatchDecoder(schema.SerializeToString())
    return timer(lambda: [decoder.DecodeBatch(batch).num_rows for batch in batches])


def tf_data(
    config: dict[str, Any], paths: list[str], compressed: bool, batch: int, shuffle: int
) -> list[Any]:
    """The two usual pipelines: files in turn, and files interleaved."""
    import tensorflow as tf

    parse = tf.autograph.experimental.do_not_convert(parse_function(tf.io, config))
    return [
        tf.data.TFRecordDataset(paths, "GZIP" if compressed else "", num_parallel_reads=reads)
        .apply(lambda records: records.shuffle(shuffle) if shuffle else records)
        .batch(batch, drop_remainder=True)
        .map(parse, num_parallel_calls=tf.data.AUTOTUNE)
        .prefetch(tf.data.AUTOTUNE)
        for reads in (None, tf.data.AUTOTUNE)
    ]


def tfrecord(config: dict[str, Any], path: str, compressed: bool) -> Iterator[Any]:
    """It gives each record's arrays, and neither checks checksums nor makes batches."""
    from tfrecord import reader

    load = reader.sequence_loader if "feature_lists" in config else reader.example_loader
    yield from load(path, None, compression_type="gzip" if compressed else None)

"""What exparse encodes and writes, as TensorFlow gives and reads it."""

import numpy as np
import pytest

import exparse
from harness import plain

pytestmark = pytest.mark.tensorflow


def test_tensors_survive_encoding_and_tensorflows_parser(tf):
    ragged = tf.ragged.constant([["a", "b"], []])
    columns = {"r": ragged, "s": ragged.to_sparse(), "d": tf.constant([[1.5], [2.5]])}
    features = {
        "r": tf.io.RaggedFeature(tf.string, row_splits_dtype=tf.int64),
        "s": tf.io.VarLenFeature(tf.string),
        "d": tf.io.FixedLenFeature([1], tf.float32),
    }
    assert plain(tf.io.parse_example(list(exparse.encode_examples(columns)), features)) == plain(
        columns
    )

    steps = {"x": tf.ragged.constant([[[1, 2], []], [], [[-3]]], tf.int64)}
    records = list(exparse.encode_sequence_examples(None, steps))
    spec = {"x": tf.io.RaggedFeature(tf.int64, row_splits_dtype=tf.int64)}
    assert plain(tf.io.parse_sequence_example(records, None, spec)[1]) == plain(steps)


@pytest.mark.parametrize(("suffix", "compression"), [("", ""), (".gz", "GZIP")])
@pytest.mark.parametrize("count", [1, 3000])
def test_tensorflow_reads_the_files(tf, tmp_path, suffix, compression, count):
    records = exparse.encode_examples(
        {"x": np.random.default_rng(0).integers(99, size=(count, 4000))}
    )
    exparse.write_tfrecord(tmp_path / f"part@2{suffix}", records)
    for shard in range(2):
        read = tf.data.TFRecordDataset(f"{tmp_path}/part-0000{shard}-of-00002{suffix}", compression)
        assert list(read.as_numpy_iterator()) == records[shard::2]

"""Scores records with an ONNX Runtime model. TensorFlow is not needed.

pip install onnx onnxruntime
python examples/onnx_model.py unix:/tmp/exparse.sock clicks.tfrecord

``exparse-load generate clicks .`` makes that file.
"""

from __future__ import annotations

import itertools
import sys

import onnx
import onnxruntime

import exparse

# Stands in for a trained model.
MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
score (float[N] views, float[N] clicks) => (float[N] probability) {
    logit = Sub(clicks, views)
    probability = Sigmoid(logit)
}
"""

# Each is named after an input of the model, and reads a key of the record.
FEATURES = {
    "views": exparse.FixedLenFeature([], "float32", 0.0, key="count-feature-1"),
    "clicks": exparse.FixedLenFeature([], "float32", 0.0, key="count-feature-2"),
}


def main(target: str, path: str) -> None:
    model = onnxruntime.InferenceSession(onnx.parser.parse_model(MODEL).SerializeToString())
    records = list(itertools.islice(exparse.read_tfrecord(path), 8))
    with exparse.Client(target) as client:
        inputs = client.parse_example(records, FEATURES).tensors
    [probabilities] = model.run(None, inputs)
    print(*probabilities, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])

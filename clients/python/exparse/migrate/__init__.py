"""Moves a SavedModel off TensorFlow. Run it as ``python -m exparse.migrate``.

`model` loads the graph and flattens it. `cut` rebuilds it so that it starts from exparse's tensors,
with `steps` and `layouts` to read what the graph does before that. `export` writes the config and
the ONNX model, and `proof` compares them with TensorFlow. Nothing else imports this package.
"""


class MigrationError(Exception):
    """The model cannot be carried over, or what was made of it is wrong."""

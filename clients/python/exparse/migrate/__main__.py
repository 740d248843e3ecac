"""Writes a SavedModel as an exparse config and an ONNX model, which need no TensorFlow."""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import logging
import os
import sys
import tempfile
from pathlib import Path

import exparse
from exparse.migrate import MigrationError

#: How many of the given records are compared.
MAX_RECORDS = 100_000


def _arguments() -> argparse.Namespace:
    cli = argparse.ArgumentParser("python -m exparse.migrate", description=__doc__)
    cli.add_argument("model", metavar="SAVED_MODEL", help="the folder with saved_model.pb")
    cli.add_argument("out", metavar="OUT", type=Path, help="the folder to write")
    cli.add_argument(
        "--records",
        metavar="FILE",
        nargs="+",
        required=True,
        help="TFRecord files that the model takes, to compare its predictions on",
    )
    cli.add_argument("--signature", metavar="NAME", help="by default, as for `exparse infer`")
    return cli.parse_args()


def migrate(folder: str, signature: str | None, records: list[bytes], out: Path) -> None:
    """Touches `out` only once the proof has passed."""
    from exparse.migrate import cut, export, proof
    from exparse.migrate.model import Model

    model = Model(folder, signature, records)
    rest = cut.cut_model(model)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".migrating-", dir=out.parent) as name:
        draft = Path(name)
        config = export.write_config(rest, model.kind, draft)
        export.write_onnx(model, rest, config, draft / export.MODEL_FILE)
        summary = proof.Proof(model, rest, config, draft / export.MODEL_FILE).run(records)
        out.mkdir(exist_ok=True)
        for file in sorted(draft.iterdir(), key=lambda file: file.name == export.MODEL_FILE):
            file.replace(out / file.name)
    print(*export.describe(rest), summary, sep="\n")
    print(f"Wrote {out / export.CONFIG_FILE} and {out / export.MODEL_FILE}.")


def main() -> None:
    arguments = _arguments()
    for module in ("tensorflow", "tf2onnx", "onnxruntime"):
        if importlib.util.find_spec(module) is None:
            sys.exit(
                f"exparse.migrate: {module} is missing; install exparse with its extra [migrate]"
            )
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    logging.disable(logging.ERROR)  # Both libraries log what this tool reports in its own words.
    sys.setrecursionlimit(20_000)  # The graph is walked recursively, and may be deep.
    try:
        if arguments.out.exists() and not arguments.out.is_dir():
            raise MigrationError(f"{arguments.out} is not a folder")
        every = itertools.chain.from_iterable(map(exparse.read_tfrecord, arguments.records))
        if not (records := list(itertools.islice(every, MAX_RECORDS))):
            raise MigrationError("the files have no records")
        migrate(arguments.model, arguments.signature, records, arguments.out)
    except (MigrationError, exparse.Error, OSError) as error:
        sys.exit(f"exparse.migrate: {error}")


if __name__ == "__main__":
    main()

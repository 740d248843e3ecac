"""Copies the licences of the conda packages that some shared libraries belong to.

Usage: copy_licences.py OUTPUT_FOLDER LIBRARY..., inside the conda environment that has them.
"""

from __future__ import annotations

import json
import shutil
import sys
from pathlib import Path

PREFIX = Path(sys.prefix)


def copy_licences(libraries: set[Path], folder: Path) -> None:
    files = {str(library.resolve().relative_to(PREFIX)) for library in libraries}
    for record in PREFIX.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        if files.isdisjoint(package["files"]):
            continue
        (own := folder / package["name"]).mkdir(parents=True)
        (own / "PACKAGE").write_text("{name} {version}: {license}\n".format(**package))
        texts = [PREFIX / file for file in package["files"] if file.startswith("share/licenses/")]
        texts += Path(package["extracted_package_dir"]).glob("info/licenses/**/*")
        for text in filter(Path.is_file, texts):
            shutil.copy(text, own)


if __name__ == "__main__":
    copy_licences(set(map(Path, sys.argv[2:])), Path(sys.argv[1]))

"""The format of a dataset's saved state. Users store it, so every version must go on loading."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from exparse.data.files import File
from exparse.data.options import whole_number

if TYPE_CHECKING:
    from exparse._native import Position

VERSION = 2
# In the order of version 1, where a position is a list. It has no checksum.
_COUNTERS = ("delivered", "file", "record", "offset", "preceding", "refilled_at", "emptied_at")
START = cast("Position", dict.fromkeys(_COUNTERS, 0) | {"checksum": None})


def _digest(names: Sequence[str]) -> str:
    return hashlib.sha256(b"\0".join(map(os.fsencode, names))).hexdigest()[:16]


def describe_files(files: Sequence[File], version: int = VERSION) -> str:
    """Tells files apart by their sizes and their paths below a common folder, so they may move."""
    if version == 1:
        return f"{len(files)} named {_digest([os.path.basename(f.whole_name) for f in files])}"
    paths = [os.path.normpath(file.name).split("/") for file in files]
    common = len(os.path.commonprefix([path[:-1] for path in paths]))  # noqa: RUF071
    names = _digest(["/".join(path[common:]) for path in paths])
    return f"{len(files)} named {names}, of sizes {_digest([str(file.size) for file in files])}"


def read_state(
    state: Mapping[str, Any], files: Sequence[File], settings: Mapping[str, Any]
) -> tuple[int, Position]:
    """The epoch and the position. Raises ValueError unless they fit these files and settings."""
    if missing := {"epoch", "position", "version", "files", *settings} - state.keys():
        raise ValueError(f"this is not a dataset's state: it has no {min(missing)!r}")
    if (version := state["version"]) not in (1, VERSION):
        raise ValueError(f"the state has version {version}, which needs a later release of exparse")
    for name, value in {"files": describe_files(files, version), **settings}.items():
        if state[name] != value:
            raise ValueError(
                f"the state was saved with {name} = {state[name]}, and this dataset has {value}"
            )
    saved = state["position"]
    if version == 1 and len(saved) == len(_COUNTERS):
        saved = dict(zip(_COUNTERS, saved, strict=True), checksum=None)
    if not isinstance(saved, Mapping) or saved.keys() != START.keys():
        raise ValueError("the state's position is damaged")
    position: dict[str, Any] = {name: whole_number(name, saved[name], 0) for name in _COUNTERS}
    checksum = saved["checksum"]
    position["checksum"] = checksum and whole_number("checksum", checksum, 0, 2**32 - 1)
    return whole_number("epoch", state["epoch"], 0), cast("Position", position)

"""The format of a dataset's saved state. Users store it, so every version must go on loading."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from exparse.data.files import File
from exparse.data.options import whole_number
from exparse.data.order import MOST_INTERLEAVE, Order

if TYPE_CHECKING:
    from exparse._native import Position

VERSION = 3
_COUNTERS = ("delivered", "preceding", "refilled_at", "emptied_at")
# Versions 1 and 2 have one cursor, as fields. In version 1 a position is a list, in this order.
_OLD_CURSOR = ("file", "record", "offset")
_OLDEST_FIELDS = ("delivered", *_OLD_CURSOR, "preceding", "refilled_at", "emptied_at")
START = cast("Position", dict.fromkeys(_COUNTERS, 0) | {"cursors": [], "checksum": None})


def _digest(names: Sequence[str]) -> str:
    return hashlib.sha256(b"\0".join(map(os.fsencode, names))).hexdigest()[:16]


def describe_files(files: Sequence[File], version: int = VERSION) -> str:
    """Tells files apart by their sizes and their paths below a common folder, so they may move."""
    if version == 1:
        return f"{len(files)} named {_digest([os.path.basename(f.whole_name) for f in files])}"
    paths = [os.path.normpath(file.name).split("/") for file in files]
    common = len(os.path.commonprefix([path[:-1] for path in paths]))  # noqa: RUF071
    names = _digest(["/".join(path[common:]) for path in paths])
    text = f"{len(files)} named {names}, of sizes {_digest([str(file.size) for file in files])}"
    if any(file.skip or file.stop is not None for file in files):
        text += f", sliced {_digest([f'{file.skip}:{file.stop}' for file in files])}"
    return text


def settings_of(order: Order) -> dict[str, Any]:
    """What a state must agree with. It brings its own epoch and interleave."""
    even = f"batches of {order.batch_size}{', whole' if order.drop_remainder else ''}"
    return {
        "shuffle_buffer": order.shuffle_buffer,
        "seed": order.seed,
        "shard": f"{order.shard_index} of {order.shard_count}",
        "even_shards": even if order.even_shards else None,
    }


def _upgraded(position: Any, version: int) -> Any:
    if version == 1 and isinstance(position, Sequence) and len(position) == len(_OLDEST_FIELDS):
        position = dict(zip(_OLDEST_FIELDS, position, strict=True), checksum=None)
    if version == VERSION or not isinstance(position, Mapping):
        return position
    rest = {name: value for name, value in position.items() if name not in _OLD_CURSOR}
    return rest | {"cursors": [[*map(position.get, _OLD_CURSOR), 0]]}


def _checked(saved: Any) -> Position:
    is_whole = isinstance(saved, Mapping) and saved.keys() == START.keys()
    if not is_whole or any(len(cursor) != 4 for cursor in saved["cursors"]):
        raise ValueError("the state's position is damaged")
    position: dict[str, Any] = {name: whole_number(name, saved[name], 0) for name in _COUNTERS}
    position["cursors"] = [
        [whole_number("a cursor", n, 0) for n in one] for one in saved["cursors"]
    ]
    checksum = saved["checksum"]
    position["checksum"] = checksum and whole_number("checksum", checksum, 0, 2**32 - 1)
    return cast("Position", position)


def read_state(
    state: Mapping[str, Any], files: Sequence[File], order: Order
) -> tuple[Order, Position]:
    """The saved epoch's order and position. Raises ValueError unless they fit these arguments."""
    settings = settings_of(order)
    if missing := {"epoch", "position", "version", "files", *settings} - state.keys():
        raise ValueError(f"this is not a dataset's state: it has no {min(missing)!r}")
    if (version := state["version"]) not in (1, 2, VERSION):
        raise ValueError(f"the state has version {version}, which needs a later release of exparse")
    for name, value in {"files": describe_files(files, version), **settings}.items():
        if state[name] != value:
            raise ValueError(
                f"the state was saved with {name} = {state[name]}, and this dataset has {value}"
            )
    interleave = state.get("interleave") if version == VERSION else 1
    saved_order = order._replace(
        epoch=whole_number("epoch", state["epoch"], 0),
        interleave=whole_number("interleave", interleave, 1, MOST_INTERLEAVE),
    )
    return saved_order, _checked(_upgraded(state["position"], version))

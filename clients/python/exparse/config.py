"""Dicts of feature specs as the config that the parser compiles."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from google.protobuf import json_format, text_format

from exparse import extension, specs
from exparse.errors import InvalidSpecError, NoFilesError
from exparse.messages import message_class
from exparse.snapshot import Snapshot

Specs = Mapping[str, Any]
_Section = tuple[tuple[str | bytes, bytes], ...]
_MAX_REMEMBERED = 256
_MAX_RECENT = 64

_Config = message_class("Config")
_ParseRequest = message_class("ParseRequest")


class Resends:
    """Counts the calls that carry a config although its ID is known.

    Calls go round the replicas, so the one that is resent after a miss reaches the next replica
    and not the one that missed. Further calls carry the config too, twice as many with each miss,
    until they come full circle. A race between threads only changes the count a little.
    """

    _MOST = 1024

    def __init__(self) -> None:
        self._span, self._left = 1, 0

    def note_miss(self) -> None:
        if self._left <= 0:
            self._left, self._span = self._span, min(2 * self._span, self._MOST)

    def take(self) -> bool:
        if self._left <= 0:
            return False
        self._left -= 1
        return True


class FrozenConfig:
    """What calls use: a config that can no longer change, and so can keep its ID."""

    def __init__(self, request_field: bytes, bytes_names: list[tuple[str, bytes]]) -> None:
        #: The config as a field of a ParseRequest.
        self.request_field = request_field
        #: Its ID, once a server has told it.
        self.id: str | None = None
        self.resends = Resends()
        #: Its compiled form, once it has been used in this process.
        self.compiled: Any = None
        self._bytes_names = bytes_names

    def restore_names(self, result: Any) -> None:
        """Keys a result's features as they were given, where that was by `bytes`."""
        for field, name in self._bytes_names:
            parts = result if isinstance(result, tuple) else (result,)
            for part in parts[:1] if field == "features" else parts[1:]:
                if isinstance(part, dict) and name.decode() in part:
                    part[name] = part.pop(name.decode())


class Config:
    """Features, converted once. It goes wherever a dict of features does.

    Parameters
    ----------
    features
        An Example's features, or the context of the other kinds of record.
    feature_lists
        A SequenceExample's feature lists.
    item_features
        The features of a ranking list's items.
    kind
        "example", "sequence_example" or "example_list". By default it follows from the above.
    value_statistics
        Has the server export the mean and deviation of numeric features, which reveal values.

    >>> Config({"age": FixedLenFeature([], "int64")}).save("configs/ranker.json")
    """

    def __init__(
        self,
        features: Specs | None = None,
        feature_lists: Specs | None = None,
        item_features: Specs | None = None,
        *,
        kind: str | None = None,
        value_statistics: bool = False,
    ) -> None:
        self._message = _Config(kind=kind, value_statistics=value_statistics)
        self._frozen: FrozenConfig | None = None
        self._may_have_changed = False
        self._bytes_names: list[tuple[str, bytes]] = []
        self._add("features", _serialize(features))
        self._add("feature_lists", _serialize(feature_lists))
        self._add("item_features", _serialize(item_features))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Config:
        """Reads a config file or a TFX schema, in any format that the commands read."""
        native = extension.load()
        try:
            os.stat(path)
            serialized = native.read_config(os.fsencode(path))
        except FileNotFoundError as cause:
            raise NoFilesError(cause.errno, cause.strerror, cause.filename) from None
        except native.Failure as failure:
            raise extension.error_in(failure) from None
        config = cls()
        config._message.MergeFromString(serialized)
        return config

    @property
    def message(self) -> Any:
        """The ``exparse.v1.Config``. A change to it applies to the calls and streams after it."""
        self._may_have_changed = True
        return self._message

    @property
    def id(self) -> str | None:
        """The config's ID, once it has been used here or on a server."""
        frozen = self.freeze()
        return frozen.id if frozen.compiled is None else str(frozen.compiled.plan.id)

    def copy(self) -> Config:
        """The config as it is now, which later changes to this one leave alone."""
        twin = Config()
        twin._message.CopyFrom(self._message)
        twin._bytes_names, twin._frozen = self._bytes_names, self.freeze()
        return twin

    def freeze(self) -> FrozenConfig:
        """The config as it is now. It is the same object for as long as nothing changes."""
        if self._frozen is None or self._may_have_changed:
            field = _ParseRequest(config=self._message).SerializeToString()
            if self._frozen is None or field != self._frozen.request_field:
                self._frozen = FrozenConfig(field, self._bytes_names)
        return self._frozen

    def _add(self, field: str, section: _Section) -> None:
        for name, serialized in section:
            spec = getattr(self._message, field).add()
            spec.MergeFromString(serialized)
            try:
                spec.name = name
            except (TypeError, ValueError) as cause:
                raise _invalid(name, "a name must be text") from cause
            if isinstance(name, bytes):
                self._bytes_names.append((field, name))
            self._message.value_statistics |= spec.HasField("range")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a config file: JSON if the name ends in ".json", and else text format."""
        if Path(path).suffix.lower() == ".json":
            text = json_format.MessageToJson(self._message, preserving_proto_field_name=True) + "\n"
        else:
            text = text_format.MessageToString(self._message, as_utf8=True)
        Path(path).write_text(text, encoding="utf-8")

    def __getstate__(self) -> tuple[bytes, list[tuple[str, bytes]]]:
        # The message's class is made at run time, and so cannot be pickled.
        return self.freeze().request_field, self._bytes_names

    def __setstate__(self, state: tuple[bytes, list[tuple[str, bytes]]]) -> None:
        self._message, self._bytes_names = _ParseRequest.FromString(state[0]).config, state[1]
        self._frozen, self._may_have_changed = None, False


#: A dict of specs, a Config, or the name or ID of a config on a server.
Source = Specs | Config | str

#: The configs that this process last registered, by ID, to send to a replica that lacks one.
registered: dict[str, FrozenConfig] = {}


def remember(config_id: str, config: FrozenConfig) -> None:
    registered.pop(config_id, None)
    registered[config_id] = config
    for oldest in list(registered)[:-_MAX_REMEMBERED]:
        registered.pop(oldest, None)


# Dicts that were passed lately, by their ids. An entry holds them, so no others can have those.
_recent: dict[tuple[str, int, int], tuple[Snapshot | None, FrozenConfig, Any, Any]] = {}


def cached_config(kind: str, outer: Specs | None, inner: Specs | None) -> FrozenConfig:
    """The same config for the same features, so that its ID is remembered between calls."""
    key = kind, id(outer), id(inner)
    entry = _recent.get(key)
    if entry is not None and entry[0] is not None and entry[0].holds():
        return entry[1]
    # Only dicts that come a second time are worth a snapshot. It is taken before they are read.
    snapshot = None if entry is None else _snapshot(outer, inner)
    config = _cached_config(kind, _serialize(outer), _serialize(inner))
    if len(_recent) >= _MAX_RECENT:
        _recent.clear()
    _recent[key] = snapshot, config, outer, inner
    return config


def _snapshot(*sections: Specs | None) -> Snapshot | None:
    snapshot = Snapshot()
    for features in sections:
        if features is None:
            continue
        if not isinstance(features, dict) or not all(map(specs.is_frozen, features.values())):
            return None
        snapshot.add_members(features.keys())
        snapshot.add_members(features.values())
        try:
            snapshot.add(map(tuple, map(specs.changeable, features.values())))
        except TypeError:
            return None  # Converting it will say what is wrong.
    return snapshot


@functools.lru_cache(maxsize=_MAX_REMEMBERED)
def _cached_config(kind: str, outer: _Section, inner: _Section) -> FrozenConfig:
    config = Config(kind=kind)
    config._add("features", outer)
    config._add("item_features" if kind == "example_list" else "feature_lists", inner)
    return config.freeze()


def _serialize(features: Specs | None) -> _Section:
    if features is not None and not isinstance(features, Mapping):
        raise InvalidSpecError(f"the features must be a dict, not a {type(features).__name__}")
    section = []
    for name, spec in (features or {}).items():
        try:
            section.append((name, specs.serialize(spec)))
        except (TypeError, ValueError, OverflowError) as cause:
            raise _invalid(name, cause) from cause
    return tuple(section)


def _invalid(name: Any, cause: object) -> InvalidSpecError:
    error = InvalidSpecError(f"feature {name!r}: {cause}")
    error.reason, error.feature = "invalid_config", name
    return error


def resolve(kind: str, outer: Source | None, inner: Specs | None = None) -> FrozenConfig | str:
    """The config that a parse method's arguments stand for."""
    if not isinstance(outer, (Config, str)):
        return cached_config(kind, outer, inner)
    if inner is not None:
        raise InvalidSpecError("a config holds all the features, so pass no others beside it")
    return registered.get(outer, outer) if isinstance(outer, str) else outer.freeze()


def check_kind(found: str, expected: str | None) -> None:
    if expected not in (None, found):
        raise InvalidSpecError(f"the config is of kind {found}, and this method parses {expected}")

"""Finds the config that a parse method's arguments stand for, as cheaply as it can."""

from __future__ import annotations

import weakref
from typing import Any, NamedTuple

from exparse.errors import InvalidSpecError
from exparse.specs import cache, features
from exparse.specs.config import Config, FrozenConfig, Section, Specs, serialize_section
from exparse.specs.snapshot import Snapshot

#: A dict of specs, a Config, or the name or ID of a config on a server.
Source = Specs | Config | str

#: The configs that this process last registered, by ID, to send to a replica that lacks one.
registered: cache.Cache[FrozenConfig] = cache.Cache(32 << 20)

# Every config that is alive, by its content.
_by_content: weakref.WeakValueDictionary[tuple[str, Section, Section], FrozenConfig] = (
    weakref.WeakValueDictionary()
)
# A config this large is kept alive by its largest spec, since few such would fit in the cache.
_LARGE_CONFIG_BYTES = 1 << 16


class _FromDicts(NamedTuple):
    """A config, by the ids of the dicts that it came from. It holds them, so their ids last."""

    config: FrozenConfig
    snapshot: Snapshot | None
    outer: Specs | None
    inner: Specs | None

    @property
    def memory_bytes(self) -> int:
        # A vocabulary's words take several times as much as Python objects.
        return self.config.memory_bytes + 6 * len(self.config.serialized)


def resolve(kind: str, outer: Source | None, inner: Specs | None = None) -> FrozenConfig | str:
    """The same config for the same features, so that its plan and its ID last between calls."""
    if isinstance(outer, (Config, str)):
        if inner is not None:
            raise InvalidSpecError("a config holds all the features, so pass no others beside it")
        return registered.get(outer) or outer if isinstance(outer, str) else outer.freeze()
    key = kind, id(outer), id(inner)
    last: Any = cache.shared.get(key)
    if last is not None and last.snapshot is not None and last.snapshot.holds():
        config: FrozenConfig = last.config
        return config
    # Only dicts that come a second time are worth a snapshot. It is taken before they are read.
    snapshot = None if last is None else _snapshot(outer, inner)
    config = _config_of(kind, outer, inner)
    cache.shared.put(key, _FromDicts(config, snapshot, outer, inner))
    return config


def _config_of(kind: str, outer: Specs | None, inner: Specs | None) -> FrozenConfig:
    content = kind, serialize_section(outer), serialize_section(inner)
    if (config := _by_content.get(content)) is None:
        config = _by_content[content] = Config.of_sections(*content).freeze()
    if len(config.serialized) > _LARGE_CONFIG_BYTES:
        own = [
            s
            for part in (outer, inner)
            for s in (part or {}).values()
            if isinstance(s, features.Spec)
        ]
        if own:
            max(own, key=lambda spec: len(spec.serialized)).retain(config)
    return config


def _snapshot(*sections: Specs | None) -> Snapshot | None:
    snapshot = Snapshot()
    for specs in sections:
        if specs is None:
            continue
        if not isinstance(specs, dict) or not all(map(features.is_frozen, specs.values())):
            return None
        snapshot.add_members(specs.keys())
        snapshot.add_members(specs.values())
        try:
            snapshot.add(map(tuple, map(features.changeable, specs.values())))
        except TypeError:
            return None  # Converting it will say what is wrong.
    return snapshot


def check_kind(found: str, expected: str | None) -> None:
    if expected not in (None, found):
        raise InvalidSpecError(f"the config is of kind {found}, and this method parses {expected}")

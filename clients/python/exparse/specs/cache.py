"""The one cache of what is made of specs. It is bounded in bytes."""

from __future__ import annotations

import contextlib
from collections import OrderedDict
from typing import Generic, Protocol, TypeVar

# A dict's slot, its key, and a few small objects.
_ENTRY_BYTES = 1024


class Weighed(Protocol):
    @property
    def memory_bytes(self) -> int:
        """About how much it keeps alive. That may grow while it is cached."""


T = TypeVar("T", bound=Weighed)


class Cache(Generic[T]):
    """Forgets the least recently used entries when one is added, but never the newest.

    It takes no lock, since a fork could inherit that held. A race only makes its count a little off
    until the next eviction.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._bytes = max_bytes, 0
        self._entries: OrderedDict[object, T] = OrderedDict()
        self._newest: T | None = None

    def get(self, key: object) -> T | None:
        try:
            self._entries.move_to_end(key)
            return self._entries[key]
        except KeyError:
            return None

    def put(self, key: object, entry: T) -> T:
        # An entry grows when it is first used, so it is counted when the next one comes.
        if self._newest is not None:
            self._bytes += _ENTRY_BYTES + self._newest.memory_bytes
        self._entries[key] = self._newest = entry
        self._entries.move_to_end(key)
        if self._bytes + entry.memory_bytes > self._max_bytes:
            self._evict(self._max_bytes * 3 // 4 - entry.memory_bytes)
        return entry

    def _evict(self, room: int) -> None:
        older = list(self._entries.copy().items())[:-1]
        self._bytes = sum(_ENTRY_BYTES + entry.memory_bytes for _, entry in older)
        for key, entry in older:
            if self._bytes <= room:
                break
            self._bytes -= _ENTRY_BYTES + entry.memory_bytes
            with contextlib.suppress(KeyError):
                del self._entries[key]


#: Serialized ``tf.io`` specs, configs by the dicts they came from, and the layouts of responses.
shared: Cache[Weighed] = Cache(32 << 20)

"""Calls through shared memory. The extension moves the bytes, and this module does the waiting."""

from __future__ import annotations

import asyncio
import os
import time
from typing import Any, Literal

from exparse import extension
from exparse.batch import Request
from exparse.outage import Outage

Transport = Literal["grpc", "shared_memory"]

# A signal that comes just before a wait is not seen until that wait is over.
_SLICE_SECONDS = 0.1


class SharedMemory:
    """A client's lanes to its server. Thread-safe, and usable on both sides of a fork."""

    def __init__(self, target: str, outage: Outage, wanted: bool) -> None:
        self.outage = outage
        #: The road that the last answered batch took.
        self.transport: Transport | None = None
        native = extension.find() if wanted else None
        self._lanes = native and native.SharedMemory(os.fsencode(target))

    def open(self, stream: bool) -> Link | None:
        """None if there is no shared memory to be had now."""
        call = self._lanes and self._lanes.open(stream)
        return None if call is None else Link(self, call)

    def close(self) -> None:
        """Breaks the links that are open, and allows no more."""
        if self._lanes:
            self._lanes.close()


class Link:
    """A call or a stream. What it receives is a batch's tensors or Error, or None if it broke."""

    def __init__(self, memory: SharedMemory, call: Any) -> None:
        self._memory, self._call = memory, call
        self.close = call.close

    def send(self, request: Request, timeout: float | None = None) -> None:
        self._call.send(request.fields, request.records, timeout)

    def flush(self) -> None:
        """Hands the rest of a long request to the server, unless that is slow to take it."""
        self._call.flush()

    def receive(self, timeout: float) -> Any:
        start, waited = time.monotonic(), 0.0
        while not self._call.wait(min(timeout - waited, _SLICE_SECONDS)):
            if (waited := time.monotonic() - start) >= timeout:
                return None
            self._memory.outage.note_silence(waited)
        return self._take()

    async def receive_later(self, timeout: float) -> Any:
        start = time.monotonic()
        await asyncio.sleep(0)  # A server that is always ahead must not keep the loop from others.
        while not self._call.wait(0):
            if (waited := time.monotonic() - start) >= timeout:
                return None
            self._memory.outage.note_silence(waited)
            await _readable(self._call.fileno(), min(timeout - waited, _SLICE_SECONDS))
        return self._take()

    def _take(self) -> Any:
        memory = self._memory
        try:
            if (tensors := self._call.take()) is None:
                return None
            memory.outage.note_answer()
        except extension.find().Failure as failure:
            tensors = memory.outage.note_failure(extension.error_in(failure))
        memory.transport = "shared_memory"
        return tensors


async def _readable(socket: int, seconds: float) -> None:
    """Returns when the socket is, or after so long."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    process = os.getpid()
    timer = loop.call_later(seconds, ready.set)
    loop.add_reader(socket, ready.set)
    try:
        await ready.wait()
    finally:
        timer.cancel()
        # A child of fork shares the loop's selector, and would take the socket from its parent.
        if process == os.getpid():
            loop.remove_reader(socket)

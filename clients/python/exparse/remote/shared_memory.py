"""Calls through shared memory. The extension moves the bytes, and this module does the waiting."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from exparse import extension
from exparse.errors import Error
from exparse.remote.batch import Request
from exparse.remote.outage import Outage

Transport = Literal["grpc", "shared_memory"]
LinkT = TypeVar("LinkT", bound="Link")

# A signal that comes just before a wait is not seen until that wait is over.
_SLICE_SECONDS = 0.1


class SharedMemory:
    """A client's connections to its server. Thread-safe, and usable on both sides of a fork."""

    def __init__(self, target: str, outage: Outage, wanted: bool) -> None:
        self.outage = outage
        #: The transport that the last answered batch took.
        self.transport: Transport | None = None
        wanted = wanted and extension.is_installed()
        self._connections = extension.native.SharedMemory(os.fsencode(target)) if wanted else None

    def open(self, kind: type[LinkT], stream: bool) -> LinkT | None:
        """None if there is no shared memory to be had now."""
        call = self._connections.open(stream) if self._connections else None
        return None if call is None else kind(self, call)

    def close(self) -> None:
        """Breaks the links that are open, and allows no more."""
        if self._connections:
            self._connections.close()


class Link:
    """A call or a stream. What it receives is a batch's tensors or Error, or None if it broke."""

    def __init__(self, memory: SharedMemory, call: Any) -> None:
        self._memory, self._call = memory, call

    def _take(self) -> Any:
        memory = self._memory
        try:
            if (tensors := self._call.take()) is None:
                return None
            memory.outage.note_answer()
        except Error as error:
            tensors = memory.outage.note_failure(error.with_traceback(None))
        memory.transport = "shared_memory"
        return tensors


class BlockingLink(Link):
    """Bytes move only inside its methods."""

    def call(self, request: Request, timeout: float) -> Any:
        """Sends one request, receives its answer, and closes."""
        try:
            self._call.send(request.fields, request.records, timeout)
            return self._wait(timeout)
        finally:
            self._call.close()

    # These two hand a stream's next batch over whole, to be parsed while the caller does its work.
    def send(self, request: Request) -> None:
        self._call.send(request.fields, request.records, None)
        self._call.flush()

    def receive(self, timeout: float) -> Any:
        if (answer := self._wait(timeout)) is not None:
            self._call.flush()
        return answer

    def close(self) -> None:
        self._call.close()

    def _wait(self, timeout: float) -> Any:
        start, waited = time.monotonic(), 0.0
        while not self._call.wait(min(timeout - waited, _SLICE_SECONDS)):
            if (waited := time.monotonic() - start) >= timeout:
                return None
            self._memory.outage.note_silence(waited)
        return self._take()


class AsyncLink(Link):
    """Bytes move whenever the event loop runs."""

    def __init__(self, memory: SharedMemory, call: Any) -> None:
        super().__init__(memory, call)
        self._watched: tuple[asyncio.AbstractEventLoop, int, int] | None = None
        self._waiter: asyncio.Event | None = None

    def send(self, request: Request, timeout: float | None = None) -> None:
        self._drive(self._call.send, request.fields, request.records, timeout)

    async def receive(self, timeout: float) -> Any:
        start = time.monotonic()
        await asyncio.sleep(0)  # A server that is always ahead must not keep the loop from others.
        while not self._drive(self._call.wait, 0):
            if (waited := time.monotonic() - start) >= timeout:
                return None
            self._memory.outage.note_silence(waited)
            self._waiter = waiter = asyncio.Event()
            pause = min(timeout - waited, _SLICE_SECONDS)
            timer = asyncio.get_running_loop().call_later(pause, waiter.set)
            try:
                await waiter.wait()
            finally:
                timer.cancel()
        return self._take()

    def close(self) -> None:
        self._drive(self._call.close)

    def _on_control(self) -> None:
        self._drive(self._call.step)
        if self._waiter is not None:
            self._waiter.set()

    def _drive(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Any of the call's methods may close its socket, so the loop lets go of that meanwhile."""
        watched, self._watched = self._watched, None
        # A child of fork shares its parent's selector, and must take nothing out of that.
        if watched is not None and watched[2] == os.getpid():
            watched[0].remove_reader(watched[1])
        outcome = method(*arguments)
        if (socket := self._call.fileno()) >= 0:
            self._watched = asyncio.get_running_loop(), socket, os.getpid()
            self._watched[0].add_reader(socket, self._on_control)
        return outcome

"""Keeps gRPC out of the way of ``fork``.

A child gets gRPC's locks and sockets but none of its threads, and even a new channel can hang
there. So every channel is closed before a fork, which stops gRPC, and each process opens its own on
its next call. A call that does not end in time is cancelled first, and the parent sends it again.

An asyncio call cannot finish ending while its loop is held up, as it may be by the fork itself, so
gRPC then runs on. The child refuses all calls, and never touches what it inherited, since the
parent is still using those sockets.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import threading
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from exparse.errors import ForkError

_CALLS_END_SECONDS = 0.25
# Time only for gRPC to finish its own part of a call.
_HELD_UP_SECONDS = 0.05
_GRPC_STOPS_SECONDS = 1.0
# How the names of gRPC's threads begin.
_GRPC_THREADS = ("grpc", "event_engine", "lifeguard", "timer_manager", "default-ex", "resolver-ex")


class Holder(Protocol):
    """Holds a gRPC channel."""

    calls: dict[Any, Any]

    def is_held_up(self) -> bool:
        """True if a call needs an event loop that cannot run until the fork is over."""

    def interrupt(self) -> None:
        """Cancels the calls in flight, in such a way that they are retried."""

    def suspend(self) -> None:
        """Closes the gRPC channel until the next call."""


#: Held to open a channel, to start a call, and across a fork.
lock = threading.RLock()
_holders: weakref.WeakSet[Holder] = weakref.WeakSet()
_grpc_started = False
_busy_at_fork = False
_inherited_calls = False


def track(holder: Holder) -> None:
    """Notes that `holder` is about to open a channel. The caller holds `lock`."""
    global _grpc_started
    _grpc_started = True
    _holders.add(holder)


def is_usable() -> bool:
    """False in a process that was forked during a call, and in its descendants."""
    return not _inherited_calls


def check() -> None:
    if _inherited_calls:
        raise ForkError(
            "this process was forked while a call was in flight or gRPC's asyncio API was in use, "
            "and gRPC cannot survive that; fork while every client is idle, or start processes "
            'with "spawn" or "forkserver"'
        )


def _wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.001)
    return met


def _grpc_has_stopped() -> bool:
    """gRPC stops in the background, and only its threads show when. Without /proc, never true."""
    with contextlib.suppress(OSError):
        return not any(
            (thread / "comm").read_text(errors="replace").startswith(_GRPC_THREADS)
            for thread in Path("/proc/self/task").iterdir()
        )
    return False


def _asyncio_poller_runs() -> bool:
    """It runs while any object of ``grpc.aio`` exists, and to gRPC is like a call in flight."""
    return any("_poll_wrapper" in thread.name for thread in threading.enumerate())


def _before() -> None:
    global _busy_at_fork, _grpc_started
    lock.acquire()
    if _inherited_calls or not _grpc_started:
        return
    _busy_at_fork = True
    holders = list(_holders)
    patience = _HELD_UP_SECONDS if any(h.is_held_up() for h in holders) else _CALLS_END_SECONDS

    def idle() -> bool:
        return not any(holder.calls for holder in holders)

    if interrupted := not _wait_until(idle, patience):
        # Even a child that makes no call needs this. gRPC would fail the pending calls there, and
        # crash in waking the threads that were waiting for them.
        for holder in holders:
            holder.interrupt()
        if not _wait_until(idle, patience):
            return
    for holder in holders:
        holder.suspend()
    if _asyncio_poller_runs():
        gc.collect()  # A call that was cancelled or failed is in a cycle with its exception.
        if _asyncio_poller_runs():
            return
    # It runs on if another library has a channel, and its own fork handlers then have to do. After
    # an interruption it may also be running on with what is left of a call, which they cannot mend.
    if _wait_until(_grpc_has_stopped, _GRPC_STOPS_SECONDS) or not interrupted:
        _busy_at_fork = _grpc_started = False


def _after_in_child() -> None:
    global _inherited_calls
    if _busy_at_fork:
        _inherited_calls = True
        # A reference that is never dropped, so that none of gRPC's destructors runs, even at exit.
        # They would wait for threads that only the parent has.
        inherited = [o for o in gc.get_objects() if str(type(o).__module__).startswith("grpc.")]
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
    lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before, after_in_parent=lock.release, after_in_child=_after_in_child
    )

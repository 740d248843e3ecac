"""A gRPC channel that follows its certificate files, and is opened anew after a fork."""

from __future__ import annotations

import asyncio
import os
import ssl
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from exparse import errors
from exparse.remote import fork
from exparse.remote.batch import ClientState
from exparse.remote.metadata import Metadata
from exparse.remote.outage import Outage
from exparse.remote.shared_memory import SharedMemory

_SERVICE = "/exparse.v1.ParserService/"
_UNARY_METHODS = ("Parse", "RegisterConfig", "GetConfig", "ListConfigs")
_REFRESH_SECONDS = 1.0
_OPTIONS: list[tuple[str, Any]] = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),  # Ours do the job, with no second copy of each request.
    # A sidecar is back within moments, and gRPC would wait up to two minutes.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.dns_min_time_between_resolutions_ms", 2000),
    # A replica that has frozen, or whose machine is gone, keeps its connection open.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    # Responses are large, and gRPC would grow these only by probing.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 4 << 20),
    ("grpc.http2.max_frame_size", 1 << 20),
]


@dataclass(frozen=True)
class Tls:
    """PEM files for TLS. They are read again when they change.

    Parameters
    ----------
    ca
        Who may have signed the server's certificate.
    cert, key
        The client's own certificate and key, for mutual TLS.
    server_name
        The name to expect in the server's certificate, if not the target's host.
    """

    ca: str | os.PathLike[str]
    cert: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None
    server_name: str | None = None

    def __post_init__(self) -> None:
        if not self.ca:
            raise ValueError("TLS needs the CA of the server")
        if bool(self.cert) != bool(self.key):
            raise ValueError("a TLS certificate and its key must be given together")

    def read(self) -> tuple[bytes | None, ...]:
        return tuple(Path(p).read_bytes() if p else None for p in (self.ca, self.key, self.cert))

    def check(self) -> None:
        """Raises OSError for unusable files, which gRPC would only fail to connect with."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.ca)
        if self.cert:
            context.load_cert_chain(self.cert, self.key, password="")


def _runs_on_another_thread(loop: asyncio.AbstractEventLoop) -> bool:
    try:
        return loop is not asyncio.get_running_loop() and loop.is_running()
    except RuntimeError:
        return loop.is_running()


class Channel:
    """It opens on first use, and so does a pickled copy."""

    def __init__(
        self,
        target: str,
        tls: Tls | None,
        shared_memory: bool,
        metadata: Metadata,
        aio: bool = False,
    ) -> None:
        self._api, self._target, self._tls = grpc.aio if aio else grpc, target, tls
        self._pems = tls.read() if tls else ()
        if tls:
            tls.check()
        self._aio, self._wants_shared_memory = aio, shared_memory
        self.outage = Outage(target)
        self.client = ClientState(metadata)
        self.shared_memory = SharedMemory(target, self.outage, shared_memory and not tls)
        #: The calls in flight. Whoever starts one removes it when gRPC is done with it. For
        #: asyncio the key is the call's task, and the value is gRPC's call.
        self.calls: dict[Any, Any] = {}
        self._next_refresh = time.monotonic() + _REFRESH_SECONDS
        self._methods: dict[str, Any] = {}
        self._closed = False
        self._channel: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Channel, (
            self._target,
            self._tls,
            self._wants_shared_memory,
            self.client.metadata,
            self._aio,
        )

    def method(self, name: str, call: object) -> Any:
        """The callable for a method of the service, from bytes to bytes. Adds to `calls`."""
        with fork.lock:
            self.check_usable()
            if (self._tls and self._refresh(self._tls)) or self._channel is None:
                self._open()
            self.calls[call] = None
            return self._methods[name]

    def check_usable(self) -> None:
        if self._closed:
            raise errors.ClosedError("the client is closed") from None
        fork.check()

    def note_answer(self, method: str) -> None:
        self.outage.note_answer()
        if method.startswith("Parse"):
            self.shared_memory.transport = "grpc"

    def obstacle(self, method: str, timeout: float) -> errors.Error | None:
        """Why gRPC cannot take a call that shared memory did not answer, if it cannot."""
        error: errors.Error
        if self._closed:
            return None
        if timeout <= 0:
            error = errors.DeadlineExceededError()
            error.code = "DEADLINE_EXCEEDED"
        elif (
            method == "Parse"
            and self.shared_memory.transport == "shared_memory"
            and not fork.is_usable()
        ):
            error = errors.UnavailableError("it offers no shared memory now, and a fork broke gRPC")
            error.code = "UNAVAILABLE"
        else:
            return None
        return self.outage.note_failure(error)

    def failure(self, call: Any) -> errors.Error:
        """The exception for a ``grpc.RpcError``. Raises instead if `detach` was the cause."""
        self.check_usable()
        return self.outage.note_failure(errors.from_call(call))

    def detach(self, closer: object) -> Any:
        """Gives up the gRPC channel, if there is one to close, and adds `closer` to `calls`."""
        with fork.lock:
            self._closed = True
            self.shared_memory.close()
            if not fork.is_usable():
                return None
            self.calls[closer] = None
            return self._release()

    def is_held_up(self) -> bool:
        tasks = [call for call in self.calls.copy() if isinstance(call, asyncio.Task)]
        return not all(_runs_on_another_thread(task.get_loop()) for task in tasks)

    def interrupt(self) -> None:
        if not self._aio:
            self.suspend()
            return
        for task, call in self.calls.copy().items():
            if call is None or (loop := task.get_loop()).is_closed():
                continue
            if _runs_on_another_thread(loop):
                loop.call_soon_threadsafe(call.cancel)
            else:
                call.cancel()

    def suspend(self) -> None:
        if (channel := self._release()) is None:
            return
        if self._aio:
            # This thread may be running a loop already, and then cannot run another.
            closer = threading.Thread(target=asyncio.run, args=[channel.close()])
            closer.start()
            closer.join()
        else:
            channel.close()

    def _release(self) -> Any:
        self.outage.stop_timer()
        channel, self._channel, self._methods = self._channel, None, {}
        return channel

    def _refresh(self, tls: Tls) -> bool:
        if time.monotonic() < self._next_refresh:
            return False
        self._next_refresh = time.monotonic() + _REFRESH_SECONDS
        try:
            if (pems := tls.read()) == self._pems:
                return False
            tls.check()
        except OSError:
            return False  # The files are half rotated, and the old ones still serve.
        self._pems = pems
        return True

    def _open(self) -> None:
        fork.track(self)
        self.outage.start_timer(self.calls)
        options = list(_OPTIONS)
        if self._tls and self._tls.server_name:
            options.append(("grpc.ssl_target_name_override", self._tls.server_name))
        elif self._target.startswith("unix:"):
            options.append(("grpc.default_authority", "localhost"))
        if self._tls:
            credentials = grpc.ssl_channel_credentials(*self._pems)
            channel = self._api.secure_channel(self._target, credentials, options)
        else:
            channel = self._api.insecure_channel(self._target, options)
        methods = {name: channel.unary_unary(_SERVICE + name) for name in _UNARY_METHODS}
        methods["ParseStream"] = channel.stream_stream(_SERVICE + "ParseStream")
        # The calls on an earlier channel keep it alive until they end.
        self._methods, self._channel = methods, channel

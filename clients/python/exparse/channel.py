"""A gRPC channel that follows its certificate files."""

from __future__ import annotations

import os
import ssl
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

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


class Channel:
    """It opens on first use, and so does a pickled copy."""

    def __init__(self, target: str, tls: Tls | None, aio: bool = False) -> None:
        self._api, self._target, self._tls = grpc.aio if aio else grpc, target, tls
        self._pems = tls.read() if tls else ()
        if tls:
            tls.check()
        self._lock = threading.Lock()
        self._next_refresh = time.monotonic() + _REFRESH_SECONDS
        self._methods: dict[str, Any] = {}
        self._closed = False
        self._channel: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Channel, (self._target, self._tls, self._api is grpc.aio)

    def method(self, name: str) -> Any:
        """The callable for a method of the service, from bytes to bytes."""
        with self._lock:
            if self._closed:
                raise ValueError("the client is closed")
            if (self._tls and self._refresh(self._tls)) or self._channel is None:
                self._open()
            return self._methods[name]

    def detach(self) -> Any:
        """Gives up the gRPC channel, if one was opened, for the caller to close."""
        with self._lock:
            self._closed = True
            return self._channel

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
        # The calls on an earlier channel keep it alive until they end.
        options = list(_OPTIONS)
        if self._tls and self._tls.server_name:
            options.append(("grpc.ssl_target_name_override", self._tls.server_name))
        elif self._target.startswith("unix:"):
            options.append(("grpc.default_authority", "localhost"))
        if self._tls:
            credentials = grpc.ssl_channel_credentials(*self._pems)
            self._channel = self._api.secure_channel(self._target, credentials, options)
        else:
            self._channel = self._api.insecure_channel(self._target, options)
        self._methods = {
            name: self._channel.unary_unary(_SERVICE + name) for name in _UNARY_METHODS
        }
        self._methods["ParseStream"] = self._channel.stream_stream(_SERVICE + "ParseStream")

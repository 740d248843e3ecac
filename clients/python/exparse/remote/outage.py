"""Says in plain words why a server does not answer: once in the log, and in each error."""

from __future__ import annotations

import logging
import re
import threading
import time
from collections.abc import Sized

from exparse.errors import DeadlineExceededError, Error, UnavailableError

_log = logging.getLogger("exparse")
# A restart that is over sooner is not worth a warning.
_FAILING_SECONDS = 0.5
_SILENT_SECONDS = 2.0

# What to look for in gRPC's message, and what it means. The match is shown beside the meaning.
_CAUSES = {
    r"(DNS resolution failed|errors resolving|address lookup failed).*": "name not resolved",
    r"No such file or directory|Not a directory": "no such socket",
    r"Connection refused": "connection refused, so nothing is listening there",
    r"Permission denied|Operation not permitted": "permission denied",
    r"No route to host|Network is unreachable": "the host is unreachable",
    r"(\b(ssl|tls)[ _]|\bPeer name|\bHostname Verif|Custom verif).*": "the TLS handshake failed",
    r"(Connection )?timed out|Timeout occurred": "the connection timed out",
    r"Socket closed|Connection reset by peer|Broken pipe|End of TCP stream|Handshake read failed": (
        "the server closed the connection, as it does if it stops or if the two disagree on TLS"
    ),
    r"Trying to connect an http1\.x server": "that port does not speak gRPC",
}


def plain_cause(message: str, target: str) -> str:
    """The cause in gRPC's `message` about a failed connection."""
    detail = message.rpartition("last error: ")[2]
    # A socket's path may hold any of the words that are looked for.
    searched = detail.replace(target, "") if target.startswith("unix") else detail
    for pattern, cause in _CAUSES.items():
        if found := re.search(pattern, searched, re.IGNORECASE):
            return f"{cause} ({found[0]})"
    return detail


class Outage:
    """Follows the outcomes of one client's calls, and warns once until the server next answers."""

    def __init__(self, target: str) -> None:
        self._target = target
        self._since: float | None = None
        self._cause: str | None = None
        self._unsaid = [True]  # A list, since only one of several threads can pop it.
        self._timer: threading.Timer | None = None
        self._answered = False

    def start_timer(self, calls: Sized) -> None:
        """Warns if `calls` have no outcome soon, on a connection that neither opens nor fails."""
        self.stop_timer()
        self._answered = False
        self._timer = timer = threading.Timer(_SILENT_SECONDS, self._check_calls, [calls])
        timer.daemon = True
        timer.start()

    def stop_timer(self) -> None:
        if timer := self._timer:
            self._timer = None
            timer.cancel()

    def _check_calls(self, calls: Sized) -> None:
        if calls:
            self.note_silence(_SILENT_SECONDS)

    def note_silence(self, seconds: float) -> None:
        """A call has had no outcome for so long. It may just be a long one, after the first."""
        if seconds >= _SILENT_SECONDS and not self._answered:
            self._warn("no answer yet")

    def note_answer(self) -> None:
        self.stop_timer()
        self._since, self._cause, self._unsaid, self._answered = None, None, [True], True

    def note_failure(self, error: Error) -> Error:
        """Returns `error`, reworded if it came from gRPC and not from the server."""
        if error.code == "CANCELLED":
            return error  # A fork does this, and it says nothing of the server.
        self.stop_timer()
        if isinstance(error, DeadlineExceededError) and error.reason is None:
            earlier = f"; before that: {self._cause}" if self._cause else ""
            error.args = (f"the server at {self._target} did not answer in time{earlier}",)
        elif isinstance(error, UnavailableError):
            self._cause = cause = str(error)
            if error.reason is None:
                self._cause = cause = plain_cause(cause, self._target)
                error.args = (f"cannot reach the server at {self._target}: {cause}",)
            self._since = since = self._since or time.monotonic()
            if time.monotonic() - since >= _FAILING_SECONDS:
                self._warn(cause)
        else:
            self.note_answer()
        return error

    def _warn(self, cause: str) -> None:
        try:
            self._unsaid.pop()
        except IndexError:
            return
        _log.warning("waiting for the exparse server at %s: %s", self._target, cause)

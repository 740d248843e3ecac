"""The bookkeeping of a stream, apart from how it waits."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from exparse.errors import (
    ClosedError,
    DeadlineExceededError,
    Error,
    ForkError,
    UnavailableError,
    UnknownConfigError,
)
from exparse.parsing.records import Options, Records
from exparse.remote import operations
from exparse.remote.batch import Batch, ClientState, Request, seconds
from exparse.remote.metadata import Metadata
from exparse.specs.resolve import Source, resolve


class Link(Protocol):
    """One stream to the server, by either transport."""

    def send(self, request: Request) -> None:
        """Queues a request, and does not wait for its answer."""

    def close(self) -> None: ...


class Pipeline:
    """Gives each batch exactly one outcome, in order, however often the stream breaks."""

    def __init__(
        self,
        open_link: Callable[[Metadata], Link],
        source: Source,
        in_flight: int,
        options: Options,
        timeout: float,
        client: ClientState,
    ) -> None:
        if in_flight < 1:
            raise ValueError("in_flight must be at least 1")
        self.timeout = seconds(options.get("timeout"), timeout)
        self._open_link, self._in_flight, self._options = open_link, in_flight, options
        self._metadata = client.metadata.updated(options.get("metadata"))
        self._config, self._client = resolve("example", source), client
        self._pending: deque[Batch] = deque()
        self._link: Link | None = None
        self._resend_config = False
        #: What ended the source of batches. It waits until those already sent are answered.
        self.end: Exception | None = None

    def __len__(self) -> int:
        return len(self._pending)

    @property
    def full(self) -> bool:
        return len(self._pending) >= self._in_flight

    def link(self) -> Any:
        """The open call. A new one is first sent the unanswered batches."""
        if self._link is None:
            self._link, self._resend_config = self._open_link(self._metadata), True
            for batch in self._pending:
                self._send(self._link, batch)
        return self._link

    def _send(self, link: Link, batch: Batch) -> None:
        link.send(batch.encode(with_config=self._resend_config))
        self._resend_config = False

    def add(self, records: Records) -> None:
        batch = Batch(self._config, records, self._options, self._client, metadata=self._metadata)
        self._send(self.link(), batch)
        self._pending.append(batch)

    def settle(
        self, answer: Any, waiting_since: float, return_errors: bool
    ) -> operations.Operation[Any]:
        """The oldest batch's result, given its response or Error, or None if the link has ended.

        Whatever goes wrong, a unary call settles it: that waits for a server, backs off, and
        resends the config. The stream then goes on behind it.
        """
        batch = self._pending.popleft()
        remaining = waiting_since + self.timeout - time.monotonic()
        try:
            if answer is None:
                self.close()
                if remaining <= 0:
                    raise DeadlineExceededError("the server did not answer the batch in time")
            else:
                try:
                    if isinstance(answer, Error):
                        raise answer
                    return batch.decode(answer)
                except UnknownConfigError:
                    self._resend_config = True  # The unary call may reach another replica.
                except UnavailableError:
                    pass
                except Error as refusal:
                    if not batch.note_refusal(refusal):
                        raise
            return (yield from operations.parse(batch, remaining))
        except Error as error:
            # These two are no fault of the batch, and every later one would fail as well.
            if return_errors and not isinstance(error, ClosedError | ForkError):
                return error
            raise

    def raise_if_source_failed(self) -> None:
        if self.end and not isinstance(self.end, StopIteration | StopAsyncIteration):
            raise self.end

    def close(self) -> None:
        if self._link is not None:
            self._link.close()
            self._link = None

"""The blocking client."""

from __future__ import annotations

import contextlib
import os
import queue
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import grpc

from exparse import errors
from exparse.parsing.records import GivenMetadata, Options, Records
from exparse.remote.batch import TIMEOUT, Request, seconds
from exparse.remote.channel import Channel, Tls
from exparse.remote.metadata import Metadata
from exparse.remote.methods import Methods
from exparse.remote.operations import Call, ConfigInfo, Operation, advance
from exparse.remote.pipeline import Link, Pipeline
from exparse.remote.shared_memory import BlockingLink
from exparse.results.features import Features, Parts
from exparse.specs.config import Config
from exparse.specs.resolve import Source

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Client(Methods[Features, Parts, str, Config, list[ConfigInfo]]):
    """A connection to exparse. Thread-safe, and usable on both sides of a fork.

    Parameters
    ----------
    target
        "unix:PATH", "HOST:PORT" or any other gRPC target. Calls go in turn to each of its
        addresses.
    timeout
        Seconds for each call, retries included. Until they pass, the client waits for a server
        that is starting, restarting or overloaded.
    tls
        None for plaintext.
    shared_memory
        Whether batches go through shared memory when the server offers it.
    caller
        Who is calling. The server counts and logs failed batches under this name.
    metadata
        Further gRPC metadata for every call, as a dict or as pairs.
    """

    def __init__(
        self,
        target: str,
        *,
        timeout: float = TIMEOUT,
        tls: Tls | None = None,
        shared_memory: bool = True,
        caller: str | None = None,
        metadata: GivenMetadata = None,
    ) -> None:
        self._channel = Channel(target, tls, shared_memory, Metadata.of_client(caller, metadata))
        self._timeout = seconds(timeout, TIMEOUT)

    def stream(
        self,
        batches: Iterable[Records],
        features: Source,
        *,
        in_flight: int = 4,
        return_errors: bool = False,
        **options: Unpack[Options],
    ) -> Iterator[Any]:
        """Parses batches on one stream, and yields one result for each, in order.

        It takes up to `in_flight` batches before it yields the first result. For other records than
        Examples, pass a Config or a name as `features`. A batch that fails raises its Error or,
        with `return_errors`, yields it, and the stream goes on.

        >>> for result in client.stream(batches, features):
        ...     train_on(result)
        """
        pipeline = Pipeline(
            self._open_link,
            features,
            in_flight,
            options,
            self._timeout,
            self._channel.client,
        )
        source: Iterator[Records] | None = iter(batches)
        with contextlib.closing(pipeline):
            while source is not None or pipeline:
                try:
                    while source is not None and not pipeline.full:
                        pipeline.add(next(source))
                except Exception as end:
                    source, pipeline.end = None, end
                    continue
                start = time.monotonic()
                answer = pipeline.link().receive(pipeline.timeout)
                yield self._run(pipeline.settle(answer, start, return_errors))
        pipeline.raise_if_source_failed()

    def close(self) -> None:
        """Ends the calls in flight, which raise ClosedError, as later ones do."""
        closer = object()
        try:
            if channel := self._channel.detach(closer):
                channel.close()
        finally:
            self._channel.calls.pop(closer, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open_link(self, metadata: Metadata) -> Link:
        return self._channel.shared_memory.open(BlockingLink, True) or _GrpcLink(
            self._channel, metadata
        )

    def _run(self, operation: Operation[Any]) -> Any:
        try:
            step = next(operation)
            while True:
                step = advance(operation, self._perform(step))
        except StopIteration as done:
            return done.value

    def _perform(self, step: Call | float) -> Any:
        if not isinstance(step, Call):
            time.sleep(step)
            return None
        channel, call, start = self._channel, object(), time.monotonic()
        link = step.method == "Parse" and channel.shared_memory.open(BlockingLink, False)
        if link and (answer := link.call(step.request, step.timeout)) is not None:
            return answer
        timeout = start + step.timeout - time.monotonic()
        if obstacle := channel.obstacle(step.method, timeout):
            return obstacle
        metadata = (step.request.metadata or channel.client.metadata).pairs or None
        try:
            response = channel.method(step.method, call)(
                step.request.join(), timeout=timeout, metadata=metadata
            )
        except grpc.RpcError as failure:
            return channel.failure(failure)
        except ValueError as refusal:
            # That is how gRPC refuses a channel that `close` or a fork has just closed.
            channel.check_usable()
            return errors.UnavailableError(str(refusal))
        finally:
            channel.calls.pop(call, None)
        channel.note_answer(step.method)
        return response


class _GrpcLink:
    """A ParseStream call, which a thread opens and reads.

    gRPC's own read has no timeout. And a KeyboardInterrupt, which only the main thread gets, could
    leave a call half opened, so that closing its channel would wait for it forever.
    """

    def __init__(self, channel: Channel, metadata: Metadata) -> None:
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._responses: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._unanswered = 0
        self._call: Any = None
        self._abandoned = False
        self._process = os.getpid()
        # The first request starts it, by when there is an owner to close the link.
        self._reader: threading.Thread | None = threading.Thread(
            target=self._read, args=[channel, metadata], daemon=True
        )

    def _read(self, channel: Channel, metadata: Metadata) -> None:
        try:
            # The unary call that settles the batch will meet the same failure, and report it.
            with contextlib.suppress(grpc.RpcError, errors.Error, ValueError):
                self._call = channel.method("ParseStream", self)(
                    iter(self._requests.get, None), metadata=metadata.pairs
                )
                if self._abandoned:
                    self._call.cancel()
                for response in self._call:
                    channel.note_answer("ParseStream")
                    self._responses.put(response)
        finally:
            self._call = None
            self._requests.put(None)
            channel.calls.pop(self, None)
            self._responses.put(None)

    def send(self, request: Request) -> None:
        self._unanswered += 1
        self._requests.put(request.join())
        if reader := self._reader:
            self._reader = None
            reader.start()

    def receive(self, timeout: float) -> bytes | None:
        if self._process != os.getpid():
            return None
        try:
            response = self._responses.get(timeout=timeout)
        except queue.Empty:
            return None
        self._unanswered -= response is not None
        return response

    def close(self) -> None:
        self._requests.put(None)
        if self._unanswered and self._process == os.getpid():
            self._abandoned = True
            if call := self._call:
                call.cancel()

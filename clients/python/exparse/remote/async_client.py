"""The asyncio client."""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterable, AsyncIterator, Coroutine, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import grpc

from exparse import errors
from exparse.parsing.records import GivenMetadata, Options, Records
from exparse.remote import fork
from exparse.remote.batch import TIMEOUT, Request, seconds
from exparse.remote.channel import Channel, Tls
from exparse.remote.metadata import Metadata
from exparse.remote.methods import Methods
from exparse.remote.operations import Call, ConfigInfo, Operation, advance
from exparse.remote.pipeline import Link, Pipeline
from exparse.remote.shared_memory import AsyncLink
from exparse.results.features import Features, Parts
from exparse.specs.config import Config
from exparse.specs.resolve import Source

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

T = TypeVar("T")
Later = Coroutine[Any, Any, T]
# gRPC reports the end of a cancelled call to the loop a moment later, and there is nothing to await
# for that. If the loop has closed by then, older releases log an error and never free the call.
_CANCELLED_CALLS_SECONDS = 0.02


class AsyncClient(
    Methods[Later[Features], Later[Parts], Later[str], Later[Config], Later[list[ConfigInfo]]]
):
    """`Client` for asyncio, with the same arguments and methods. Use it on one event loop.

    >>> async with AsyncClient("unix:/run/exparse/exparse.sock") as client:
    ...     result = await client.parse_example(records, features)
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
        self._channel = Channel(
            target, tls, shared_memory, Metadata.of_client(caller, metadata), aio=True
        )
        self._timeout = seconds(timeout, TIMEOUT)

    async def stream(
        self,
        batches: Iterable[Records] | AsyncIterable[Records],
        features: Source,
        *,
        in_flight: int = 4,
        return_errors: bool = False,
        **options: Unpack[Options],
    ) -> AsyncIterator[Any]:
        """As `Client.stream`, for ``async for``."""
        pipeline = Pipeline(
            self._open_link,
            features,
            in_flight,
            options,
            self._timeout,
            self._channel.client,
        )
        source: AsyncIterator[Records] | None = _iterate(batches)
        with contextlib.closing(pipeline):
            while source is not None or pipeline:
                try:
                    while source is not None and not pipeline.full:
                        pipeline.add(await anext(source))
                except Exception as end:
                    source, pipeline.end = None, end
                    continue
                start = time.monotonic()
                answer = await pipeline.link().receive(pipeline.timeout)
                yield await self._run(pipeline.settle(answer, start, return_errors))
        pipeline.raise_if_source_failed()

    async def close(self) -> None:
        """Ends the calls in flight, which raise ClosedError, as later ones do."""
        closer = object()
        try:
            if channel := self._channel.detach(closer):
                tasks = [call for call in self._channel.calls if isinstance(call, asyncio.Task)]
                for task in tasks:
                    task.cancel()
                await channel.close()
                if tasks:
                    await asyncio.wait(tasks)
                    await asyncio.sleep(_CANCELLED_CALLS_SECONDS)
        finally:
            self._channel.calls.pop(closer, None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _open_link(self, metadata: Metadata) -> Link:
        return self._channel.shared_memory.open(AsyncLink, True) or _GrpcLink(
            self._channel, metadata
        )

    async def _run(self, operation: Operation[Any]) -> Any:
        try:
            step = next(operation)
            while True:
                step = advance(operation, await self._perform(step))
        except StopIteration as done:
            return done.value

    async def _perform(self, step: Call | float) -> Any:
        if not isinstance(step, Call):
            return await asyncio.sleep(step)
        start = time.monotonic()
        if step.method == "Parse" and (link := self._channel.shared_memory.open(AsyncLink, False)):
            with contextlib.closing(link):
                link.send(step.request, step.timeout)
                if (answer := await link.receive(step.timeout)) is not None:
                    return answer
        step = step._replace(timeout=start + step.timeout - time.monotonic())
        if obstacle := self._channel.obstacle(step.method, step.timeout):
            return obstacle
        task = _start(self._channel, self._call(step))
        try:
            await asyncio.wait([task])
        finally:
            _cancel(task)
        if task.cancelled():
            self._channel.check_usable()
            return errors.UnavailableError("the call was cancelled for a fork")
        return task.result()

    async def _call(self, step: Call) -> Any:
        channel = self._channel
        metadata = step.request.metadata or channel.client.metadata
        try:
            call = await _open(
                channel, step.method, metadata, step.request.join(), timeout=step.timeout
            )
            response = await call
        except grpc.RpcError as failure:
            return channel.failure(failure)
        channel.note_answer(step.method)
        return response


def _start(channel: Channel, call: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Runs a gRPC call in a task of its own, apart from the caller's.

    gRPC can swallow the cancellation of a task that awaits it, and raises CancelledError in one
    that nobody cancelled when its channel is closed.
    """

    def finish(task: asyncio.Task[T]) -> None:
        channel.calls.pop(task, None)
        # A caller that was cancelled will not come for the exception. And a CancelledError that is
        # left in the task would keep gRPC's call alive.
        with contextlib.suppress(asyncio.CancelledError):
            task.exception()

    task = asyncio.create_task(call)
    task.add_done_callback(finish)
    return task


async def _open(
    channel: Channel, method: str, metadata: Metadata, *request: bytes, timeout: float | None = None
) -> Any:
    """Starts the gRPC call of a task that `_start` made."""
    # A fork on another thread holds the lock while it waits for this loop to end its calls.
    while not fork.lock.acquire(blocking=False):
        await asyncio.sleep(0.001)
    try:
        task = asyncio.current_task()
        call = channel.calls[task] = channel.method(method, task)(
            *request, timeout=timeout, metadata=metadata.pairs
        )
    finally:
        fork.lock.release()
    return call


def _cancel(task: asyncio.Task[Any]) -> None:
    if fork.is_usable():  # Otherwise the call is the parent's.
        task.cancel()


async def _iterate(items: Iterable[T] | AsyncIterable[T]) -> AsyncIterator[T]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item


class _GrpcLink:
    """A ParseStream call. One task writes and another reads, so neither waits on the other."""

    def __init__(self, channel: Channel, metadata: Metadata) -> None:
        self._requests: asyncio.Queue[bytes] = asyncio.Queue()
        self._responses: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._process = os.getpid()
        self._reader = _start(channel, self._read(channel, metadata))
        self._reader.add_done_callback(lambda _: self._responses.put_nowait(None))

    async def _read(self, channel: Channel, metadata: Metadata) -> None:
        # The unary call that settles the batch will meet the same failure, and report it.
        with contextlib.suppress(grpc.RpcError, errors.Error):
            call = await _open(channel, "ParseStream", metadata)
            writer = asyncio.create_task(self._write(call))
            try:
                while isinstance(response := await call.read(), bytes):
                    channel.note_answer("ParseStream")
                    self._responses.put_nowait(response)
            finally:
                writer.cancel()
                call.cancel()

    async def _write(self, call: Any) -> None:
        with contextlib.suppress(grpc.RpcError, asyncio.InvalidStateError):
            while not call.done():
                await call.write(await self._requests.get())

    def send(self, request: Request) -> None:
        self._requests.put_nowait(request.join())

    async def receive(self, timeout: float) -> bytes | None:
        if self._process != os.getpid():
            return None
        # Before Python 3.12, `wait_for` loses a cancellation that comes together with the result.
        timer = asyncio.get_running_loop().call_later(timeout, self._responses.put_nowait, None)
        try:
            return await self._responses.get()
        finally:
            timer.cancel()

    def close(self) -> None:
        _cancel(self._reader)

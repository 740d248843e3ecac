"""The asyncio client."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncIterable, AsyncIterator, Coroutine, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import grpc

from exparse import errors
from exparse.batch import TIMEOUT, Options, Records, Source, seconds
from exparse.channel import Channel, Tls
from exparse.config import Config
from exparse.methods import Methods
from exparse.operations import Call, ConfigInfo, Operation, advance
from exparse.pipeline import Pipeline
from exparse.results import Features, Parts

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

T = TypeVar("T")
Later = Coroutine[Any, Any, T]


class AsyncClient(
    Methods[Later[Features], Later[Parts], Later[str], Later[Config], Later[list[ConfigInfo]]]
):
    """`Client` for asyncio, with the same arguments and methods. Use it on one event loop.

    >>> async with AsyncClient("unix:/run/exparse/exparse.sock") as client:
    ...     result = await client.parse_example(records, features)
    """

    def __init__(self, target: str, *, timeout: float = TIMEOUT, tls: Tls | None = None) -> None:
        self._channel, self._timeout = Channel(target, tls, aio=True), seconds(timeout, TIMEOUT)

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
            lambda: _Link(self._channel), features, in_flight, options, self._timeout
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
        if channel := self._channel.detach():
            await channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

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
        try:
            return await self._channel.method(step.method)(step.request, timeout=step.timeout)
        except grpc.RpcError as failure:
            return errors.from_call(failure)


async def _iterate(items: Iterable[T] | AsyncIterable[T]) -> AsyncIterator[T]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item


class _Link:
    """A ParseStream call. A task writes its requests, so that sending never waits on reading."""

    def __init__(self, channel: Channel) -> None:
        self._requests: asyncio.Queue[bytes] = asyncio.Queue()
        self._call = channel.method("ParseStream")()
        self._writer = asyncio.create_task(self._write())

    async def _write(self) -> None:
        with contextlib.suppress(grpc.RpcError, asyncio.InvalidStateError):
            while True:
                await self._call.write(await self._requests.get())

    def send(self, request: bytes) -> None:
        self._requests.put_nowait(request)

    async def receive(self, timeout: float) -> bytes | None:
        try:
            response = await asyncio.wait_for(self._call.read(), timeout)
        except (grpc.RpcError, asyncio.TimeoutError):
            return None
        return response if isinstance(response, bytes) else None

    def close(self) -> None:
        self._writer.cancel()
        self._call.cancel()

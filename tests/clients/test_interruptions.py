"""Calls that are cancelled, interrupted, or cut short by `close`."""

import asyncio
import itertools
import socket
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

import exparse
from harness import ID, example, sh

pytestmark = pytest.mark.both_transports
RECORDS = [example(id=[1])]


@pytest.fixture
def silent():
    """A socket that takes connections and never answers."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/s")
        listener.listen()
        listener.settimeout(30)
        yield listener


async def calls(client):
    while True:
        await client.parse_example(RECORDS, ID)


async def stream(client):
    async for _ in client.stream(itertools.repeat(RECORDS), ID, return_errors=True):
        pass


@pytest.mark.parametrize("work", [calls, stream])
def test_every_cancellation_is_obeyed(server, work):
    async def main():
        async with exparse.AsyncClient(server.target) as client:
            for turns in range(100):
                task = asyncio.create_task(work(client))
                await asyncio.sleep(turns % 2 * 0.002)
                for _ in range(turns):
                    await asyncio.sleep(0)
                task.cancel()
                await asyncio.wait([task], timeout=10)
                assert task.cancelled()
            assert (await client.parse_example(RECORDS, ID))["id"] == [1]
        await asyncio.sleep(0.1)
        assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(main())


@pytest.mark.parametrize("work", [calls, stream])
def test_closing_an_async_client_fails_its_calls(server, silent, tmp_path, work):
    async def main(target, pause):
        client = exparse.AsyncClient(target)
        task = asyncio.create_task(work(client))
        await asyncio.sleep(pause)
        await client.close()
        await asyncio.wait([task], timeout=10)
        assert not task.cancelled()
        assert isinstance(task.exception(), exparse.ClosedError)

    for target in (server.target, f"unix:{silent.getsockname()}", f"unix:{silent.getsockname()}x"):
        for pause in (0, 0.001, 0.05):
            asyncio.run(main(target, pause))


@pytest.mark.parametrize(
    "work",
    [
        lambda client: client.parse_example(RECORDS, ID),
        lambda client: list(client.stream([RECORDS] * 9, ID, return_errors=True)),
    ],
    ids=["call", "stream"],
)
def test_closing_a_client_fails_its_calls(silent, work):
    client = exparse.Client(f"unix:{silent.getsockname()}")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(work, client)
        with silent.accept()[0]:
            client.close()
            assert isinstance(running.exception(10), exparse.ClosedError)
    with pytest.raises(ValueError, match="the client is closed"):
        work(client)


# Raises KeyboardInterrupt on entering the first function, then the second, and so on. That is one
# of the places where Python runs a signal handler. Python's own `threading` cannot take it there.
INTERRUPTS = """
import faulthandler, itertools, sys, exparse
faulthandler.dump_traceback_later(60, exit=True)
features = {"id": exparse.FixedLenFeature([], "int64", 1)}
for moment in itertools.count():
    entered = itertools.count()
    def interrupt(frame, event, argument):
        in_threading = frame.f_globals["__name__"] == "threading"
        if not in_threading and next(entered) == moment:
            raise KeyboardInterrupt
    with exparse.Client(sys.argv[1]) as client:
        client.parse_example([b""], features)
        try:
            sys.settrace(interrupt)
            eval(sys.argv[2])
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
    if next(entered) <= moment:
        break
print(moment)
"""


@pytest.mark.parametrize(
    "work", ['list(client.stream([[b""]], features))', 'client.parse_example([b""], features)']
)
def test_close_returns_wherever_an_interrupt_fell(server, work):
    assert int(sh(sys.executable, "-c", INTERRUPTS, server.target, work)) > 20

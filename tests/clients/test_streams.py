"""Each batch yields exactly one result, in order, from either Python client."""

import asyncio
import os
import signal
import threading

import pytest

import exparse
from harness import ID, example, ranking_list


def blocking(target, results, *arguments, **options):
    with exparse.Client(target) as client:
        for result in client.stream(*arguments, **options):
            results.append(result)


def asynchronous(target, results, *arguments, **options):
    async def main():
        async with exparse.AsyncClient(target) as client:
            async for result in client.stream(*arguments, **options):
                results.append(result)

    asyncio.run(main())


pytestmark = [
    pytest.mark.both_transports,
    pytest.mark.parametrize("stream", [blocking, asynchronous]),
]


def outcomes(results):
    return [type(r) if isinstance(r, Exception) else r["id"][0] for r in results]


def test_survives_bad_batches_kills_and_drains(serve, stream):
    server = serve("--max-request-bytes", "1MiB")

    # On a thread, since the client must go on reading for the server to drain.
    restart = threading.Thread(target=lambda: (server.process.wait(), server.start()))

    def batches():
        for number in range(60):
            if number == 30:
                server.kill()
                server.start()
            if number == 45:
                server.process.terminate()
                restart.start()
            yield {10: [b"\0"], 20: [b"x" * (3 << 20)]}.get(number, [example(id=[number])])

    stream(server.target, results := [], batches(), ID, return_errors=True)
    restart.join()
    assert outcomes(results) == [
        {10: exparse.InvalidRecordError, 20: exparse.LimitError}.get(n, n) for n in range(60)
    ]


def test_resent_batch_is_the_one_that_was_given(serve, stream):
    server, reused = serve(), bytearray(len(example(id=[0])))

    def batches():
        server.kill()
        for number in range(3):
            reused[:] = example(id=[number])
            yield [memoryview(reused)]
        server.start()

    stream(server.target, results := [], batches(), ID, timeout=float("inf"))
    assert outcomes(results) == [0, 1, 2]


def test_bad_batch_raises_after_those_before_it(server, stream):
    with pytest.raises(exparse.InvalidRecordError):
        stream(server.target, results := [], [[example(id=[0])], [b""], [example(id=[2])]], ID)
    assert outcomes(results) == [0]


def test_failing_source_loses_no_result(server, stream):
    def batches():
        yield [example(id=[0])]
        raise OSError("the disk")

    with pytest.raises(OSError, match="the disk"):
        stream(server.target, results := [], batches(), ID)
    assert outcomes(results) == [0]


def test_stopped_server_times_out(serve, stream):
    server = serve()
    server.process.send_signal(signal.SIGSTOP)
    os.waitpid(server.process.pid, os.WUNTRACED)  # Its threads run on until one takes the signal.
    stream(server.target, results := [], [[b""]], ID, timeout=0.3, return_errors=True)
    server.process.send_signal(signal.SIGCONT)
    assert outcomes(results) == [exparse.DeadlineExceededError]


def test_config_streams_other_kinds_of_record(server, stream):
    stream(
        server.target,
        results := [],
        [[ranking_list({}, [{"id": [4]}])]],
        exparse.Config(item_features=ID),
    )
    assert exparse.to_list(results[0]) == ({}, {"id": [[4]]}, [1])

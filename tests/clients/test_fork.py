"""After a fork a call works, or raises at once. The parent is unharmed either way."""

import sys
from pathlib import Path

import grpc
import pytest

from harness import sh

pytestmark = pytest.mark.both_transports


def outcomes(scenario, target):
    script = Path(__file__).with_name("forking.py")
    return set(sh(sys.executable, script, scenario, target, timeout=120).splitlines())


@pytest.mark.parametrize(
    "scenario",
    [
        "idle",
        "just_dropped",
        "idle_beside_an_async_client",
        pytest.param("data_loader", marks=pytest.mark.torch),
    ],
)
def test_idle_client_works_in_the_child(server, transport, scenario):
    assert outcomes(scenario, server.tcp if transport == "grpc" else server.target) == {"works"}


def test_idle_client_after_async_calls_were_cut_short(server):
    # The oldest gRPC never frees some of those calls. The child must then refuse, and still exit.
    allowed = {"works", "refused"} if grpc.__version__.startswith("1.51.") else {"works"}
    found = outcomes("idle_after_async_failures", server.target)
    assert found and found <= allowed


@pytest.mark.parametrize("scenario", ["other_thread_calling", "stream_open"])
def test_fork_makes_way_through_the_calls_of_a_client(server, scenario):
    # On a starved machine a cancelled call may be slow to end, and then the child refuses.
    assert outcomes(scenario, server.target) - {"refused"} == {"works"}


@pytest.mark.parametrize("scenario", ["long_call", "async_calls_on_a_thread"])
def test_child_works_or_refuses_where_grpc_may_not_stop(server, scenario):
    found = outcomes(scenario, server.target)
    assert found and found <= {"works", "refused"}


def test_child_forked_during_an_async_stream(server, transport):
    # Only gRPC has threads that a child would miss.
    assert outcomes("async_stream_open", server.target) == {
        "refused" if transport == "grpc" else "works"
    }

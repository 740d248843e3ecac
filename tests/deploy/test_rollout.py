"""Replaces every pod of the standalone variant while the Python client calls it."""

import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from manifests import MANIFESTS, exparse_container, render
from mock_cluster import SCALE, Cluster, Timings

import exparse
from exparse.remote.batch import TIMEOUT
from harness import ID, eventually, example

pytestmark = pytest.mark.deploy

# The node's cache and the cluster's, 30 seconds each.
CACHE_SECONDS = 60
GRPC_SECONDS_BETWEEN_LOOKUPS = 30
HASTY = Timings(min_ready=0, shutdown_delay=5, shutdown_grace=20, termination_grace=30)


@pytest.fixture(scope="module")
def objects():
    return render(MANIFESTS / "standalone")


@pytest.fixture(scope="module")
def shipped(objects):
    deployment = objects["Deployment"][0]["spec"]
    # The mock controllers behave as these settings say.
    assert deployment["strategy"]["rollingUpdate"] == {"maxSurge": 1, "maxUnavailable": 0}
    assert objects["PodDisruptionBudget"][0]["spec"]["maxUnavailable"] == 1
    assert not objects["Service"][0]["spec"].get("publishNotReadyAddresses")
    pod = deployment["template"]["spec"]
    flags = dict(flag.split("=") for flag in exparse_container(pod)["args"][1:])
    return Timings(
        min_ready=deployment.get("minReadySeconds", 0),
        shutdown_delay=float(flags["--shutdown-delay"]),
        shutdown_grace=float(flags["--shutdown-grace"]),
        termination_grace=pod["terminationGracePeriodSeconds"],
    )


@pytest.fixture
def lost_calls(serve, objects):
    """The errors of a unary caller and a streaming one, while `change` replaces the pods."""
    replicas = objects["HorizontalPodAutoscaler"][0]["spec"]["minReplicas"]

    def measure(change, old, new):
        done, errors = threading.Event(), []

        def batches():
            while not done.wait(0.02):
                yield [example(id=[7])]

        def unary(client):
            for batch in batches():
                try:
                    yield client.parse_example(batch, ID)
                except exparse.Error as error:
                    yield error

        def streamed(client):
            return client.stream(batches(), ID, return_errors=True)

        def call(results):
            with exparse.Client(cluster.target, timeout=TIMEOUT * SCALE) as client:
                for result in results(client):
                    if isinstance(result, exparse.Error):
                        errors.append(result)
                    else:
                        assert result["id"].tolist() == [7]

        def pods_serve_both_callers():
            servers = [server for server, _ in cluster.pods.values()]
            return any(s.metric("exparse_calls_total", method="Parse") for s in servers) and any(
                s.metric("exparse_open_calls") for s in servers
            )

        with Cluster(serve, replicas, old, CACHE_SECONDS) as cluster, ThreadPoolExecutor() as pool:
            callers = [pool.submit(call, results) for results in (unary, streamed)]
            try:
                eventually(pods_serve_both_callers)
                change(cluster, new)
                assert cluster.settle() == [0] * replicas
                eventually(pods_serve_both_callers)
            finally:
                done.set()
            for caller in callers:
                caller.result()
        return errors

    return measure


@pytest.mark.parametrize("change", [Cluster.roll, Cluster.drain, Cluster.scale_up_and_down])
def test_no_call_is_lost(lost_calls, shipped, change):
    assert lost_calls(change, shipped, shipped) == []


def test_no_call_is_lost_in_an_update_from_pods_with_a_short_delay(lost_calls, shipped):
    assert lost_calls(Cluster.roll, HASTY, shipped) == []


def test_a_hasty_update_loses_calls(lost_calls):
    assert lost_calls(Cluster.roll, HASTY, HASTY)


def test_min_ready_seconds_alone_does_not_cover_a_drain(lost_calls, shipped):
    timings = dataclasses.replace(HASTY, min_ready=shipped.min_ready)
    assert lost_calls(Cluster.drain, timings, timings)


def test_a_pod_outlives_the_answers_that_name_it_and_is_not_killed(shipped):
    assert shipped.shutdown_delay > CACHE_SECONDS + GRPC_SECONDS_BETWEEN_LOOKUPS
    assert shipped.termination_grace > shipped.shutdown_delay + shipped.shutdown_grace

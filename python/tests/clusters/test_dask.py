"""Models on a cluster of Dask's that is on this machine alone."""

import os

import dask
import distributed
import pytest

import halvik as rt
import workers
from support import FOUR, compiled, same

PATIENCE_S = 120


@pytest.fixture(scope="module")
def client():
    # With no host, or with workers in this process, Dask finds its address by aiming a socket at a
    # public host.
    local = {"host": "127.0.0.1", "processes": True, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_each_worker_opens_a_scattered_model_on_one_thread(client):
    model, answer = workers.large_model()
    shared = client.scatter(model, broadcast=True)
    calls = [
        client.submit(workers.describe, shared, workers=[it], pure=False)
        for it in client.nthreads()
    ]
    results, uris, pids = zip(*(it.result(PATIENCE_S) for it in calls), strict=True)
    for result in results:
        same(result, answer)
    assert set(uris) == {"local-task://0" + "?workers=1" * (len(os.sched_getaffinity(0)) > 1)}
    assert len(set(pids)) == 2


def test_graphs_hold_functions_and_arrays(client, uri):
    model, x = rt.load(compiled("python", uri), uri), rt.asdevicearray(uri, FOUR)
    squares = client.submit(model.multiply, x, x)
    same(client.submit(model.multiply, squares, x).result(PATIENCE_S), FOUR**3)
    same(dask.delayed(model.multiply)(x, x).compute(), FOUR**2)


def test_models_with_other_weights_are_other_tasks(client):
    module = compiled("weights", "local-task")
    models = [rt.load(module, "local-task", {"scale": FOUR, "bias": FOUR * it}) for it in range(3)]
    for it, call in enumerate([client.submit(model, FOUR) for model in models]):
        same(call.result(PATIENCE_S), FOUR * FOUR + FOUR * it)

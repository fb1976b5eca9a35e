"""Models on a cluster of Ray's that is on this machine alone."""

import importlib
import os
import pickle
import signal

import pytest

import halvik as rt
import workers
from examples.python import local_ray
from support import FOUR, compiled, same

PATIENCE_S = 120


@pytest.fixture(scope="module")
def ray():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("OMP_NUM_THREADS", raising=False)
        patch.setenv("PYTHONPATH", os.path.dirname(workers.__file__), os.pathsep)
        with local_ray.cluster(4):
            yield importlib.import_module("ray")


@pytest.mark.parametrize("make", [workers.large_model, workers.large_onnx_model])
def test_actors_share_the_weights_in_the_object_store(ray, make):
    model, answer = make()
    holder = ray.remote(num_cpus=1)(workers.Holder)
    idle = holder.remote(rt.load(compiled("add", "local-task")))
    shared = ray.put(model)
    actors = [holder.remote(shared) for _ in range(3)]
    for result, _, _ in ray.get([it.describe.remote() for it in actors], timeout=PATIENCE_S):
        same(result, answer)
    (least, _), *loaded = [ray.get(it.memory.remote()) for it in (idle, *actors)]
    assert all(private - least < workers.WEIGHT_BYTES / 4 for private, _ in loaded)
    # This process has a share of those pages too, since it wrote them.
    assert workers.WEIGHT_BYTES / 2 < sum(pss for _, pss in loaded) <= workers.WEIGHT_BYTES * 1.02


def test_a_task_has_as_many_threads_as_it_was_given_cores(ray):
    model, everything = rt.load(compiled("python", "local-task")), "local-task://0"
    one = everything + "?workers=1" * (len(os.sched_getaffinity(0)) > 1)

    @ray.remote
    def devices(model):
        return model.same(FOUR).device.uri, rt.get_device("local-task").uri

    four = everything + "?workers=4" * (len(os.sched_getaffinity(0)) > 4)
    for cpus, uri in ((1, one), (4, four), (0.5, one), (4, four)):
        assert ray.get(devices.options(num_cpus=cpus).remote(model)) == (uri, uri)


def test_tasks_take_and_give_models_functions_and_arrays(ray, uri):
    model = rt.load(compiled("python", uri), uri)
    x = rt.asdevicearray(uri, FOUR)
    same(ray.get(ray.remote(lambda f, x: f(x, x)).remote(model.multiply, x)), FOUR * FOUR)
    same(ray.get(ray.remote(lambda: model.multiply(x, x)).remote()), FOUR * FOUR)
    same(ray.get(ray.remote(lambda it: it).remote(model)).multiply(x, x), FOUR * FOUR)
    model.tick(1)
    with pytest.raises(pickle.PicklingError, match="changed its state"):
        ray.put(model)


def test_an_actor_that_is_killed_opens_its_model_again(ray):
    model, answer = workers.large_model()
    holder = ray.remote(max_restarts=1, max_task_retries=-1)(workers.Holder)
    shared = ray.put(model)
    actor = holder.remote(shared)
    *_, first = ray.get(actor.describe.remote(), timeout=PATIENCE_S)
    os.kill(first, signal.SIGKILL)
    result, _, second = ray.get(actor.describe.remote(), timeout=PATIENCE_S)
    same(result, answer)
    assert second != first


def test_a_missing_device_fails_the_task(ray, tmp_path):
    model = rt.load(compiled("python", "vulkan"), "vulkan")
    without = {"env_vars": {"VK_DRIVER_FILES": str(tmp_path / "none.json")}}
    task = ray.remote(runtime_env=without)(lambda it: it.addi(1, 2))
    with pytest.raises(ray.exceptions.RayError, match="pickled on a `vulkan` device"):
        ray.get(task.remote(model), timeout=PATIENCE_S)

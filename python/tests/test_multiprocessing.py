"""Models in the workers of `multiprocessing`, for each way of starting them."""

import copy
import gc
import multiprocessing
import os
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import halvik as rt
import workers
from support import FOUR, compiled, same

METHODS = multiprocessing.get_all_start_methods()
WEIGHTS = {"scale": FOUR * 2, "bias": FOUR + 5}
PATIENCE_S = 120
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="sealed files are Linux's")
# Python warns of any fork beside threads, and Halvik's are made to survive one. JAX warns too once
# another test has started it, but no worker here uses JAX.
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*fork.*:DeprecationWarning", "ignore:.*fork.*JAX is multithreaded:RuntimeWarning"
)


@pytest.mark.parametrize("method", METHODS)
def test_a_pool_maps_a_model_over_arrays(method):
    uris = ["local-task", "local-sync", *["vulkan"] * (method != "fork")]
    with multiprocessing.get_context(method).Pool(2) as pool:
        for uri in uris:
            model = rt.load(compiled("weights", uri), uri, WEIGHTS)
            inputs = [rt.asdevicearray(uri, FOUR * it) for it in range(4)]
            for function in (model, model.main):
                for it, result in enumerate(pool.map_async(function, inputs).get(PATIENCE_S)):
                    same(result, FOUR * it * WEIGHTS["scale"] + WEIGHTS["bias"])


def serve(models, pipe):
    pipe.send([workers.describe(it) for it in models])
    while mapping := pipe.recv():
        pipe.send(workers.memory(mapping))


def started(context, models):
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(models, theirs), daemon=True)
    process.start()
    theirs.close()
    return process, ours


def sealed_files():
    links = [os.readlink(it) for it in Path("/proc/self/fd").iterdir() if it.exists()]
    return [it for it in links if "memfd:halvik" in it]


@needs_linux
@pytest.mark.parametrize(
    ("method", "make"), [("spawn", workers.large_model), ("forkserver", workers.large_onnx_model)]
)
def test_workers_that_start_with_a_model_share_its_weights(method, make):
    context, (model, answer) = multiprocessing.get_context(method), make()
    equal = copy.deepcopy(model)
    crew = [started(context, it) for it in ([], [model], [model, equal])]
    for _, pipe in crew:
        for result, _, _ in pipe.recv():
            same(result, answer)
    for _, pipe in crew:
        pipe.send("memfd:halvik")
    (idle, _), *loaded = [pipe.recv() for _, pipe in crew]
    assert all(private - idle < workers.WEIGHT_BYTES / 4 for private, _ in loaded)
    assert sum(pss for _, pss in loaded) == pytest.approx(workers.WEIGHT_BYTES, rel=0.02)

    assert sealed_files()
    for process, pipe in crew:
        pipe.send(None)
        process.join(PATIENCE_S)
        assert process.exitcode == 0
    del crew, process
    gc.collect()
    assert not sealed_files()


@needs_linux
def test_a_forked_worker_uses_the_model_that_it_inherits():
    model, answer = workers.large_model()
    model(workers.X)
    process, pipe = started(multiprocessing.get_context("fork"), [model])
    same(pipe.recv()[0][0], answer)
    pipe.send(None)
    process.join(PATIENCE_S)
    assert process.exitcode == 0


def store(model, path):
    path.write_bytes(pickle.dumps(model))


@pytest.mark.parametrize("method", METHODS)
def test_a_pickle_on_disk_is_whole_after_its_writer_has_ended(method, tmp_path):
    (model, answer), path = workers.large_model(), tmp_path / "model.pickle"
    writer = multiprocessing.get_context(method).Process(target=store, args=(model, path))
    writer.start()
    writer.join(PATIENCE_S)
    assert writer.exitcode == 0
    del model, writer
    gc.collect()
    assert path.stat().st_size > workers.WEIGHT_BYTES
    same(pickle.loads(path.read_bytes())(workers.X), answer)


class Nested:
    """Pickles its value by itself, as the wrappers of other libraries do."""

    def __init__(self, value):
        self.value = value

    def __reduce__(self):
        return bytes, (pickle.dumps(self.value),)


def open_twice(data, pipe):
    pipe.send(pickle.loads(data)(workers.X))
    with open(os.devnull), pytest.raises(pickle.UnpicklingError, match="only that one"):
        pickle.loads(data)


@needs_linux
def test_a_pickle_for_a_starting_process_opens_only_once():
    context, (model, answer) = multiprocessing.get_context("spawn"), workers.large_model()
    ours, theirs = context.Pipe()
    process = context.Process(target=open_twice, args=(Nested(model), theirs))
    process.start()
    theirs.close()
    same(ours.recv(), answer)
    process.join(PATIENCE_S)
    assert process.exitcode == 0


def device_of(model):
    return model.same(FOUR).device.uri, model


def test_a_worker_keeps_to_its_share_of_the_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert rt.get_device("local-task", cache=False).uri == "local-task://0"
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    limited = "local-task://0" + "?workers=1" * (cores > 1)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for here, there in (("local-task://0", limited), ("local-task://0?workers=3",) * 2):
            model = rt.load(compiled("python", "local-task"), here)
            uri, returned = pool.submit(device_of, model).result(PATIENCE_S)
            assert (uri, device_of(returned)[0]) == (there, here)


def test_a_pool_reports_a_model_that_cannot_land_or_leave(monkeypatch, tmp_path):
    model = rt.load(compiled("python", "vulkan"), "vulkan")
    kernel = rt.Kernel("vulkan", "@compute @workgroup_size(1) fn main() {}")
    monkeypatch.setenv("VK_DRIVER_FILES", str(tmp_path / "none.json"))
    with multiprocessing.get_context("spawn").Pool(1, bool, [model]) as pool:
        for function, argument in ((model.same, FOUR), (device_of, model), (kernel, None)):
            with pytest.raises(RuntimeError, match="pickled on a `vulkan` device"):
                pool.apply_async(function, [argument]).get(PATIENCE_S)
        model.keep(np.ones(16, np.float32))
        with pytest.raises(pickle.PicklingError, match="changed its state"):
            pool.apply_async(model.recall).get(PATIENCE_S)

"""A call leaves its arguments as they were, unless it declares one as storage."""

import jax
import numpy as np
import pytest

import halvik as rt
from support import DOUBLE, FOUR, compiled, in_child, on_host, placed, same
from tests.e2e.harness.compiler import CPU_VARIANTS, TARGETS, compile_fixture, compile_text

X, U = np.arange(32, dtype=np.float32), np.arange(100, 116, dtype=np.float32)


def updated(where, values):
    result = X.copy()
    result[where] = values
    return result


EXPECTED = {
    "by_copy": updated(np.s_[16:], U),
    "by_kernel": updated(np.s_[::2], U * U),
    "by_fill": updated(np.s_[:16], 7),
    "not_returned": 2 * updated(np.s_[::2], U),
    "accumulate": X + (np.float32(range(1, 9)).reshape(4, 2) @ U.reshape(2, 8)).ravel(),
    "scatter": updated(np.s_[::-2], U),
}


@pytest.fixture(params=["local-sync", "local-task", "vulkan", "gl", "jit"])
def writer(request):
    target = request.param if on_host(request.param) else "vulkan"
    return rt.load(compiled("in_place", target), request.param.replace("jit", "local-task"))


def device_of(model):
    return model.identity(X).device


@pytest.mark.parametrize("name", EXPECTED)
def test_an_array_comes_back_unchanged(writer, name):
    shared = placed(X)
    for x in (rt.asdevicearray(device_of(writer), X), jax.device_put(placed(X)), shared):
        for _ in range(2):
            same(writer[name](x, U), EXPECTED[name])
            same(x, X)
    same(writer[name](rt.from_dlpack(shared, device_of(writer)), U), EXPECTED[name])
    same(shared, X)


def test_a_result_can_be_the_next_argument(writer):
    steps = [rt.asdevicearray(device_of(writer), X)]
    for _ in range(4):
        steps.append(writer.accumulate(steps[-1], U))
    for count, step in enumerate(steps):
        same(step, X + count * (EXPECTED["accumulate"] - X))


def test_one_array_can_be_two_arguments(writer):
    x = rt.asdevicearray(device_of(writer), X)
    same(writer.into(x, x), 2 * X)


@in_child
def test_read_only_memory_is_never_written(uri, tmp_path):
    np.save(tmp_path / "x.npy", X)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for target in {uri, "vulkan"}:
        model = rt.load(compiled("in_place", target), uri)
        for name, expected in EXPECTED.items():
            same(model[name](rt.from_dlpack(mapped, uri), U), expected)
        with pytest.raises(RuntimeError, match=r"argument 1.*read-only"):
            model.into(X, rt.from_dlpack(mapped, uri))
    same(mapped, X)


def test_declared_storage_is_written(writer):
    out = rt.asdevicearray(device_of(writer), np.zeros_like(X))
    same(writer.into(X, out), 2 * X)
    same(out, 2 * X)


def test_a_tensor_that_pytorch_changes_in_place_is_changed(uri, device):
    model = rt.load(compiled("torch_in_place", uri), device)
    x, u = rt.asdevicearray(device, X), rt.asdevicearray(device, X * 0 + 2)
    for factor in (2, 4, 8):
        same(model.main(x, u), factor * X + 2)
        same(x, factor * X)
        same(u, X * 0 + 2)


def test_an_argument_that_is_only_read_is_not_copied(writer):
    device, size = device_of(writer), 4 << 20
    x = rt.asdevicearray(device, np.ones(size // 4, np.float32))
    before = device.allocator.statistics["device_bytes_allocated"]
    writer.square(x)
    assert size <= device.allocator.statistics["device_bytes_allocated"] - before < 2 * size


WITH_KERNELS = [it for it in ["vmvx", "inline-dynamic", "system-library"] if it in CPU_VARIANTS]


@pytest.mark.parametrize("variant", ["inline-static", *WITH_KERNELS])
def test_the_same_holds_of_the_other_forms_for_the_cpu(variant, tmp_path):
    model = rt.load(compile_fixture("in_place", *CPU_VARIANTS[variant]), "local-task")
    np.save(tmp_path / "x.npy", X)
    for memory in (placed(X), np.load(tmp_path / "x.npy", mmap_mode="r")):
        for name, expected in EXPECTED.items():
            same(model[name](rt.from_dlpack(memory, "local-task"), U), expected)
            same(memory, X)
    out = rt.asdevicearray(rt.get_device("local-task"), np.zeros_like(X))
    model.into(X, out)
    same(out, 2 * X)


@pytest.mark.parametrize("variant", WITH_KERNELS)
def test_those_do_not_copy_what_their_kernels_only_read(variant):
    device, size = rt.get_device("local-task"), 1 << 18
    model = rt.load(compile_fixture("in_place", *CPU_VARIANTS[variant]), device)
    x = rt.asdevicearray(device, np.ones(size // 4, np.float32))
    before = device.allocator.statistics["device_bytes_allocated"]
    model.square(x)
    assert size <= device.allocator.statistics["device_bytes_allocated"] - before < 2 * size


def test_changing_a_result_does_not_change_the_model(uri):
    text = """func.func @main() -> tensor<4xf32> {
        %c = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
        return %c : tensor<4xf32>
    }"""
    model = rt.load(compile_text(text, *TARGETS["cpu" if on_host(uri) else "vulkan"]), uri)
    result = model.main()
    rt.Kernel(uri, DOUBLE)(result, workgroups=1)
    same(result, 2 * FOUR)
    model.main().to_host()[:] = 0
    same(model.main(), FOUR)

"""Arguments, results and errors of a call."""

import json
import platform
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import halvik as rt
from support import FOUR, compiled, in_child, on_host, placed, same, with_fences
from tests.e2e.harness.compiler import TARGETS, compile_fixture


def test_one_line_runs_a_module_on_the_best_device():
    path = compiled("python", "local-task")
    for source in (path, str(path), path.read_bytes()):
        result = rt.load(source).multiply(FOUR, FOUR)
        same(result, FOUR * FOUR)
        assert result.device is rt.get_device("local-task")


def test_iree_ways_to_load_work(uri):
    path, config = compiled("python", uri), rt.Config(uri)
    dynamic = rt.SystemContext(config=config)
    dynamic.add_vm_module(rt.VmModule.mmap(dynamic.instance, path))
    assert list(dynamic.modules) == ["hal", "module"]
    for module in (dynamic.modules.module, rt.load_vm_flatbuffer_file(path, driver=uri)):
        same(module["multiply"](FOUR, FOUR), FOUR * FOUR)
    with pytest.raises(ValueError, match="duplicate"):
        dynamic.add_vm_module(dynamic.modules.module.vm_module)
    with pytest.raises(AttributeError, match=r"'multiple' not found.*multiply"):
        dynamic.modules.module.multiple()


GRID = np.arange(-12, 12, dtype=np.float32).reshape(4, 6)
LAYOUTS = {
    "strided": GRID[::2, 1::2],
    "reversed": GRID[::-1, ::-1],
    "fortran": np.asfortranarray(GRID),
    "broadcast": np.broadcast_to(GRID[0], (3, 6)),
    "misaligned": placed(GRID, past=1),
    "big-endian": GRID.astype(">f4"),
    "empty": np.zeros((0, 5), np.float32),
    "large": np.tile(GRID, (50, 50)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_of_an_array_is_an_argument(model, layout):
    same(model.absolute(LAYOUTS[layout]), np.abs(LAYOUTS[layout]).astype(np.float32))


def test_a_0d_array_or_a_numpy_scalar_is_a_tensor(model):
    for value in (np.array(2, np.float32), np.float32(2)):
        same(model.negate(value), np.array(-2, np.float32))


def test_narrow_elements_come_back_right(model):
    a, b, c = np.arange(7, dtype=np.int8), np.int16([1, -300, 7]), np.sin(np.arange(13, dtype="f"))
    for found, expected in zip(model.narrow(a, b, c), (a + a, b + b, c > 0), strict=True):
        same(found, expected)


def test_a_numpy_argument_is_never_kept(model):
    x, y = placed(np.arange(16, dtype=np.float32)), placed(FOUR)
    model.keep(x)
    result = model.same(y)
    x[:], y[:] = 0, 0
    same(model.recall(), np.arange(16, dtype=np.float32))
    same(result, FOUR)


def test_numbers_take_the_types_of_their_parameters(model):
    assert model.addf(1, 2) == 3.0
    assert model.addi(np.int64(-5), True) == -4
    assert model.addi(np.uint32(2**32 - 1), np.array(0)) == -1
    assert model.widen(-128, 2**62, np.True_) == -128
    assert model.widen(0, 2**62, False) == 2**62


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("addi", (1.5, 1), "argument 0: expected an integer"),
        ("addi", (1, 2**40), "argument 1: 1099511627776 doesn't fit in i32"),
        ("addi", (2**31, 0), "doesn't fit"),
        ("addi", (2**200, 0), "doesn't fit"),
        ("widen", (300, 0, True), "doesn't fit in i8"),
        ("widen", (0, 0, 2), "doesn't fit in i1"),
        ("addf", ("1", 1), "expected a number"),
        ("addf", (1e300, 1), "doesn't fit in f32"),
        ("addi", (1,), "takes 2 arguments, but got 1"),
        ("multiply", (FOUR, 2.0), "argument 1: expected an array"),
        ("multiply", (FOUR, FOUR[:3]), "argument 1: .*expected 4xf32, found 3xf32"),
        ("multiply", (FOUR.astype("f8"), FOUR), "argument 0: .*found 4xf64"),
        ("multiply", (FOUR, np.array(["a"])), "could not map dtype"),
    ],
)
def test_a_wrong_argument_is_named(name, arguments, message):
    model = rt.load(compiled("python", "local-sync"), "local-sync")
    with pytest.raises(ValueError, match=message):
        model[name](*arguments)


def test_ctrl_c_while_a_number_is_read_stays_itself(model):
    class Slow:
        def __index__(self):
            raise KeyboardInterrupt

    for function in (model.addi, model.addf):
        with pytest.raises(KeyboardInterrupt):
            function(Slow(), 1)


def test_a_list_that_holds_itself_is_refused(model):
    cycle = []
    cycle.append(cycle)
    with pytest.raises(ValueError, match="nest"):
        model.same(cycle)


@in_child
def test_a_division_that_has_no_result_is_an_error(model):
    for a, b in ((1, 0), (-(2**31), -1)):
        with pytest.raises((ValueError, IndexError), match="divi"):
            model.divide(a, b)
    assert model.divide(7, 2) == 3


def test_fences_are_arguments_and_results_wait_for_them(uri, device):
    multiply = rt.load(with_fences(uri), device).multiply
    same(multiply(FOUR, FOUR), FOUR * FOUR)
    timeline = device.create_semaphore(0)
    start, done = (rt.HalFence.create_at(timeline, value) for value in (1, 2))
    result = multiply(FOUR, FOUR + 1, start, done)
    assert not done.wait(timeout=0)
    with ThreadPoolExecutor() as pool:
        host = pool.submit(result.to_host)
        start.signal()
        same(host.result(), FOUR * (FOUR + 1))


@in_child
def test_threads_take_turns_at_globals(model):
    first = model.tick(0)[0]
    with ThreadPoolExecutor(4) as pool:
        counts = [count for count, _ in pool.map(model.tick, [500] * 100)]
    assert sorted(counts) == list(range(first + 1, first + 101))


def test_an_array_of_another_device_is_shared_or_follows_the_transfer_rule(model, uri):
    other = rt.get_device("local-sync", cache=False)
    same(model.same(rt.asdevicearray(other, FOUR, implicit_host_transfer=True)), FOUR)
    if on_host(uri):
        same(model.multiply(rt.asdevicearray(other, FOUR), FOUR), FOUR * FOUR)
    else:
        with pytest.raises(ValueError, match="is on local-sync"):
            model.same(rt.asdevicearray(other, FOUR))


def test_a_file_that_is_no_module_says_what_it_is(tmp_path):
    source = shutil.copy("tests/e2e/fixtures/add.mlir", tmp_path)
    with pytest.raises(ValueError, match="halvik compile"):
        rt.VmModule.open(rt.VmInstance(), source)
    with pytest.raises(FileNotFoundError, match=r"absent\.vmfb"):
        rt.load(tmp_path / "absent.vmfb")
    with pytest.raises(RuntimeError, match=r"compiled for .*elf.*, but vulkan"):
        rt.load(compiled("python", "local-task"), "vulkan")


@in_child
def test_a_module_for_something_else_says_what_it_needs(uri, device):
    refused = (ValueError, RuntimeError)
    with pytest.raises(refused, match=r"iree-compile 3\.11 to"):
        rt.load("tests/e2e/fixtures/releases/3.10.vmfb", device)
    metal = "--iree-hal-target-device=metal", "--iree-metal-compile-to-metallib=false"
    with pytest.raises(refused, match=f"(?s)compiled for .*metal.*{uri}"):
        rt.load(compile_fixture("add", *metal), device)
    if on_host(uri):
        # No processor has all of a set.
        sets = {"aarch64": "+sme,+sve2,+mte", "arm64": "+sve2"}
        features = sets.get(platform.machine(), "+avx2,+sse4a,+amx-tile")
        flags = *TARGETS["cpu"][:2], f"--iree-llvmcpu-target-cpu-features={features}"
        with pytest.raises(refused, match="another CPU"):
            rt.load(compile_fixture("add", *flags), device)


def echo(device, forms):
    """An invoker with this reflection, of a function that returns its arguments."""

    def invoke(_, inputs, outputs):
        for value in map(inputs.get_variant, range(len(inputs))):
            push = {int: outputs.push_int, float: outputs.push_float}
            push.get(type(value), outputs.push_ref)(value)

    results = [form[2] if form[0] == "named" else form for form in forms]
    function = SimpleNamespace(reflection={"iree.abi": json.dumps({"a": forms, "r": results})})
    return rt.FunctionInvoker(SimpleNamespace(invoke=invoke), device, function)


def test_a_list_gets_an_array_only_once_its_work_is_done(device, uri):
    timeline = device.create_semaphore(0)
    start, done = (rt.HalFence.create_at(timeline, value) for value in (1, 2))
    pending = rt.load(with_fences(uri), device).multiply(FOUR, FOUR, start, done)
    threading.Timer(0.05, start.signal).start()
    (array,) = echo(device, [["py_homogeneous_list", ["ndarray", "f32", 1, None]]])([pending])
    assert done.wait(timeout=0)
    same(array, FOUR * FOUR)


def test_reflection_gives_structures_keywords_and_dtypes(device):
    call = echo(
        device,
        [
            ["sdict", ["b", "i32"], ["a", ["stuple", "f32", "i64"]]],
            ["py_homogeneous_list", "i32"],
            ["named", "x", ["ndarray", "f32", 1, None]],
        ],
    )
    record, many, array = call({"a": [0.5, 2**40], "b": 1}, range(3), x=[1, 2, 3, 4])
    assert (record, many) == ({"b": 1, "a": (0.5, 2**40)}, [0, 1, 2])
    same(array, FOUR)
    with pytest.raises(ValueError, match="expected a value for argument 2"):
        call({"a": [0.5, 1], "b": 1}, [])
    with pytest.raises(ValueError, match="kwarg 'y' is unknown"):
        call({}, [], y=1)
    with pytest.raises(ValueError, match="could not get item 'b'"):
        call({"a": [0.5, 1], "c": 1}, [], FOUR)


def test_an_untrusted_module_runs_only_where_its_accesses_are_checked(uri):
    if uri != "vulkan":
        model = rt.load(compiled("python", "vulkan"), uri, untrusted=True)
        same(model.multiply(FOUR, FOUR), FOUR * FOUR)
    with pytest.raises(RuntimeError, match=r"PERMISSION_DENIED.*untrusted"):
        rt.load(compiled("python", uri), uri, untrusted=True)

"""What travels in a pickle or a copy, what refuses to, and what may go wrong where it lands."""

import copy
import gc
import os
import pickle
import platform
import shutil
import subprocess
import sys
import weakref
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import halvik as rt
from halvik._sending import arrive, envelope
from halvik._sending.envelope import FORMAT
from support import DOUBLE, FOUR, NUMPY_DTYPES, SHAPES, compiled, placed, same, sample
from tests.e2e.harness import executable_plugin
from tests.e2e.harness.compiler import TARGETS, compile_fixture, compile_text
from tests.e2e.harness.program import built_library, library_name

WEIGHTS = {"scale": FOUR * 2, "bias": FOUR + 5}
ANSWER = FOUR * WEIGHTS["scale"] + WEIGHTS["bias"]
INSTANCE = rt.VmInstance()


def sent(value, protocol=5):
    return pickle.loads(pickle.dumps(value, protocol))


def apart(value):
    """Its pickle, and its out-of-band buffers."""
    buffers = []
    return pickle.dumps(value, 5, buffer_callback=buffers.append), buffers


def refuses(value, saying):
    for way in (pickle.dumps, copy.deepcopy):
        with pytest.raises(pickle.PicklingError, match=saying):
            way(value)


def elsewhere(value, script, **variables):
    """What a script prints in a new process, where `load()` unpickles the value."""
    start = "import pickle, sys, numpy as np\nload = lambda: pickle.load(sys.stdin.buffer)\n"
    done = subprocess.run(
        [sys.executable, "-c", start + script],
        input=pickle.dumps(value),
        capture_output=True,
        env=os.environ | variables,
        timeout=120,
    )
    return (done.stdout + done.stderr).decode()


def written(text, uri):
    return compile_text(text, *TARGETS["vulkan" if uri == "vulkan" else "cpu"])


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_model_travels_in_every_protocol(uri, protocol):
    model = sent(rt.load(compiled("weights", uri), uri, WEIGHTS), protocol)
    result = sent(model, protocol)(FOUR)
    same(result, ANSWER)
    assert result.device is rt.get_device(uri)


@pytest.mark.parametrize("save", [rt.save_archive_file, safetensors.numpy.save_file])
def test_a_model_travels_without_its_files(uri, tmp_path, save):
    module, weights = tmp_path / "m.vmfb", tmp_path / "w"
    shutil.copyfile(compiled("weights", uri), module)
    save(WEIGHTS | {"unused": np.ones(1 << 20)}, weights)
    model = rt.load(module, uri, weights)
    for path in (module, weights):
        path.write_bytes(bytes(path.stat().st_size))
    same(sent(model)(FOUR), ANSWER)
    for path in (module, weights):
        path.unlink()
    same(sent(model)(FOUR), ANSWER)
    assert len(pickle.dumps(model)) < 1 << 20


def test_a_model_travels_with_the_arrays_as_they_were_and_does_not_hold_them(uri):
    arrays = {key: placed(it) for key, it in WEIGHTS.items()}
    model, alive = rt.load(compiled("weights", uri), uri, arrays), weakref.ref(arrays["bias"])
    arrays["scale"][:] = 0
    del arrays
    same(sent(model)(FOUR), ANSWER)
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("mode", ["mmap", "preload", "file", "file_async"])
def test_weights_travel_from_every_mode_and_as_splats(uri, tmp_path, mode):
    entries = {"scale": FOUR, "bias": rt.SplatValue(np.float32(3), 4)}
    rt.save_archive_file(entries, tmp_path / "w.irpa")
    index = rt.ParameterIndex()
    index.load(tmp_path / "w.irpa", mode=mode)
    model = rt.load(compiled("weights", uri), uri, {"model": index}, mmap=True)
    same(sent(model)(FOUR), FOUR * FOUR + 3)


def test_rearranged_weights_are_read_again_and_a_change_is_refused(uri, tmp_path):
    module = compiled("weight_slices", uri, "--iree-opt-const-eval=false")
    table, path = np.arange(32, dtype=np.float32), tmp_path / "w.safetensors"
    answer = FOUR * (table[:4] + table[16:20])
    safetensors.numpy.save_file({"table": table}, path)
    replaced = rt.load(module, uri, path)
    same(sent(replaced)(FOUR), answer)
    safetensors.numpy.save_file({"table": 2 * table}, tmp_path / "new")
    os.replace(tmp_path / "new", path)
    if sys.platform == "win32":
        refuses(replaced, r'"table".*w\.safetensors.*has changed')
    else:
        same(sent(sent(replaced))(FOUR), answer)

    safetensors.numpy.save_file({"table": table}, path)
    overwritten, before = rt.load(module, uri, path), path.stat()
    path.write_bytes(safetensors.numpy.save({"table": -table}))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    refuses(overwritten, r'"table".*w\.safetensors has changed')

    edited = rt.load(module, uri, {"table": table})
    same(sent(edited)(FOUR), answer)
    table[17] = 0
    refuses(edited, '"table".*its array has changed')
    same(edited(FOUR), answer)


def test_weights_that_are_gathered_into_one_buffer_travel(uri):
    module = compiled("weights", uri, "--iree-stream-resource-memory-model=discrete")
    assert b"io_parameters.gather" in module.read_bytes()
    arrays = {key: it.copy() for key, it in WEIGHTS.items()}
    model = rt.load(module, uri, arrays)
    arrays["bias"][:] = 0
    same(sent(sent(model))(FOUR), ANSWER)


def test_a_module_that_loads_in_its_calls_takes_all_its_weights(uri):
    text = """func.func @main(%number: index) -> tensor<4xf32> {
      %key = util.string.format "layer{}"(%number) : (index) -> !util.buffer
      %zero = arith.constant 0 : i64
      %layer = flow.parameter.load %key[%zero] : tensor<4xf32>
      return %layer : tensor<4xf32>
    }"""
    first, second = {"layer0": FOUR.copy()}, {"layer0": FOUR * 2, "layer1": FOUR * 3}
    model = rt.load(written(text, uri), uri, [first, second])
    first["layer0"][:] = 0
    same(sent(model)(0), FOUR)
    same(sent(model)(1), FOUR * 3)


def test_a_buffer_that_changes_later_does_not_change_the_model(uri):
    def read_only(array):
        view = array.view()
        view.flags.writeable = False
        return view

    data, buffers = apart(rt.load(compiled("weights", uri), uri, WEIGHTS))
    assert len(buffers) == 3
    for wrap in (lambda it: it, read_only, lambda it: memoryview(it).toreadonly()):
        owned = [placed(np.frombuffer(it, np.uint8)) for it in buffers]
        model = pickle.loads(data, buffers=map(wrap, owned))
        for array in owned:
            array[:] = 0
        same(model(FOUR), ANSWER)
        same(sent(model)(FOUR), ANSWER)


def test_a_buffer_of_another_length_is_refused(uri):
    data, (code, bias, scale) = apart(rt.load(compiled("weights", uri), uri, WEIGHTS))
    for length in (0, 3, 20):
        with pytest.raises(ValueError, match=f'"bias" has {length} bytes'):
            pickle.loads(data, buffers=[code, bytes(length), scale])
    with pytest.raises(ValueError, match="the module is cut off"):
        pickle.loads(data, buffers=[bytes(code)[:500], bias, scale])


def test_pickling_apart_and_deep_copying_copy_no_weights():
    def addresses(model):
        return [np.frombuffer(it, np.uint8).ctypes.data for it in apart(model)[1]]

    model = rt.load(compiled("weights", "local-task"), "local-task", WEIGHTS)
    data, buffers = apart(model)
    assert all(memoryview(it).readonly for it in buffers)
    for other in (pickle.loads(data, buffers=buffers), copy.deepcopy(model)):
        assert addresses(other) == addresses(model)


def test_calls_that_change_nothing_do_not_stop_a_model(uri):
    model = rt.load(compiled("python", uri), uri)
    model.multiply(FOUR, FOUR), model.recall().to_host(), model.addi(1, 2)
    same(sent(model).recall(), np.zeros(16, np.float32))
    variables = rt.load(compiled("variables", uri), uri, {"total": FOUR})
    variables.times(FOUR).to_host()
    same(sent(variables).times(FOUR), FOUR * FOUR)


@pytest.mark.parametrize(
    ("name", "function", "argument"),
    [
        ("python", "tick", 1),
        ("python", "keep", np.ones(16, np.float32)),
        ("variables", "add", FOUR),
        ("variables", "resize", 2),
    ],
)
def test_a_model_whose_state_has_changed_says_so(uri, name, function, argument):
    model = rt.load(compiled(name, uri), uri, {"total": FOUR})
    other = copy.deepcopy(model)
    model[function](argument)
    for value in (model, model[function], copy.copy(model)):
        refuses(value, "a call has changed its state")
    sent(other)[function](argument)


def test_a_write_in_place_with_no_store_is_a_change_of_state(uri):
    text = """util.global private @held : !hal.buffer
    util.initializer {
      %zero = arith.constant 0.0 : f32
      %zeros = flow.tensor.splat %zero : tensor<4xf32>
      %buffer = hal.tensor.export %zeros : tensor<4xf32> -> !hal.buffer
      util.global.store %buffer, @held : !hal.buffer
      util.return
    }
    func.func @main(%word: i32) {
      %buffer = util.global.load @held : !hal.buffer
      %at = arith.constant 0 : index
      hal.buffer.store<%buffer : !hal.buffer>[%at] value(%word : i32)
      return
    }"""
    model = rt.load(written(text, uri), uri)
    sent(model)
    model(7)
    refuses(model, "a call has changed its state")


def test_functions_that_travel_together_share_their_state_and_copies_follow_python(uri):
    model = rt.load(compiled("python", uri), uri)
    model.label, sixteen = ["mine"], np.arange(16, dtype=np.float32)
    for way in (sent, copy.deepcopy):
        whole, keep = way((model, model.keep))
        keep(sixteen)
        same(whole.recall(), sixteen)
        assert whole.label == ["mine"]
        same(model.recall(), 0 * sixteen)
    copy.copy(model.keep)(sixteen)
    same(copy.copy(model).recall(), sixteen)


def test_a_deep_copy_stays_on_its_device(uri):
    device = rt.get_device(uri, cache=False)
    model = rt.load(compiled("python", uri), device)
    assert copy.deepcopy(model).multiply(FOUR, FOUR).device is device


def test_contexts_that_were_built_by_hand_travel(uri, device):
    system = rt.SystemContext(config=rt.Config(device=device))
    system.add_module_dependency("check")
    system.add_vm_module(rt.VmModule.open(INSTANCE, compiled("python", uri)))
    same(sent(system).modules.module.multiply(FOUR, FOUR), FOUR * FOUR)

    index = rt.ParameterIndex()
    for key, array in WEIGHTS.items():
        index.add_buffer(key, array)
    weights = rt.create_io_parameters_module(INSTANCE, index.create_provider("model"))
    program = rt.VmModule.open(INSTANCE, compiled("weights", uri))
    _, model = rt.load_vm_modules(weights, program, config=rt.Config(device=device))
    same(sent(sent(model))(FOUR), ANSWER)
    refuses(weights, "travel only inside a model")

    # Linking another module doesn't make an earlier change the new beginning.
    system.modules.module.tick(1)
    system.add_module_dependency("io_parameters")
    refuses(system.vm_context, "a call has changed its state")


def test_callbacks_channels_and_stores_say_that_they_stay(uri, device):
    config = rt.Config(device=device)
    host = rt.PyModuleInterface("host", lambda _: None)
    host.export("transform", "0ri_r", lambda *_: None)
    program = rt.VmModule.open(INSTANCE, compiled("python_import", uri))
    refuses(rt.load_vm_modules(host.create(), program, config=config)[1], "`host` is written in")

    hal = rt.create_hal_module(INSTANCE, device, debug_sink=rt.HalModuleDebugSink(print))
    refuses(rt.VmContext(INSTANCE, [hal]), "debug sink")

    ranked = """func.func @main() -> index {
      %all = flow.channel.default : !flow.channel
      %rank = flow.channel.rank %all : index
      return %rank : index
    }"""
    refuses(rt.load(written(ranked, uri), uri), "collectives")
    storing = (Path(__file__).parents[2] / "tests/e2e/parameters/store.mlir").read_text()
    refuses(rt.load(written(storing, uri), uri), "stores to its parameters")


def test_a_module_stays_untrusted():
    native = rt.VmModule.open(INSTANCE, compiled("python", "local-task"))
    same(rt.load(sent(native), "local-task").multiply(FOUR, FOUR), FOUR * FOUR)
    model = sent(rt.load(compiled("python", "vulkan"), "local-task", untrusted=True))
    same(model.multiply(FOUR, FOUR), FOUR * FOUR)
    with pytest.raises(RuntimeError, match="untrusted"):
        pickle.loads(apart(model)[0], buffers=apart(native)[1])


@pytest.mark.parametrize("uri", ["local-task://0?workers=3", "vulkan://0?shaders=naga"])
def test_a_devices_options_travel(uri):
    model = rt.load(compiled("python", uri.partition(":")[0]), uri)
    assert sent(model).same(FOUR).device.uri == uri


def test_a_program_on_two_devices_travels():
    targets = ["--iree-hal-target-device=first=local", "--iree-hal-target-device=second=vulkan"]
    module = compile_fixture("two_devices", *targets, *TARGETS["cpu"][1:])
    x = np.arange(1001, dtype=np.float32)
    same(sent(rt.load(module, ["local-task", "vulkan"]))(x), 2 * x * x - x)


def test_a_worker_needs_no_compiler_and_need_not_import_halvik(uri):
    script = "sys.modules.update(iree=None, onnx=None)\nprint(load()(np.ones(4, 'f4')).tolist())"
    printed = elsewhere(rt.load(compiled("weights", uri), uri, WEIGHTS), script, PATH="")
    assert printed.splitlines() == ["[8.0, 11.0, 14.0, 17.0]"]


def test_a_missing_device_is_an_error_though_another_could_run_the_module(tmp_path):
    model = rt.load(compiled("python", "vulkan"), "vulkan")
    printed = elsewhere(model, "load()", VK_DRIVER_FILES=str(tmp_path / "none.json"))
    assert "UNAVAILABLE: this was pickled on a `vulkan` device, which this process" in printed


def test_a_software_gpu_does_not_stand_in_for_a_real_one(monkeypatch):
    monkeypatch.setattr(rt._native, "list_devices", lambda *_, **__: [("llvmpipe", "SoftwareGpu")])
    with pytest.raises(RuntimeError, match="only a software one"):
        arrive(*envelope.envelope("device", "vulkan", "", "DiscreteGpu", None)[1])
    with pytest.raises(RuntimeError, match=r"`vulkan://1` device.*has 1 device"):
        arrive(*envelope.envelope("device", "vulkan", "", "SoftwareGpu", 1)[1])


def test_a_plugins_device_lands_once_the_plugin_is_loaded():
    plugin = str(built_library("halvik_example_driver"))
    script = f"""if True:
        import halvik
        name, = halvik.load_plugin({plugin!r})
        sys.stdout.write(pickle.dumps(halvik.get_device(name)).hex())"""
    data = bytes.fromhex(elsewhere(None, script))
    assert "call `halvik.load_plugin`" in elsewhere(data, "pickle.loads(load())")
    script = f"import halvik; print(*halvik.load_plugin({plugin!r}), pickle.loads(load()))"
    driver, device = elsewhere(data, script).split()
    assert driver == device


@pytest.mark.skipif(sys.platform != "linux", reason="the plugin is built as ELF")
def test_an_executable_plugin_must_be_loaded_where_the_model_lands(tmp_path):
    plugin = str(executable_plugin.build(tmp_path / library_name("scale")))
    device = rt.get_device("local-task", cache=False)
    device.load_executable_plugin(plugin)
    model = rt.load(compiled("imports", "local-task"), device)
    assert "scale_one" in elsewhere(model, "load()").splitlines()[-1]
    script = f"""if True:
        import halvik
        halvik.get_device("local-task").load_executable_plugin({plugin!r})
        print(load()(np.float32([1, 2, 3, 4])).tolist())"""
    assert elsewhere(model, script) == f"{model(FOUR).tolist()}\n"


def test_a_cpu_that_lacks_the_modules_features_is_an_error():
    # No processor has all of these, so they stand for those of the machine that sent the model.
    features = {"aarch64": "+sme,+sve2,+mte", "arm64": "+sve2"}.get(
        platform.machine(), "+avx2,+sse4a,+amx-tile"
    )
    flags = [*TARGETS["cpu"][:2], f"--iree-llvmcpu-target-cpu-features={features}"]
    data, _ = apart(rt.load(compiled("add", "local-task"), "local-task"))
    with pytest.raises(RuntimeError, match="another CPU") as caught:
        pickle.loads(data, buffers=[compile_fixture("add", *flags).read_bytes()])
    assert "portable=True" in caught.value.__notes__[0]


def test_another_format_is_refused_by_its_release(model, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(envelope, "FORMAT", envelope.FORMAT + 1)
        later.setattr(rt._native, "VERSION", "9.9.9")
        data = pickle.dumps(model.vm_module)
    with pytest.raises(pickle.UnpicklingError, match=rf"Halvik 9\.9\.9.*Halvik {rt.__version__}"):
        pickle.loads(data)


def test_a_kernel_travels(uri):
    source = "override by: f32 = 1.0;" + DOUBLE.replace("2.0", "by")
    kernel = rt.Kernel(uri, source, overrides={"by": 5})
    for other in (sent(kernel), copy.deepcopy(kernel), sent(sent(kernel))):
        x = rt.asdevicearray(other.device, FOUR)
        other(x, workgroups=1)
        same(x, FOUR * 5)


def test_arrays_of_every_dtype_land_as_numpys(device):
    names = "bfloat16 float8_e4m3fn float8_e5m2 float6_e2m3fn float4_e2m1fn int4 uint4 uint2"
    for dtype in [*NUMPY_DTYPES, *(getattr(ml_dtypes, it) for it in names.split())]:
        for shape in SHAPES:
            expected = sample(shape, dtype)
            array = rt.asdevicearray(device, expected)
            data, buffers = apart(array)
            for other in (sent(array), sent(array, 4), pickle.loads(data, buffers=buffers)):
                assert type(other) is np.ndarray
                same(other, expected)


def test_an_array_waits_for_its_work_and_its_pickle_does_not_follow_it(uri, device):
    kernel, x = rt.Kernel(device, DOUBLE), rt.asdevicearray(device, np.ones(1 << 18, np.float32))
    for _ in range(20):
        kernel(x, workgroups=1 << 12)
    data, buffers = apart(x)
    kernel(x, workgroups=1 << 12).wait()
    same(pickle.loads(data, buffers=buffers), np.full(1 << 18, 2.0**20, np.float32))


@pytest.mark.parametrize("format", range(1, FORMAT + 1))
def test_a_stored_pickle_of_each_format_opens(format):
    stored = Path(__file__).with_name("stored") / f"model-{format}.pickle"
    same(pickle.loads(stored.read_bytes())(FOUR), ANSWER)

"""Modules, contexts, lists, callbacks and parameters."""

import gc
import mmap
import weakref

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import halvik as rt
from support import FOUR, compiled, same

INSTANCE = rt.VmInstance()


def bind(device, *modules, sink=None):
    """The last module's functions, in a new context."""
    context = rt.VmContext(INSTANCE, [rt.create_hal_module(INSTANCE, device, debug_sink=sink)])
    context.register_modules(modules)
    return lambda name: rt.FunctionInvoker(context, device, modules[-1].lookup_function(name))


def program(name, uri, **options):
    return rt.VmModule.mmap(INSTANCE, compiled(name, uri), **options)


def test_invoke_takes_and_fills_lists(device, uri):
    module = program("python", uri)
    context = rt.VmContext(INSTANCE, [rt.create_hal_module(INSTANCE, device), module])
    inputs, outputs = rt.VmVariantList(2), rt.VmVariantList(1)
    for _ in range(2):
        inputs.push_ref(rt.asdevicearray(device, FOUR)._buffer_view)
    context.invoke(module.lookup_function("multiply"), inputs, outputs)
    same(rt.DeviceArray(device, outputs.get_as_object(0, rt.HalBufferView)), FOUR * FOUR)
    assert outputs.get_serialized_trace_value(0)["contents"] == (FOUR * FOUR).tobytes()
    assert outputs.get_as_ref(0).deref(rt.HalFence, optional=True) is None

    numbers = rt.VmVariantList(2)
    numbers.push_int(1)
    numbers.push_float(0.5)
    context.invoke(module.lookup_function("addf"), numbers, outputs)
    assert repr(outputs) == "<VmVariantList(1): [1.500000]>"
    with pytest.raises(ValueError, match="argument 1: expected an integer"):
        context.invoke(module.lookup_function("addi"), numbers, outputs)
    with pytest.raises(ValueError, match="not in this context"):
        rt.VmContext(INSTANCE).invoke(module.lookup_function("addi"), numbers, outputs)
    with pytest.raises(ValueError, match="`hal`"):
        rt.VmContext(INSTANCE, [module])


def test_modules_of_one_name_keep_their_own_functions_and_globals(device, uri):
    first, second = rt.load_vm_modules(
        program("python", uri), program("python", uri), config=rt.Config(device=device)
    )
    assert [module.tick(0)[0] for module in (first, first, second, first)] == [1, 2, 1, 3]


def test_references_keep_their_identity():
    outer, inner, data = rt.VmVariantList(0), rt.VmVariantList(0), rt.VmBuffer(3)
    outer.push_list(inner)
    inner.push_ref(data)
    memoryview(data)[:] = b"abc"
    assert {outer.get_as_list(0), inner} == {inner} != {outer}
    assert bytes(outer.get_as_list(0).get_as_object(0, rt.VmBuffer)) == b"abc"
    assert inner.ref.isinstance(rt.VmVariantList)
    inner.push_list(outer)
    assert "circular" in repr(outer)
    with pytest.raises(TypeError, match="Cannot dereference"):
        inner.ref.deref(rt.HalBuffer)


def test_a_modules_memory_is_released_after_its_last_user(device, uri):
    told = []
    with compiled("python", uri).open("rb") as file:
        pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    module = rt.VmModule.wrap_buffer(INSTANCE, pages, lambda: told.append(pages.closed), True)
    add = bind(device, module, program("python", uri, destroy_callback=lambda: told.append(2)))(
        "addi"
    )
    del module
    assert (add(1, 2), told) == (3, [])
    del add
    assert sorted(told) == [True, 2]


def test_a_sink_sees_traces_and_may_hold_its_own_context(device, uri):
    class Sink:
        def __call__(self, key, views):
            self.seen = key, rt.DeviceArray(device, views[0]).to_host().tolist()

    sink = Sink()
    sink.function = bind(device, program("python", uri), sink=rt.HalModuleDebugSink(sink))("trace")
    sink.function(FOUR)
    assert sink.seen == ("seen", [1, 2, 3, 4])
    alive = weakref.ref(sink)
    del sink
    gc.collect()
    assert alive() is None


def with_python(device, uri, transform):
    interface = rt.PyModuleInterface("host", lambda _: None)
    interface.export("transform", "0ri_r", transform)
    return bind(device, interface.create(), program("python_import", uri))("main")


def test_a_program_calls_python_with_tensors(device, uri):
    def transform(_, reference, number):
        return rt.DeviceArray(device, reference.deref(rt.HalBufferView)).to_host() * number

    same(with_python(device, uri, transform)(FOUR, 3), FOUR * FOUR * 3 + FOUR)


def test_a_callbacks_exception_is_the_cause_and_its_context_goes_on(device, uri):
    def transform(_, reference, number):
        return [lambda: reference, lambda: 1 / 0, lambda: main(FOUR, 0), exit][number]()

    main = with_python(device, uri, transform)
    with pytest.raises(RuntimeError, match="ZeroDivisionError") as caught:
        main(FOUR, 1)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    with pytest.raises(RuntimeError, match="can't use the context that is calling it"):
        main(FOUR, 2)
    with pytest.raises(SystemExit):
        main(FOUR, 3)
    same(main(FOUR, 0), FOUR * FOUR + FOUR)


WEIGHTS = {"scale": FOUR * 2, "bias": FOUR[::-1]}


def test_load_takes_parameters_in_any_form(uri, tmp_path):
    archive, tensors = tmp_path / "weights.irpa", tmp_path / "bias.safetensors"
    rt.save_archive_file({"scale": WEIGHTS["scale"]}, archive)
    safetensors.numpy.save_file({"bias": WEIGHTS["bias"].copy()}, tensors)
    index = rt.ParameterIndex()
    index.load(archive, mode="file_async")
    provider = index.create_provider("model")
    index.add_buffer("bias", WEIGHTS["bias"])
    for given in (WEIGHTS, [archive, tensors], {"model": [str(archive), tensors]}, index, provider):
        result = rt.load(compiled("weights", uri), uri, parameters=given).main(FOUR)
        same(result, FOUR * WEIGHTS["scale"] + WEIGHTS["bias"])
    with pytest.raises(ValueError, match=r'(?s)missing from the scope "model".*"bias"'):
        rt.load(compiled("weights", uri), uri, parameters=archive)


def test_load_gives_a_program_the_elements_of_its_arrays(uri):
    nibbles = np.array([(byte & 15, byte >> 4) for byte in FOUR.tobytes()]).astype(ml_dtypes.uint4)
    given = {"scale": FOUR.astype(">f4"), "bias": nibbles}
    same(rt.load(compiled("weights", uri), uri, given).main(FOUR), FOUR * FOUR + FOUR)
    with pytest.raises(KeyError, match="whole bytes"):
        rt.parameter_index_add_numpy_ndarray(rt.ParameterIndex(), "bias", nibbles)


def test_an_archive_keeps_types_and_may_replace_its_source(tmp_path):
    path, index = tmp_path / "weights.irpa", rt.ParameterIndex()
    arrays = {"grid": np.arange(6.0).reshape(2, 3).T, "one": np.array(1, ml_dtypes.bfloat16)}
    for name, array in arrays.items():
        rt.parameter_index_add_numpy_ndarray(index, name, array)
    with pytest.warns(UserWarning, match="first is used"):
        index.add_splat("one", b"x", 8)
    saved = index.create_archive_file(path).create_archive_file(path)
    for copy in (saved, saved.create_archive_file(path, file_offset=4096)):
        for name, entry in copy.items():
            same(rt.parameter_index_entry_as_numpy_ndarray(entry), arrays[name])
    with pytest.raises((ValueError, RuntimeError)):
        saved.create_archive_file(path, file_offset=2**63)
    assert path.read_bytes()[4096:4100] == b"IRPA"
    assert list(tmp_path.iterdir()) == [path]


def test_writable_memory_stays_the_callers():
    memory, index = bytearray(b"abcdef"), rt.ParameterIndex()
    index.add_from_file_handle("tail", rt.FileHandle.wrap_memory(memory, writable=True), 2, 4)
    index[0].file_view[:] = b"XY"
    assert memory == b"abcdXY"
    with pytest.raises(ValueError, match="read-only"):
        rt.FileHandle.wrap_memory(b"abc", writable=True)
    with pytest.raises(IndexError, match="past the end"):
        index.add_from_file_handle("long", rt.FileHandle.wrap_memory(memory), 7)

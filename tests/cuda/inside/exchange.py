"""Arrays go to and from another library without leaving the GPU."""

import _thread
import contextlib
import gc
import threading
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import halvik
from tests.cuda.inside import library
from tests.cuda.inside.library import (
    CUDA,
    HOST,
    LEGACY,
    MANAGED,
    PER_THREAD,
    WithDLPack,
    WithInterface,
    WithOldDLPack,
    inside,
    new_stream,
    read,
)
from tests.e2e.harness.compiler import TARGETS, compile_fixture

VALUES = np.arange(1, 25, dtype=np.float32).reshape(4, 6)
PINNED = halvik.MemoryType.HOST_LOCAL
producers = pytest.mark.parametrize("producer", [WithDLPack, WithOldDLPack, WithInterface])


def same(found, expected):
    assert_array_equal(
        found.to_host() if hasattr(found, "to_host") else found, expected, strict=True
    )


def address_of(array):
    return array.__cuda_array_interface__["data"][0]


@contextlib.contextmanager
def held(stream):
    library.status("stand_in_hold", stream, 1)
    try:
        yield
    finally:
        library.status("stand_in_hold", stream, 0)


@producers
@pytest.mark.parametrize("kind", [CUDA, HOST, MANAGED])
def test_an_import_shares_memory_and_follows_its_producers_stream(device, producer, kind):
    source = producer(VALUES, kind=kind)
    # It must not block either.
    with held(source.stream):
        array = halvik.from_dlpack(source, device, copy=False)
    same(array, VALUES)
    assert (address_of(array), array.__dlpack_device__()) == (source.address, (kind, 0))


@pytest.mark.parametrize("stream", [LEGACY, PER_THREAD])
def test_an_interface_may_name_a_default_stream(device, stream):
    same(halvik.from_dlpack(WithInterface(VALUES, stream=stream), device), VALUES)


def test_what_names_no_stream_follows_the_legacy_default_stream(device):
    for form in library.NAMES:
        same(halvik.from_dlpack(library.Array(VALUES, stream=LEGACY).capsule(form), device), VALUES)
    old = WithInterface(VALUES, stream=LEGACY)
    old.__cuda_array_interface__.update(version=2, stream=None)
    same(halvik.from_dlpack(old, device), VALUES)


@pytest.mark.parametrize("producer", [WithDLPack, WithInterface])
def test_an_import_waits_for_no_other_stream(device, producer):
    source, bystander = producer(VALUES), library.Array(VALUES, stream=LEGACY)
    same(halvik.from_dlpack(source, device), VALUES)
    assert not read(bystander.address, VALUES, new_stream()).any()


@producers
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("shape", [(), (5,), (3, 1), (2, 3, 4), (0,), (3, 0)])
def test_every_type_and_shape_goes_in_and_out(device, producer, dtype, shape):
    values = np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype)
    source = producer(values)
    array = halvik.from_dlpack(source, device, copy=False)
    same(array, values)
    assert array.__cuda_array_interface__ == {
        "version": 3,
        "shape": shape,
        "typestr": values.dtype.str,
        "strides": None,
        "data": (source.address, False),
        "stream": device.stream,
    }
    capsule = array.__dlpack__()
    tensor = inside(capsule).tensor
    assert (tensor.data or 0, tuple(tensor.device)) == (source.address, (CUDA, 0))
    assert (tuple(tensor.shape[: tensor.ndim]), tensor.bits) == (shape, values.itemsize * 8)


@producers
@pytest.mark.parametrize(
    ("view", "why"),
    [
        (lambda it: it.T, "not dense"),
        (lambda it: it[::-1, 1::2], "not dense"),
        (lambda it: np.broadcast_to(it[1], (3, 6)), "not dense"),
        (lambda it: it[1:], "not aligned"),
    ],
)
def test_what_a_kernel_cannot_use_in_place_is_copied(device, producer, view, why):
    same(halvik.from_dlpack(producer(VALUES, view), device), view(VALUES))
    with pytest.raises(BufferError, match=f"requires a copy.*{why}"):
        halvik.from_dlpack(producer(VALUES, view), device, copy=False)


@producers
def test_a_copy_is_done_when_the_import_returns(device, producer):
    source = producer(VALUES)
    array = halvik.from_dlpack(source, device, copy=True)
    library.write(source.address, -VALUES, source.stream)
    library.call("cuStreamSynchronize", source.stream)
    same(array, VALUES)


def test_a_copy_waits_for_a_producer_that_is_late(device):
    source, returned = WithDLPack(VALUES), threading.Event()
    thread = threading.Thread(
        target=lambda: (
            halvik.from_dlpack(source.capsule(library.Legacy), device, True),
            returned.set(),
        )
    )
    library.order(source.stream, LEGACY)
    with held(source.stream):
        thread.start()
        assert not returned.wait(0.2)
    thread.join()
    assert returned.is_set()


@pytest.mark.parametrize("producer", [WithDLPack, WithInterface])
@pytest.mark.parametrize("view", [lambda it: it, lambda it: it[1:], lambda it: it.T])
def test_read_only_stays_so(device, producer, view):
    array = halvik.from_dlpack(producer(VALUES, view, is_read_only=True), device)
    assert array.__cuda_array_interface__["data"][1]
    assert inside(capsule := array.__dlpack__(max_version=(1, 0))).flags == 1
    # An old capsule can't say so, and gets a copy.
    copy = inside(capsule := array.__dlpack__()).tensor.data
    assert copy != address_of(array)
    same(read(copy, view(VALUES), LEGACY), view(VALUES))
    with pytest.raises(BufferError, match="requires a copy"):
        capsule = array.__dlpack__(copy=False)
    writable = halvik.from_dlpack(capsule, device, copy=True)
    assert not writable.__cuda_array_interface__["data"][1]


@pytest.mark.parametrize("stream", [None, LEGACY, PER_THREAD, "new"])
def test_an_export_puts_the_first_producers_work_before_the_consumers_stream(device, stream):
    source, stream = WithDLPack(VALUES), new_stream() if stream == "new" else stream
    with held(source.stream):
        capsule = halvik.from_dlpack(source, device).__dlpack__(stream=stream)
    same(read(inside(capsule).tensor.data, VALUES, stream or LEGACY), VALUES)


def test_an_interface_names_the_stream_that_has_the_first_producers_work(device):
    interface = halvik.from_dlpack(WithDLPack(VALUES), device).__cuda_array_interface__
    same(read(interface["data"][0], VALUES, interface["stream"]), VALUES)


@pytest.mark.parametrize("kind", [HOST, MANAGED])
def test_numpy_reads_what_the_host_can_reach_after_its_producers_work(device, kind):
    source = WithInterface(VALUES, kind=kind)
    found = np.from_dlpack(halvik.from_dlpack(source, device))
    same(found, VALUES)
    assert found.ctypes.data == source.address


def later_result(device):
    """A result of zeros that a call has queued behind a gate, and that gate."""
    path = compile_fixture("add", *TARGETS["cuda"], "--iree-execution-model=async-external")
    gate, done = device.create_semaphore(0), device.create_semaphore(0)
    arguments = [halvik.from_dlpack(it := WithDLPack(VALUES[:, :2].copy()), device)] * 2
    fences = halvik.HalFence.create_at(gate, 1), halvik.HalFence.create_at(done, 1)
    return halvik.load(path, device).add(*arguments, *fences), gate, weakref.ref(it)


EXPORTS = [
    lambda it: it.__dlpack__(),
    lambda it: it.__dlpack__(stream=-1),
    lambda it: it.__cuda_array_interface__,
]


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_waits_for_work_that_is_not_yet_in_the_stream(device, export):
    result, gate, _ = later_result(device)
    threading.Timer(0.1, gate.signal, [1]).start()
    export(result)
    assert gate.query() == 1


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_raises_the_failure_of_that_work(device, export):
    result, gate, _ = later_result(device)
    gate.fail("on purpose")
    with pytest.raises(RuntimeError, match="on purpose"):
        export(result)


@pytest.mark.parametrize("export", EXPORTS)
def test_ctrl_c_ends_that_wait(device, export):
    result, gate, _ = later_result(device)
    (rescue := threading.Timer(10, gate.signal, [1])).start()

    def interrupted():
        threading.Timer(0.05, _thread.interrupt_main).start()
        export(result)

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    rescue.cancel()
    # It refuses a value that it has already.
    gate.signal(1)


def test_an_export_with_stream_minus_one_does_not_block(device):
    result, gate, _ = later_result(device)
    with held(device.stream):
        gate.signal(1)
        assert inside(_capsule := result.__dlpack__(stream=-1)).tensor.data


def test_queued_work_keeps_a_producer_alive(device):
    result, gate, producer = later_result(device)
    gc.collect()
    assert producer() is not None
    gate.signal(1)
    result.to_host()
    del result
    gc.collect()
    assert producer() is None


@producers
def test_a_producer_lives_until_the_last_consumers_work_is_done(device, producer):
    source, stream = producer(VALUES), new_stream()
    # It would give the memory to another array.
    weakref.finalize(source, library.write, source.address, -VALUES, other := new_stream())
    capsule = halvik.from_dlpack(source, device).__dlpack__(stream=stream)
    alive, finish = weakref.ref(source), library.read_later(source.address, VALUES, stream)
    del source
    assert alive() is not None
    del capsule
    gc.collect()
    assert alive() is None
    library.call("cuStreamSynchronize", other)
    same(finish(), VALUES)


@pytest.mark.parametrize("memory_type", [halvik.MemoryType.DEVICE_LOCAL, PINNED])
def test_memory_that_a_consumer_lets_go_of_early_outlasts_its_work(device, memory_type):
    stream = new_stream()
    capsule = halvik.asdevicearray(device, VALUES, memory_type=memory_type).__dlpack__(
        stream=stream
    )
    finish = library.read_later(inside(capsule).tensor.data, VALUES, stream)
    del capsule
    same(halvik.asdevicearray(device, -VALUES, memory_type=memory_type), -VALUES)
    same(finish(), VALUES)


def test_a_consumers_writes_are_seen_after_a_wait_for_its_stream(device):
    array, stream = halvik.asdevicearray(device, VALUES), new_stream()
    library.write(address_of(array), -VALUES, stream)
    same(array, VALUES)
    device.wait_for_stream(stream)
    same(array, -VALUES)


def test_an_export_follows_its_options(device):
    array = halvik.asdevicearray(device, VALUES)
    managed = inside(_capsule := array.__dlpack__(max_version=(1, 1), copy=True))
    assert (managed.flags, managed.tensor.data != address_of(array)) == (2, True)
    same(read(managed.tensor.data, VALUES, LEGACY), VALUES)
    same(np.from_dlpack(array, device="cpu"), VALUES)
    with pytest.raises(BufferError, match="requires a copy"):
        np.from_dlpack(array, device="cpu", copy=False)
    for place in (CUDA, 1), (HOST, 0), (7, 0):
        with pytest.raises(BufferError, match=r"its own device, \(2, 0\)"):
            array.__dlpack__(dl_device=place)
    for stream in 0, -2, "default":
        with pytest.raises(ValueError, match="a stream is 1 for"):
            array.__dlpack__(stream=stream)
    capsule = device.create_dlpack_capsule(array._buffer_view, CUDA, 0)
    assert address_of(
        halvik.DeviceArray(device, device.from_dlpack_capsule(capsule))
    ) == address_of(array)


def test_types_that_the_interface_cannot_name_go_only_through_dlpack(device):
    values = VALUES.astype(ml_dtypes.bfloat16)
    array = halvik.asdevicearray(device, values)
    assert not hasattr(array, "__cuda_array_interface__")
    same(read(inside(_capsule := array.__dlpack__()).tensor.data, values, LEGACY), values)
    view = halvik.asdevicearray(device, VALUES)._buffer_view
    shown = halvik.DeviceArray(device, view, override_dtype=np.int32)
    assert not hasattr(shown, "__cuda_array_interface__")
    same(halvik.from_dlpack(shown), VALUES.astype(np.int32))


def test_pinned_memory_is_the_hosts_and_the_gpus_at_once(device):
    array = halvik.asdevicearray(device, VALUES, memory_type=PINNED)
    assert array.__dlpack_device__() == (HOST, 0)
    array.to_host()[0] = 0
    for shared in np.from_dlpack(array), np.from_dlpack(array, device="cpu", copy=False):
        assert shared.ctypes.data == address_of(array)
    same(read(address_of(array), VALUES, new_stream()), np.vstack([0 * VALUES[0], VALUES[1:]]))
    assert not np.shares_memory(np.from_dlpack(array, copy=True), array.to_host())
    assert tuple(inside(_capsule := array.__dlpack__(dl_device=(CUDA, 0))).tensor.device) == (
        CUDA,
        0,
    )


@producers
def test_a_function_takes_another_librarys_array_in_place(device, producer):
    model = halvik.load(compile_fixture("add", *TARGETS["cuda"]), device)
    a, b = producer(np.float32([[1, 2]])), producer(np.float32([[3, 4]]))
    result = model.add(a, b)
    (arguments,) = library.take_logged("arguments")
    addresses = [it["allocation"] + it["offset"] for it in arguments[:3]]
    assert addresses == [a.address, b.address, address_of(result)]
    assert bytes(arguments[1]["bytes"][:8]) == b.values.tobytes()


def test_other_devices_get_a_copy_from_the_producer_or_say_where_it_can_go(device):
    for other in None, "cuda://1":
        same(halvik.from_dlpack(WithDLPack(VALUES), other), VALUES)
    same(halvik.from_dlpack(halvik.asdevicearray(device, VALUES), "cuda://1"), VALUES)
    same(halvik.from_dlpack(VALUES, device), VALUES)
    for other in "local-task", "cuda://1":
        with pytest.raises(BufferError, match="import it to cuda://0"):
            halvik.from_dlpack(WithDLPack(VALUES), other, copy=False)
    with pytest.raises(BufferError, match="import it to `cuda`"):
        halvik.from_dlpack(WithInterface(VALUES))
    (source := WithInterface(VALUES)).stream = None
    with pytest.raises(ValueError, match="is on cuda://0"):
        halvik.from_dlpack(source, "cuda://1")


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        ({"data": (VALUES.ctypes.data, False)}, "CUDA knows of no memory"),
        ({"shape": (400, 6)}, "the end of 9600 bytes"),
        ({"data": (0, False)}, "data is null"),
        ({"data": (-64, False)}, "negative"),
        ({"data": None}, "malformed"),
        ({"shape": (-4, 6)}, "negative"),
        ({"shape": (2**70,)}, "too large"),
        ({"strides": (4,)}, "malformed"),
        ({"strides": (25, 4)}, "not whole elements"),
        ({"typestr": ">f4"}, ">f4"),
        ({"typestr": "|O"}, "can't be imported"),
        ({"typestr": "<f16"}, "could not map"),
        ({"stream": 0}, "stream 0"),
        ({"mask": VALUES}, "masked"),
        ({"version": 4}, "version 4"),
    ],
)
def test_a_wrong_interface_is_refused(device, change, saying):
    source = WithInterface(VALUES)
    source.__cuda_array_interface__.update(change)
    with pytest.raises(ValueError, match=saying):
        halvik.from_dlpack(source, device)


def test_the_threads_own_context_is_left_as_it_was(device):
    before = library.make("cuCtxGetCurrent")
    same(halvik.asdevicearray("cuda://1", VALUES), VALUES)
    assert library.make("cuCtxGetCurrent") == before != 0

"""Devices, buffers, semaphores and queues."""

import asyncio
import gc
import json
import time
import weakref

import numpy as np
import pytest

import halvik as rt
from support import DOUBLE, FOUR, LOCAL, USAGE, buffer_of, in_child, placed, read, same
from tests.e2e.harness.program import built_library


def test_devices_are_found_by_any_spelling(uri, device):
    assert uri in rt.query_available_drivers()
    assert rt.get_device(f"{uri.upper()}://0") is device is rt.Config(f"absent,{uri}").device
    assert (repr(device), device.uri) == (uri, f"{uri}://0")
    driver = rt.get_driver(uri)
    assert driver.create_device(driver.query_available_devices()[0]) is not device
    assert driver.dump_device_info(0).startswith(uri)
    for absent in ("hip", f"{uri}://99"):
        with pytest.raises(ValueError, match="NOT_FOUND"):
            rt.get_device(absent)


def test_a_plugin_adds_its_drivers():
    (name,) = rt.load_plugin(built_library("halvik_example_driver"))
    assert name in rt.query_available_drivers()
    same(rt.asdevicearray(name, FOUR), FOUR)
    with pytest.raises((ValueError, RuntimeError), match="can't load plugin"):
        rt.load_plugin(__file__)


def test_commands_run_in_order_and_only_once(device):
    a, b = buffer_of(device, np.zeros(12, np.uint8)), buffer_of(device, np.ones(12, np.uint8))
    commands, timeline = rt.HalCommandBuffer(device), device.create_semaphore(0)
    commands.fill(a, np.uint16(0x0302), 4)
    commands.copy(a, b, 2, 1, 6, end=True)
    device.queue_execute(commands, [], [(timeline, 1)])
    assert timeline.wait(1)
    assert read(b).tolist() == [1, 0, 0, 2, 3, 2, 3, 1, 1, 1, 1, 1]
    with pytest.raises(RuntimeError, match="executed already"):
        device.queue_execute(commands, [], [(timeline, 2)])


@in_child
def test_work_waits_for_a_signal_that_comes_later(device):
    timeline, source = device.create_semaphore(0), buffer_of(device, FOUR)
    target = buffer_of(device, FOUR * 0)
    scratch = device.queue_alloca(16, [(timeline, 1)], [[timeline, 2]])
    device.queue_copy(source, scratch, ((timeline, 2),), rt.HalFence.create_at(timeline, 3))
    device.queue_copy(scratch, target, [(timeline, 3)], [(timeline, 4)])
    device.queue_dealloca(scratch, [(timeline, 4)], [(timeline, 5)])
    assert not timeline.wait(5, timeout=1000)
    assert not timeline.wait(5, deadline=time.monotonic_ns() + 1000)
    timeline.signal(1)
    assert timeline.wait(5)
    same(read(target, np.float32), FOUR)


@in_child
def test_a_failure_reaches_whatever_waits(device):
    first, second = device.create_semaphore(0), device.create_semaphore(0)
    first.fail("the first cause")
    first.fail("another")
    device.queue_execute(None, [(first, 1)], [(second, 1)])
    for look in (lambda: second.wait(1), second.query, rt.HalFence.create_at(second, 1).wait):
        with pytest.raises(RuntimeError, match="the first cause"):
            look()


@in_child
def test_all_64_bits_work_and_no_size_wraps(device):
    timeline = device.create_semaphore(0)
    for value in (2**31, 2**63, 2**64 - 1):
        timeline.signal(value)
        assert (timeline.query(), timeline.wait(value, timeout=2**64)) == (value, True)
    with pytest.raises(RuntimeError, match="RESOURCE_EXHAUSTED"):
        device.allocator.allocate_buffer(LOCAL, USAGE, 2**64 - 100)
    with pytest.raises(TypeError, match="semaphore and a value"):
        device.queue_execute(None, [timeline], [])


@in_child
def test_queued_work_keeps_imported_memory_alive(device):
    host, timeline, target = placed(FOUR), device.create_semaphore(0), buffer_of(device, FOUR * 0)
    alive = weakref.ref(host)
    source = device.allocator.import_host_allocation(host, rt.MemoryType.HOST_LOCAL, USAGE)
    device.queue_copy(source, target, [(timeline, 1)], [(timeline, 2)])
    del host, source
    gc.collect()
    assert alive() is not None
    timeline.signal(1)
    timeline.wait(2)
    same(read(target, np.float32), FOUR)


def test_what_is_written_to_a_mapping_reaches_the_device(device):
    source, target = buffer_of(device, FOUR), buffer_of(device, FOUR * 0)
    mapped, timeline = source.map().asarray([2, 2], np.float32), device.create_semaphore(0)
    mapped[1] = 9
    device.queue_copy(source, target, [], [(timeline, 1)])
    timeline.wait(1)
    same(read(target, np.float32), np.float32([1, 2, 9, 9]))
    source.fill_zero(0, 4)
    mapped[0, 1] = 5
    del mapped
    same(read(source, np.float32), np.float32([0, 5, 9, 9]))
    for shape, dtype in (([5], np.float32), ([2**62, 4], np.uint8), ([1], object)):
        with pytest.raises(ValueError, match=r"fit|objects"):
            source.map().asarray(shape, dtype)


@in_child
def test_a_mapping_shows_later_work_and_never_undoes_it(device):
    x, double = rt.asdevicearray(device, FOUR), rt.Kernel(device, DOUBLE)
    buffer = x._buffer_view.get_buffer()
    mapped = buffer.map()
    array, view = mapped.asarray([4], np.float32), memoryview(mapped)
    double(x, workgroups=1).wait()
    for found in (array, mapped.asarray([4], np.float32), np.frombuffer(view, np.float32)):
        same(found, FOUR * 2)

    # The work puts back the very bytes that the device had, and nothing waits for it.
    timeline, source = device.create_semaphore(0), buffer_of(device, FOUR * 2)
    device.queue_copy(source, buffer, [(timeline, 1)], [(timeline, 2)])
    array[:] = 7
    timeline.signal(1)
    while timeline.query() < 2:
        time.sleep(0.001)
    same(array, FOUR * 2)
    del mapped, array, view, found
    same(x, FOUR * 2)


def test_statistics_count_bytes(uri):
    allocator = rt.get_device(uri, cache=False).allocator
    kept = allocator.allocate_buffer(LOCAL, USAGE, 1000)
    allocator.allocate_buffer(LOCAL, USAGE, 24)
    assert [allocator.statistics[f"device_bytes_{it}"] for it in ("peak", "freed")] == [1024, 24]
    assert kept.create_view(rt.Shape([10, 25]), 4).byte_length == 1000


def test_a_profile_is_a_trace_of_the_dispatches(model, device, tmp_path):
    device.begin_profiling(mode="dispatch", file_path=tmp_path / "trace.json")
    model.multiply(FOUR, FOUR)
    device.end_profiling()
    trace = json.loads((tmp_path / "trace.json").read_text())
    assert any("multiply" in event["name"] for event in trace["traceEvents"])


def test_fences_are_awaited_and_the_bridge_makes_futures(device):
    async def main():
        loop, (timeline, doomed) = asyncio.get_running_loop(), map(device.create_semaphore, (0, 0))
        bridge = rt.HalDeviceLoopBridge(device, loop)
        many = asyncio.gather(*(bridge.on_semaphore(timeline, it, -it) for it in range(100)))
        never = bridge.on_semaphore(timeline, 1000, None)
        device.queue_execute(None, [(timeline, 1)], [(timeline, 99)])
        loop.call_soon(timeline.signal, 1)
        await rt.HalFence.create_at(timeline, 99)
        assert await many == [-it for it in range(100)]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(rt.HalFence.create_at(timeline, 100), 0.001)
        loop.call_soon(doomed.fail, "no luck")
        with pytest.raises(RuntimeError, match="no luck"):
            await rt.HalFence.create_at(doomed, 1)
        bridge.stop()
        with pytest.raises(asyncio.CancelledError):
            await never

    asyncio.run(main())

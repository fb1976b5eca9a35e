"""Signals, forks, threads and the end of the interpreter, each in a process of its own."""

import pytest

from support import DOUBLE, child, on_host, with_fences

# Leaves a thread inside a kernel on `x`, until `flags[0]` is set.
HELD = """
        hold = rt.Kernel(device, '''
            @group(0) @binding(0) var<storage, read_write> x: array<f32>;
            @group(0) @binding(1) var<storage, read_write> flags: array<atomic<u32>>;
            @compute @workgroup_size(1)
            fn main() {
                atomicStore(&flags[1], 1u);
                while atomicLoad(&flags[0]) == 0u {}
                x[2] = 5.0;
            }''')
        model, x = rt.load(path, device), rt.asdevicearray(device, four * 0)
        words = rt.asdevicearray(device, np.uint32([0, 0]))
        alias, flags = model.same(x), words.to_host()
        threading.Thread(target=lambda: hold(x, words, workgroups=1).wait()).start()
        while not flags[1]:
            time.sleep(0.001)
"""
on_the_cpu = pytest.mark.parametrize("uri", ["local-sync", "local-task"])


def test_ctrl_c_ends_a_wait_or_a_call_and_all_goes_on(uri):
    printed = child(
        uri,
        f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model, never = rt.load(path, device), device.create_semaphore(0)
        at = lambda value: rt.HalFence.create_at(never, value)
        later = rt.load({str(with_fences(uri))!r}, device)
        blocked = later.multiply(four, four, at(1), at(2))
        for work in [
            lambda: never.wait(1),
            lambda: at(1).wait(timeout=10**15),
            blocked.to_host,
            lambda: model.multiply(blocked, four),
            lambda: model.tick(2**31 - 1),
            lambda: model.grind(np.float32(2)),
        ]:
            try:
                # The timer is a thread of Python's, so this also shows that the GIL is released.
                threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
                work()
            except KeyboardInterrupt:
                print(model.multiply(four, four).to_host().sum())

        # A handler that doesn't raise doesn't end the wait.
        signal.signal(signal.SIGINT, lambda *_: never.signal(1))
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        print(blocked.to_host().sum())
        """,
    )
    assert printed == ["30.0"] * 7


def test_a_loop_of_dispatches_waits_for_its_device_until_ctrl_c():
    source = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        double, queued = rt.Kernel(device, {double!r}), 0

        def interrupt_when_held_up():
            before = None
            while before != queued or queued < 1000:
                before = queued
                time.sleep(0.05)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt_when_held_up, daemon=True).start()
        try:
            while queued < 20_000:
                double(x, workgroups=1)
                queued += 1
        except KeyboardInterrupt:
            print("interrupted")
        flags[0] = 1
        x.to_host()
        print(model.multiply(four, four).to_host().sum())
    """
    assert child("local-task", HELD + source.format(double=DOUBLE)) == ["interrupted", "30.0"]


@on_the_cpu
def test_a_forked_child_opens_devices_of_its_own(uri):
    source = """
        if os.fork() == 0:
            own = rt.get_device(uri)
            print(own is device, own is rt.get_device(uri))
            print(rt.load(path, uri).multiply(four, four).to_host().sum())
            sys.exit()
        os.wait()
    """
    assert child(uri, source) == ["False", "True", "30.0"]


def test_a_forked_child_works_or_raises_and_exits(uri):
    printed = child(
        uri,
        """
        model = rt.load(path, device)
        model.multiply(four, four)
        inside, leave = threading.Event(), threading.Event()
        sink = rt.HalModuleDebugSink(lambda *_: (inside.set(), leave.wait()))
        instance = rt.VmInstance()
        module = rt.VmModule.mmap(instance, path)
        hal = rt.create_hal_module(instance, device, debug_sink=sink)
        context = rt.VmContext(instance, [hal, module])
        busy = rt.FunctionInvoker(context, device, module.lookup_function("trace"))
        threading.Thread(target=busy, args=[four]).start()
        inside.wait()
        if os.fork() == 0:
            for work in [
                lambda: model.multiply(four, four),
                lambda: busy(rt.asdevicearray("local-sync", four, implicit_host_transfer=True)),
                lambda: rt.load(path, rt.get_device("local-task", False)).multiply(four, four),
            ]:
                try:
                    print(work().to_host().sum())
                except RuntimeError as error:
                    print("forked" if "fork" in str(error) else error)
            sys.exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        leave.set()
        print(model.multiply(four, four).to_host().sum())
        """,
    )
    assert printed == ["30.0" if on_host(uri) else "forked", "forked", "30.0", "7", "30.0"]


@on_the_cpu
def test_waiting_for_another_threads_kernel_releases_the_gil(uri):
    source = """
        threading.Timer(0.1, flags.put, [0, 1]).start()
        print(int(alias.to_host()[2]))
    """
    assert child(uri, HELD + source) == ["5"]


@on_the_cpu
def test_a_forked_child_does_not_wait_for_its_parents_kernel(uri):
    source = """
        if os.fork() == 0:
            for work in [
                x.to_host,
                alias.to_host,
                x.__dlpack__,
                lambda: model.multiply(x, four),
                lambda: hold(x, words, workgroups=1).wait(),
            ]:
                try:
                    work()
                except RuntimeError as error:
                    print("forked" if "fork" in str(error) else error)
            print(model.multiply(four, four).to_host().sum())
            sys.exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        flags[0] = 1
        print(int(x.to_host()[2]))
    """
    assert child(uri, HELD + source) == ["forked"] * 5 + ["30.0", "7", "5"]


@pytest.mark.parametrize("kind", ["index", "commands"])
def test_a_forked_child_does_not_wait_for_an_object_that_was_in_use(kind, tmp_path):
    printed = child(
        "local-sync",
        f"""
        file, done = {str(tmp_path / "weights.irpa")!r}, threading.Event()
        rt.save_archive_file({{str(key): four for key in range(5000)}}, file)
        buffer = device.allocator.allocate_buffer(rt.MemoryType.DEVICE_LOCAL, 3, 32 << 20)

        def index():
            it = rt.ParameterIndex()
            return lambda: it.load(file), lambda: len(it)

        def commands():
            it, timeline = rt.HalCommandBuffer(device), device.create_semaphore(0)
            it.fill(buffer, b"x", end=True)
            return lambda: device.queue_execute(it, [], [(timeline, 1)]), it.begin

        def repeat():
            global look
            while not done.is_set():
                work, look = {kind}()
                work()

        look = {kind}()[1]
        threading.Thread(target=repeat).start()
        for _ in range(5):
            time.sleep(0.02)
            if os.fork() == 0:
                try:
                    look()
                except RuntimeError as error:
                    # A command buffer that is free refuses to begin twice.
                    allowed = "fork" if {kind!r} == "index" else "FAILED_PRECONDITION"
                    os._exit(allowed not in str(error))
                os._exit(0)
            print(os.waitstatus_to_exitcode(os.wait()[1]))
        done.set()
        """,
    )
    assert printed == ["0"] * 5


def test_the_process_ends_with_work_blocked_and_running(uri):
    printed = child(
        uri,
        f"""
        import asyncio
        model, never = rt.load(path, device), device.create_semaphore(0)
        host = np.zeros(1 << 20, np.float32)
        imported = device.allocator.import_host_allocation(host, rt.MemoryType.HOST_LOCAL, 3)
        x = rt.asdevicearray(device, host)
        target, done = x._buffer_view.get_buffer(), device.create_semaphore(0)
        device.queue_copy(imported, target, [(never, 1)], [(never, 2)])

        async def forever():
            await rt.HalFence.create_at(never, 1)

        for work in [
            lambda: never.wait(1),
            lambda: asyncio.run(forever()),
            lambda: rt.load(path, device).tick(2**31 - 1),
            lambda: model.grind(np.float32(2)),
        ]:
            threading.Thread(target=work, daemon=True).start()
        double = rt.Kernel(device, {DOUBLE!r})
        for value in range(20):
            device.queue_copy(imported, target, [(done, value)], [(done, value + 1)])
            double(x, workgroups=256)
        del host, imported
        print("end")
        """,
    )
    assert printed == ["end"]


def test_the_process_ends_while_daemon_threads_are_in_python_below_a_call():
    printed = child(
        "local-sync",
        """
        def forever(*_, **__):
            while True:
                time.sleep(0.001)

        def repeat(work):
            while True:
                work()

        class Producer:
            __dlpack__ = forever

        class Last:
            # Gives each thread time to ask for the GIL once the interpreter is ending.
            def __del__(self, sleep=time.sleep, write=os.write):
                sleep(0.1)
                write(1, b"end")

        instance = rt.VmInstance()
        module = rt.VmModule.mmap(instance, path)
        hal = rt.create_hal_module(instance, device, debug_sink=rt.HalModuleDebugSink(forever))
        context = rt.VmContext(instance, [hal, module])
        trace = rt.FunctionInvoker(context, device, module.lookup_function("trace"))
        strided = np.ones((1000, 1000), np.float32).T
        array = rt.asdevicearray(device, strided, implicit_host_transfer=True)
        for work in [
            lambda: trace(four),
            lambda: rt.from_dlpack(Producer(), device),
            lambda: rt.asdevicearray(device, strided),
            lambda: np.asarray(array, np.float64),
        ]:
            threading.Thread(target=repeat, args=[work], daemon=True).start()
        sys.last = Last()
        time.sleep(0.1)
        """,
    )
    assert printed == ["end"]


def test_a_dropped_device_cancels_blocked_work(uri):
    printed = child(
        uri,
        """
        own = rt.get_device(uri, cache=False)
        never, after = own.create_semaphore(0), own.create_semaphore(0)
        own.queue_alloca(64, [(never, 1)], [(after, 1)])
        del own
        try:
            after.wait(1)
        except RuntimeError as error:
            print("CANCELLED" in str(error))
        """,
    )
    assert printed == ["True"]


def test_a_dropped_device_finishes_running_work(uri):
    printed = child(
        uri,
        f"""
        own = rt.get_device(uri, cache=False)
        x = rt.asdevicearray(own, np.ones(1 << 20, np.float32))
        done = rt.Kernel(own, {DOUBLE!r})(x, workgroups=1 << 14)
        del own, x
        print(done.wait())
        """,
    )
    assert printed == ["True"]


def test_callbacks_run_while_the_interpreter_ends(uri):
    printed = child(
        uri,
        """
        import atexit, functools
        say = functools.partial(os.write, 1)
        model = rt.load_vm_flatbuffer_file(
            path, driver=uri, destroy_callback=functools.partial(say, b"released ")
        )

        class Last:
            def __init__(self):
                self.multiply, self.four, self.say = model.multiply, four, say

            def __del__(self):
                self.say(b"%d " % self.multiply(self.four, self.four).to_host()[3])

        last = Last()
        atexit.register(lambda: say(b"%d " % model.addi(1, 2)))
        """,
    )
    assert printed == ["3", "16", "released"]

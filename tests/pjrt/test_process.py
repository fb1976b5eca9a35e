"""What a whole process sees: the choice of back end, JAX's persistent cache, and its exit."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

from halvik import _native


def run(program, **variables):
    usual = {k: it for k, it in os.environ.items() if k not in ("JAX_PLATFORMS", "HALVIK_DEVICE")}
    command = [sys.executable, "-c", f"import jax, jax.numpy as jnp, numpy as np\n{program}"]
    done = subprocess.run(
        command, env=usual | variables, capture_output=True, text=True, timeout=200
    )
    return done.stdout + done.stderr + f"exit {done.returncode}" * bool(done.returncode)


def test_it_is_not_the_default_and_starts_nothing_until_it_is_used():
    program = """
print(jax.default_backend(), jax.devices("halvik"), "vulkan" in open("/proc/self/maps").read())
x = jax.device_put(np.float32(2), jax.devices("halvik")[0])
print(-x, (-x).device.platform)"""
    assert run(program) == "cpu [HalvikDevice(id=0, uri=best)] False\n-2.0 halvik\n"


def test_a_device_that_is_not_there_is_an_error():
    printed = run("jnp.zeros(1)", JAX_PLATFORMS="halvik", HALVIK_DEVICE="local-task,vulcan")
    assert re.search("Unable to initialize backend 'halvik'.*vulcan", printed)


def test_the_persistent_cache_serves_another_process(tmp_path):
    program = """
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.monitoring.register_event_listener(lambda it, **_: it.endswith("hits") and print("found"))
print(jax.jit(lambda it: it * 3)(jnp.from_dlpack(np.float32([1, 2]))))"""
    variables = {"JAX_PLATFORMS": "halvik", "JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
    assert run(program, **variables) == "[3. 6.]\n"
    assert run(program, **variables) == "found\n[3. 6.]\n"


def test_it_exits_while_a_loop_is_running():
    program = (
        "jax.lax.while_loop(lambda it: it > 0, lambda it: it + 1, np.float32(1)); print('end')"
    )
    assert run(program, JAX_PLATFORMS="halvik", HALVIK_DEVICE="vulkan") == "end\n"


def test_a_plugins_device(tmp_path):
    """The CPU driver, as the library that it also builds as."""
    (library,) = Path(os.environ["HALVIK_BIN"]).parent.glob("libhalvik_driver_cpu.so")
    program = f"""
import halvik
print(halvik.load_plugin({str(library)!r}), jnp.ones((2, 2)) @ jnp.ones(2))"""
    printed = run(program, JAX_PLATFORMS="halvik", HALVIK_DEVICE="local-sync")
    assert re.fullmatch(r"\[.*'local-sync'.*\] \[2. 2.\]\n", printed)


def test_the_manuals_example():
    page = (Path(__file__).parents[2] / "docs/jax.md").read_text("utf-8")
    program, printed = (re.search(f"```{it}\n(.*?)```", page, re.S)[1] for it in ("python", "text"))
    assert run(program, JAX_PLATFORMS="halvik") == printed


def test_a_call_that_is_missing_or_cut_short_is_an_error():
    get = ctypes.CDLL(_native.__file__).GetPjrtApi
    get.restype = ctypes.POINTER(ctypes.c_size_t)
    table, call = get(), ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_void_p)

    def message(position, size):
        error = call(table[5 + position])((ctypes.c_size_t * 8)(size))
        call(table[6])(arguments := (ctypes.c_size_t * 5)(40, 0, error))
        return ctypes.string_at(arguments[3], arguments[4]).decode()

    assert message(34, 64) == "Halvik doesn't implement PJRT_Device_MemoryStats"
    assert message(10, 16) == "PJRT_Client_Create got 16 bytes of arguments, not 72"

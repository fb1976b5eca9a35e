"""Compiles the test programs with `iree-compile`, and keeps the modules for the next run."""

import functools
import hashlib
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TARGETS = {
    "cpu": (
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
    ),
    "vulkan": ("--iree-hal-target-device=vulkan",),
    "cuda": ("--iree-hal-target-device=cuda",),
}

_VMVX = ("--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=vmvx")
# The other ways of compiling for the CPU, which any program with a `cpu` target can be tried in.
CPU_VARIANTS = {
    "vmvx": _VMVX,
    "vmvx-microkernels": (*_VMVX, "--iree-vmvx-enable-microkernels", "--iree-opt-data-tiling"),
    "inline-static": (_VMVX[0], f"{_VMVX[1]}-inline", "--iree-execution-model=inline-static"),
    "inline-dynamic": (*TARGETS["cpu"], "--iree-execution-model=inline-dynamic"),
    "inline-dynamic-vmvx": (*_VMVX, "--iree-execution-model=inline-dynamic"),
}
if sys.platform == "linux":
    CPU_VARIANTS["system-library"] = (*TARGETS["cpu"], "--iree-llvmcpu-link-embedded=false")
VULKAN_VARIANTS = {
    "vulkan-addresses": (
        *TARGETS["vulkan"],
        "--iree-vulkan-dispatch-abi=bda",
        # Through an address, the compiler can store only the types that its target has.
        "--iree-vulkan-target-features=spirv:v1.3,cap:Shader,cap:Float16,cap:Int16,cap:Int8,"
        "cap:StorageBuffer16BitAccess,cap:StorageBuffer8BitAccess,ext:SPV_KHR_8bit_storage",
    )
}


class HarnessError(Exception):
    """A tool is missing or refused a program: no fault of the runtime under test."""


def path_from(variable):
    """The path in one of the environment variables that `cargo xtask test` sets."""
    if not os.environ.get(variable):
        raise HarnessError(
            f"{variable} is not set. Run `cargo xtask test`, "
            'or `eval "$(cargo xtask env)"` before running tests by hand.'
        )
    return Path(os.environ[variable])


def tool(name):
    return path_from("HALVIK_TOOLS") / name


@functools.cache
def _toolchain():
    """The compiler's version and this CPU's features, on which code for `host` depends."""
    version = subprocess.check_output([tool("iree-compile"), "--version"])
    return version + subprocess.check_output([tool("iree-cpuinfo")])


def usual(target):
    """The target that this one is a variant of, or else itself."""
    return "cpu" if target in CPU_VARIANTS else "vulkan" if target in VULKAN_VARIANTS else target


def compile_program(program, target):
    """The path of the program's module for a target, compiled now unless it is in the cache."""
    flags = [*(TARGETS | CPU_VARIANTS | VULKAN_VARIANTS)[target], *program.targets[usual(target)]]
    folder = path_from("HALVIK_CACHE") / "programs" / target
    return _compile(program.source, program.name.replace("/", "-"), flags, folder)


def compile_fixture(name, *flags):
    """The same for `fixtures/NAME.mlir`, with these flags."""
    source = Path(__file__).parent.parent / "fixtures" / f"{name}.mlir"
    return _compile(source, name, list(flags), path_from("HALVIK_CACHE") / "fixtures")


def compile_text(text, *flags):
    """The same for a program that a test writes."""
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch) / "text.mlir"
        source.write_text(text)
        return _compile(source, "text", list(flags), path_from("HALVIK_CACHE") / "fixtures")


def _compile(source, name, flags, folder):
    key = hashlib.sha256(repr((source.read_bytes(), flags, _toolchain())).encode())
    module = folder / f"{name}-{key.hexdigest()[:16]}.vmfb"
    if module.exists():
        return module
    folder.mkdir(parents=True, exist_ok=True)
    # Renamed only when whole, so that an interrupted run leaves no broken module behind.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        partial = Path(scratch) / module.name
        command = [tool("iree-compile"), source, *flags, "-o", partial]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        if done.returncode != 0:
            raise HarnessError(f"{source} does not compile with {flags}:\n{done.stderr}")
        partial.replace(module)
    return module


def compile_all(jobs):
    """Compiles (program, target) pairs, one on each core; a finished future for each pair."""
    _toolchain()
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        futures = {job: pool.submit(compile_program, *job) for job in dict.fromkeys(jobs)}
        pool.shutdown()
        return futures
    finally:
        pool.shutdown(cancel_futures=True)

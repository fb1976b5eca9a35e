"""The sample of `tests/e2e/programs` that is embedded, compiled for any machine of each kind."""

import hashlib
import subprocess
from importlib.metadata import version

from tests.e2e.harness.cases import all_cases
from tests.e2e.harness.compiler import TARGETS, tool
from tests.e2e.selftest import archive
from tests.e2e.selftest.archive import Entry

# They take and give only tensors, and small ones. Most are what a translation of shaders can get
# wrong: signs, NaN, narrow types, unaligned ranges, loops and workgroup memory.
SAMPLE = {
    "algebra": "matmul_odd matmul_i8 convolution attention butterflies",
    "control": "rows_in_a_loop branch_on_data.1 length_from_data loop_in_kernel",
    "floats": "multiply arithmetic unordered_comparisons extremes_with_nan special_constants "
    "exponentials trigonometry logarithms_and_roots rounding softmax",
    "integers": "signed_division signed_extremes shifts bitwise wide_products signed_bytes "
    "signed_shorts",
    "movement": "odd_slice_into_kernel odd_insert odd_fill transpose gather scatter_add",
    "reductions": "integer_extremes argmax sort running_sum",
    "shapes": "empty dynamic_matmul.1 dynamic_bytes.2",
    "state": "initializer",
    "types": "thirteen_booleans i64_small i64_wide f16 f64 bf16 float_to_int int_to_float",
}


def _cpu(architecture):
    return "cpu", [
        *(it for it in TARGETS["cpu"] if not it.endswith("=host")),
        f"--iree-llvmcpu-target-triple={architecture}-unknown-unknown-eabi-elf",
        "--iree-llvmcpu-target-cpu=generic",
        "--iree-llvmcpu-debug-symbols=false",
    ]


# For each executable format: the harness's name for its target, and its flags.
FORMATS = {
    "embedded-elf-x86_64": _cpu("x86_64"),
    "embedded-elf-arm_64": _cpu("aarch64"),
    "vulkan-spirv-fb": ("vulkan", TARGETS["vulkan"]),
    "cuda-nvptx-fb": ("cuda", TARGETS["cuda"]),
}


def entries(compiles=True):
    """A program whose digest is in the archive keeps its modules, since all take minutes."""
    has_archive = (archive.FOLDER / "programs.npz").exists()
    kept = {it.digest: it.modules for it in archive.read("programs")} if has_archive else {}
    cases = {it.name: it for it in all_cases()}
    for case in (cases[f"{topic}/{it}"] for topic, all_ in SAMPLE.items() for it in all_.split()):
        program, source = case.program, case.program.source.read_text("utf-8")
        flags = {
            format_: [*usual, *program.targets[target]]
            for format_, (target, usual) in FORMATS.items()
            if target in program.targets
        }
        digest = hashlib.sha256(repr((source, flags, version("iree-base-compiler"))).encode())
        entry = Entry(program.name, program.tolerance, case.arguments(), case.expected())
        entry.digest = digest.hexdigest()[:16]
        if compiles:
            entry.modules = kept.get(entry.digest) or {
                format_: _compile(source, it) for format_, it in flags.items()
            }
        yield entry


def _compile(source, flags):
    """From standard input, so that the module holds no path."""
    return subprocess.check_output([tool("iree-compile"), "-", *flags], input=source.encode())

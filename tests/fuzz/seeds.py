"""Makes a fuzz target's first inputs, from the project's own files and the formats' own writers.

usage: python -m tests.fuzz.seeds TARGET FOLDER
"""

import hashlib
import io
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import gguf
import iree.runtime
import numpy as np
import safetensors.numpy

ROOT = Path(__file__).parents[2]
# With these in their names, the test programs cover each rewriting pass and kind of import.
PROGRAMS = (
    "bound_twice collatz counted_loop dynamic_bytes extremes_with_nan f16 float_to_int "
    "initializer integer_extremes mixed_results mutable_globals odd_fill scatter_add shifts "
    "signed_division special_constants splats unordered_comparisons wide_products"
)
TENSORS: dict[str, np.ndarray] = {
    "matrix": np.arange(6, dtype=np.float32).reshape(2, 3),
    "odd é\n": np.arange(3, dtype=np.int8),
    "empty": np.zeros((0, 5), np.float16),
}
TEXTS = (
    "2x2xf32=[1 2][3 4]|f64=-1.5e300|3xi8=-128, 0x7f, 255|2x3xi1=1|4xui4=1 2 3 15|0x5xf16=|"
    "2xbf16=nan -inf|2xcomplex<f32>=1+2j (3-4e2j)|3xf8E4M3FN=0.1 448 -0|2xbool=true false|"
    "'2 x 1 x si64=[[1e3], [2.0]]'|2x*16=00ff A1b2|f8E8M0FNU=4|2xf8E5M2FNUZ=1 2"
)


def files(*patterns: str) -> Iterator[bytes]:
    return (path.read_bytes() for pattern in patterns for path in sorted(ROOT.glob(pattern)))


def built(tool: str, source: bytes, *flags: str) -> bytes:
    """What one of IREE's tools, which are installed beside this Python, makes of `source`."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").write_bytes(source)
        subprocess.run([Path(sys.executable).with_name(tool), "in", *flags], cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


def compiled(*patterns: str) -> Iterator[bytes]:
    programs = (f"tests/e2e/programs/*/{name}.mlir" for name in PROGRAMS.split())
    for source in files(*programs, *patterns):
        yield built("iree-compile", source, "--iree-hal-target-device=vulkan", "-o", "out")


def assembled() -> Iterator[bytes]:
    """The VM's tests of single operations, a few to a module."""
    top, *tests = (ROOT / "crates/vm/tests/vm/programs/opcodes.txt").read_text().split("\n== ")
    # The assembler can't write this operation.
    bodies = [test.split("\n", 1)[1] for test in tests if "vm.switch.ref" not in test]
    for first in range(0, len(bodies), 3):
        text = top
        for number, body in enumerate(bodies[first : first + 3]):
            body = re.sub(r"\$(\d+)", r"%i\1", body.replace("$T", "i32"))
            text += f"\nvm.export @f{number}\nvm.func @f{number}"
            text += f"(%i0:1: i64, %i2:3: i64, %i4:5: i64) -> (i64) {{\n^bb0:\n{body}\n}}\n"
        yield built("iree-as-module", text.encode(), "--output=out")


def module() -> Iterator[bytes]:
    yield from files("tests/e2e/fixtures/releases/*.vmfb")
    yield from compiled("tests/e2e/fixtures/undeclared.mlir", "tests/e2e/fixtures/weights.mlir")
    yield from assembled()


def elf() -> Iterator[bytes]:
    return files("conformance/kernels/*.embedded-elf-*.bin")


def spirv() -> Iterator[bytes]:
    yield from files("conformance/kernels/constants.vulkan-spirv-fb.bin")
    for data in compiled():
        for found in re.finditer(b"VKE1\0\0\0\0", data):
            size = int.from_bytes(data[found.end() : found.end() + 8], "little")
            yield data[found.start() :][: 64 + size]
        # A FlatBuffer's vector of words has its length before it.
        for found in re.finditer(b"\x03\x02\x23\x07", data):
            words = int.from_bytes(data[found.start() - 4 : found.start()], "little")
            yield data[found.start() :][: 4 * words]


def wgsl() -> Iterator[bytes]:
    """The project's kernels, whole files and those in the tests' strings."""
    yield from files("conformance/kernels/*.wgsl", "bench/kernels/wgsl/*.wgsl", "tests/**/*.wgsl")
    for source in files(
        "*/tests/**/*.rs",
        "crates/*/tests/**/*.rs",
        "conformance/src/cases/*.rs",
        "python/tests/*.py",
    ):
        yield from (text for text in source.split(b'"') if b"@compute" in text)


def irpa() -> Iterator[bytes]:
    yield from files("crates/params/tests/params/*.irpa")
    index = iree.runtime.ParameterIndex()
    index.add_buffer("plain", bytes(range(24)), metadata="a note")
    index.add_splat("splat", np.arange(1, dtype=np.float32), 4096)
    with tempfile.TemporaryDirectory() as folder:
        index.create_archive_file(f"{folder}/out.irpa")
        yield Path(folder, "out.irpa").read_bytes().rstrip(b"\0")
    yield safetensors.numpy.save(TENSORS)
    yield safetensors.numpy.save({"flag": np.array(True)}, {"format": "np"})
    yield json.dumps({"metadata": {}, "weight_map": {"a": "a.safetensors"}}).encode()


def gguf_files() -> Iterator[bytes]:
    for per_file in (0, 2):
        with tempfile.TemporaryDirectory() as folder:
            writer = gguf.GGUFWriter(f"{folder}/out.gguf", "seed", split_max_tensors=per_file)
            writer.add_custom_alignment(8)
            writer.add_array("nested", [["a", "bc"], [1.5], [[1, 2]]])
            for key, tensor in TENSORS.items():
                writer.add_tensor(key, tensor)
            blocks = np.ones((2, 34), np.uint8)
            writer.add_tensor("blocks", blocks, raw_dtype=gguf.GGMLQuantizationType.Q8_0)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
            writer.close()
            yield from (path.read_bytes() for path in Path(folder).iterdir())


def tensor() -> Iterator[bytes]:
    yield from (text.encode() for text in TEXTS.split("|"))
    arrays = [*TENSORS.values(), np.ones((2, 1, 3), ">c8", order="F"), np.array(True)]
    for number, array in enumerate(arrays):
        file = io.BytesIO()
        np.lib.format.write_array(file, array, version=(1 + number % 3, 0))
        yield file.getvalue()
    for save in (np.savez, np.savez_compressed):
        file = io.BytesIO()
        save(file, arrays[0], named=arrays[1])
        yield file.getvalue()


MAKERS: dict[str, Callable[[], Iterator[bytes]]] = {
    "module": module,
    "elf": elf,
    "spirv": spirv,
    "wgsl": wgsl,
    "irpa": irpa,
    "gguf": gguf_files,
    "tensor": tensor,
}

if __name__ == "__main__":
    target, corpus = sys.argv[1], Path(sys.argv[2])
    # All are made before any is written, so a failure leaves no corpus that looks complete.
    seeds = list(MAKERS[target]())
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        (corpus / hashlib.sha256(seed).hexdigest()[:16]).write_bytes(seed)

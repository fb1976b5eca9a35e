"""Kernels that were built with `--iree-llvmcpu-link-embedded=false`."""

import pytest

from tests.e2e.harness.compiler import CPU_VARIANTS, compile_fixture, compile_text
from tests.e2e.harness.program import refuses, succeeds

pytestmark = pytest.mark.halvik_only

FLAGS = CPU_VARIANTS["system-library"]
TWICE = ["--input=1x2xf32=1 2", "--input=1x2xf32=1 2", "--expected_output=1x2xf32=2 4"]


def run():
    return ["run", f"--module={compile_fixture('add', *FLAGS)}", *TWICE]


def test_the_library_is_left_on_disk_only_for_a_profiler(tmp_path):
    succeeds(*run(), TMPDIR=tmp_path)
    assert not list(tmp_path.iterdir())
    succeeds(*run(), IREE_PRESERVE_DYLIB_TEMP_FILES=tmp_path)
    succeeds(*run(), IREE_PRESERVE_DYLIB_TEMP_FILES=1, TMPDIR=tmp_path)
    kept = [it.read_bytes() for it in tmp_path.iterdir()]
    assert len(kept) == 2
    assert all(b"add_dispatch_0" in it and b".debug_line" in it for it in kept)


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    refuses(*run(), TMPDIR=tmp_path / "absent", saying=["can't write", "absent"])


def test_a_kernel_can_call_the_c_library():
    source = """func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>) -> tensor<2xf32> {
      %rest = arith.remf %a, %b : tensor<2xf32>
      return %rest : tensor<2xf32>
    }"""
    module = compile_text(source, *FLAGS)
    assert b"\0fmod" in module.read_bytes()
    values = ["--input=2xf32=7 -7", "--input=2xf32=4", "--expected_output=2xf32=3 -3"]
    succeeds("run", f"--module={module}", *values)

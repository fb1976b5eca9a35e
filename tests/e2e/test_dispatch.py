"""`halvik dispatch`: a user's own WGSL, from the shell."""

import struct
from pathlib import Path

import numpy as np
import pytest

from tests.e2e.harness.program import built_library, refuses, succeeds

SAXPY = Path(__file__).parent / "fixtures" / "saxpy.wgsl"
INPUTS = ["--input=6xf32=1 2 3 4 5 6", "--input=6xf32=100"]
on_every_device = pytest.mark.parametrize("device", ["vulkan", "gl", "local-task"])


@on_every_device
def test_a_kernel_with_an_override_and_a_constant(tmp_path, device):
    x, y = np.random.default_rng(0).standard_normal((2, 10)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", y)
    flags = ["--input=@x.npy", "--input=@y.npy", "--override=scale=-3", "--constant=0.5"]
    flags += [f"--device={device}", "--workgroups=3,1,1", "--output=@out.npy"]
    succeeds("dispatch", SAXPY, *flags, cwd=tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), y - 3 * x + 0.5, 1e-6, 1e-6)


def test_the_results_are_the_written_bindings_or_all(tmp_path):
    windows = tmp_path / "windows.wgsl"
    windows.write_bytes(b"\xef\xbb\xbf" + SAXPY.read_bytes().replace(b"\n", b"\r\n"))
    command = ["dispatch", windows, *INPUTS, "--constant=0.0", "--workgroups=1"]
    assert succeeds(*command) == "result[0]: hal.buffer_view\n6xf32=102 104 106 108 100 100\n"
    assert succeeds(*command, "--output=-", "--output=").endswith("6xf32=1 2 3 4 5 6\n")


def test_a_profile_names_a_kernel_of_any_length(tmp_path):
    name = "k" * 70_000
    (tmp_path / "long.wgsl").write_text(SAXPY.read_text().replace("main", name))
    flags = ["--device=local-sync", "--workgroups=1", "--constant=0.0", "--profile=trace.json"]
    assert f"  {name}\n" in succeeds("dispatch", "long.wgsl", *INPUTS, *flags, cwd=tmp_path)


@on_every_device
def test_a_shader_error_shows_its_place(tmp_path, device):
    broken = tmp_path / "broken.wgsl"
    broken.write_text(SAXPY.read_text().replace("x[id.x] +", "z[id.x] +"))
    flags = [f"--device={device}", "--workgroups=1"]
    done = refuses("dispatch", broken, *INPUTS, *flags, saying=["broken.wgsl:12", "z[id.x]"])
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        ([INPUTS[0], "--constant=0"], ["has 2 bindings, but got 1"]),
        ([INPUTS[0], "--input=1xi8", "--constant=0"], ["binding 1", "1 bytes", "at least 4"]),
        (INPUTS, ["takes 1 constants, but got 0"]),
        ([*INPUTS, "--override=size=1"], ["size", "scale"]),
        ([*INPUTS, "--entry_point=other"], ['"other"', "main"]),
    ],
)
def test_a_bad_dispatch_is_refused(flags, saying):
    refuses("dispatch", SAXPY, "--device=vulkan", "--workgroups=1", *flags, saying=saying)


MIXED = """
    struct Settings { count: u32, offset: vec2f, sign: i32 }
    var<immediate> settings: Settings;
    @group(0) @binding(0) var<storage, read_write> x: array<f32>;
    @compute @workgroup_size(1) fn main() {
        x[0] = f32(settings.count); x[1] = settings.offset.x;
        x[2] = settings.offset.y; x[3] = f32(settings.sign);
    }"""
MIXED_BYTES = " ".join(map(str, struct.pack("<I4x2fi4x", 7, 2, 0.5, -3)))


def mixed(folder, constants, binding="4xf32"):
    (folder / "mixed.wgsl").write_text(MIXED)
    flags = [f"--constant={constant}" for constant in constants]
    return ["dispatch", folder / "mixed.wgsl", f"--input={binding}", "--workgroups=1", *flags]


@pytest.mark.parametrize(
    "constants",
    [
        ["7", "2", "0.5", "-3"],
        ["7.0 2,0.5 -3"],
        ["f32=7", "2xf64=2 0.5", "i8=-3"],
        ["7", "0", "i32=2", "0.5", "-3", "0"],
        [f"24xui8={MIXED_BYTES}"],
    ],
)
def test_constants_take_the_declared_types(tmp_path, constants):
    assert succeeds(*mixed(tmp_path, constants)).endswith("4xf32=7 2 0.5 -3\n")


@pytest.mark.parametrize(
    ("constants", "saying"),
    [
        (["7.5 2 2 2"], ["settings.count: u32", "7.5"]),
        (["-1 2 2 2"], ["settings.count: u32", "-1"]),
        (["1 2 2 2147483648"], ["settings.sign: i32", "2147483648"]),
        (["1 1e39 2 2"], ["settings.offset[0]: f32", "1e39"]),
        (["1", "i32=0x3F000000", "2 2"], ["settings.offset[0]: f32", "bits"]),
        (["1 2"], ["takes 4 constants, but got 2", "settings.offset[1]: f32"]),
    ],
)
def test_a_constant_that_doesnt_fit_is_refused(tmp_path, constants, saying):
    refuses(*mixed(tmp_path, constants), saying=saying)


@pytest.mark.parametrize(
    ("device", "plugin"), [("local-task", "halvik_driver_cpu"), ("gl", "halvik_driver_wgpu")]
)
def test_arguments_are_checked_through_a_plugin(tmp_path, device, plugin):
    flags = [f"--plugin={built_library(plugin)}", f"--device={device}"]
    assert succeeds(*mixed(tmp_path, ["1 2 3 4"]), *flags).endswith("4xf32=1 2 3 4\n")
    saying = ["binding 0", "x: array<f32>", "4xf64"]
    refuses(*mixed(tmp_path, ["1 2 3 4"], "4xf64"), *flags, saying=saying)

"""`halvik dispatch`: a user's own WGSL, from the shell."""

from pathlib import Path

import numpy as np
import pytest

from tests.harness.program import refuses, succeeds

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

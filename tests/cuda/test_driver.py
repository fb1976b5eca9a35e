"""The driver as the shell shows it: listing, choosing, conformance, compiling and the self-test."""

import ctypes.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.harness.compiler import TARGETS, compile_fixture
from tests.e2e.harness.program import built_library, halvik, refuses, succeeds

ADD = Path(__file__).parents[1] / "e2e/fixtures/add.mlir"
INPUTS = ["--input=1x2xf32=1,2", "--input=1x2xf32=3,4"]


def module(*targets):
    devices = ",".join("local" if it == "cpu" else it for it in targets)
    # Linking keeps the code of only one target.
    flags = [f"--iree-hal-target-device={devices}", "--iree-hal-link-executables=false"]
    return f"--module={compile_fixture('add', *flags, *TARGETS['cpu'][1:])}"


def listing(**environment):
    return succeeds("devices", **environment).partition("\ncuda: ")[2].splitlines()[1:]


@pytest.mark.parametrize("is_plugin", [False, True])
def test_it_conforms(stand_in, is_plugin):
    flags = [f"--plugin={built_library('halvik_driver_cuda')}", "--seed=2"] * is_plugin
    flags += [f"--device=cuda://{int(is_plugin)}", "--format=json"]
    cases = json.loads(succeeds("conformance", *flags, **stand_in.variables))["cases"]
    passed = [it["name"] for it in cases if it["status"] == "passed"]
    assert len(passed) >= 400
    for topic in "device memory", "pinned memory", "profiling/cuda-nvptx-fb":
        named = {it["name"] for it in cases if it["name"].startswith(f"{topic}: ")}
        assert len(named) >= 3
        assert named <= set(passed)


def test_a_large_transfer_passes_through_a_bounded_amount_of_pinned_memory(stand_in):
    """Its 48 MiB would take 24 chunks at once, and there are only 20 to be had."""
    flags = ["--device=cuda", "--filter=48 MiB"]
    limited = stand_in.variables | {"CUDA_STAND_IN_FAIL": "cuMemHostAlloc:20:2"}
    assert "1 passed" in succeeds("conformance", *flags, **limited)


def test_its_gpus_are_listed(stand_in):
    lines = [f"  cuda://{n}  Stand-in GPU {n} (discrete GPU)" for n in range(2)]
    assert listing(**stand_in.variables) == lines


@pytest.mark.skipif(ctypes.util.find_library("cuda") is not None, reason="NVIDIA's driver is here")
def test_with_no_nvidia_driver_one_line_says_so():
    (line,) = listing()
    assert line.startswith("  no devices: no NVIDIA driver was found: libcuda.so.1")
    refuses("run", module("cuda"), *INPUTS, saying=["cuda: no NVIDIA driver was found"])


def test_a_driver_that_is_of_no_use_is_one_line_too(stand_in, tmp_path):
    (line,) = listing(**stand_in.variables, CUDA_STAND_IN_FAIL="cuInit:0:100")
    assert "CUDA can't start: cuInit failed with CUDA_ERROR_NO_DEVICE" in line
    (line,) = listing(**stand_in.variables, CUDA_STAND_IN_FAIL="cuInit:0:12345")
    assert line.endswith("cuInit failed with status 12345")

    (tmp_path / "libcuda.so.1").symlink_to(built_library("halvik_example_driver"))
    (line,) = listing(LD_LIBRARY_PATH=tmp_path)
    assert "too old: libcuda.so.1 lacks cuInit" in line


@pytest.mark.parametrize(
    ("targets", "chosen"),
    [
        (["cuda"], "cuda://0"),
        (["cpu"], "local-task://0"),
        (["cuda", "cpu"], "local-task://0"),
        (["cuda", "vulkan"], "local-task://0"),
    ],
)
def test_it_is_chosen_or_even_loaded_only_for_what_runs_nowhere_else(stand_in, targets, chosen):
    variables = stand_in.variables | {"LD_DEBUG": "files", "VK_DRIVER_FILES": "absent.json"}
    variables["__EGL_VENDOR_LIBRARY_FILENAMES"] = "absent.json"
    done = halvik("run", module(*targets), *INPUTS, **variables)
    assert done.returncode == 0, done.stderr
    assert f"using {chosen}" in done.stderr
    assert ("libcuda" in done.stderr) == (chosen == "cuda://0")


def test_it_runs_a_module_of_several_targets_when_it_is_named(stand_in):
    succeeds("run", module("cpu", "cuda"), "--device=cuda", *INPUTS, **stand_in.variables)
    assert len(stand_in.logged("kernel")) == 1


def test_what_it_cannot_run_is_refused_with_advice(stand_in):
    def refused(*flags, saying, **more):
        refuses("run", "--device=cuda", *INPUTS, *flags, saying=saying, **stand_in.variables | more)

    refused(module("cpu"), saying=["halvik compile --device=cuda://0"])
    refused(module("cuda"), "--untrusted", saying=["untrusted", "unchecked"])
    later = compile_fixture("add", *TARGETS["cuda"], "--iree-cuda-target=sm_120")
    refused(f"--module={later}", saying=["sm_120 is higher", "halvik compile --device=cuda"])
    fault = "CUDA_ERROR_ILLEGAL_ADDRESS", "only a new process"
    refused(module("cuda"), saying=fault, CUDA_STAND_IN_FAIL="kernel:0:700")


@pytest.mark.parametrize(
    ("capability", "flags", "target", "shared_memory"),
    [(75, [], 60, 99), (90, [], 80, 99), (90, ["--portable"], 60, 48)],
)
def test_the_compiler_gets_its_target_from_the_device(
    stand_in, tmp_path, capability, flags, target, shared_memory
):
    variables = stand_in.variables | {"CUDA_STAND_IN_CAPABILITY": capability}
    output = tmp_path / "add.vmfb"
    succeeds("compile", ADD, "--device=cuda", "--no-check", "-o", output, *flags, **variables)
    assert f".target sm_{target}\n".encode() in output.read_bytes()
    assert f"max_workgroup_memory_bytes = {shared_memory << 10},".encode() in output.read_bytes()
    succeeds("run", f"--module={output}", *INPUTS, **variables)
    assert len(stand_in.logged("kernel")) == 1


def test_an_onnx_model_compiles_and_its_check_sees_that_nothing_was_computed(stand_in, tmp_path):
    from tests.models.graphs import parse, save

    source = save(
        parse("main (float[n, 8] a, float[8, 4] b) => (c) { c = MatMul(a, b) }"), tmp_path
    )
    flags = ["compile", source, "--device=cuda", "-o", tmp_path / "model.vmfb"]
    refuses(*flags, saying=["disagrees", "on cuda://0"], **stand_in.variables)
    assert stand_in.logged("kernel")


def test_a_gpu_that_the_compiler_has_no_code_for_is_refused(stand_in, tmp_path):
    flags = ["compile", ADD, "--device=cuda", "-o", tmp_path / "add.vmfb"]
    refuses(*flags, saying=["5.2", "6.0"], **stand_in.variables, CUDA_STAND_IN_CAPABILITY=52)


def test_the_selftest_finds_each_gpu(stand_in):
    flags = ["--filter=pinned memory: a host-local alloca", "--format=json"]
    devices = json.loads(succeeds("selftest", *flags, **stand_in.variables))["devices"]
    ours = [it for it in devices if it["uri"].startswith("cuda")]
    assert [it["parts"]["conformance"]["passed"] for it in ours] == [1, 1]
    assert ours[1]["description"]["limits"]["compute_capability_major"] == 8


def test_the_selftest_sees_that_nothing_was_computed(stand_in):
    flags = ["--device=cuda", "--filter=cuda-nvptx-fb", "--format=json"]
    done = halvik("selftest", *flags, **stand_in.variables)
    parts = json.loads(done.stdout)["devices"][0]["parts"]
    assert parts["conformance"]["passed"] >= 40
    assert parts["conformance"]["failed"] == 0
    assert len(parts["programs"]["cases"]) >= 45
    failures = [it["message"] for it in parts["programs"]["cases"] if it["status"] == "failed"]
    assert done.returncode == 1
    assert len(failures) >= 40
    assert [it for it in failures if not re.match(r"result \d+: ", it)] == []


@pytest.mark.parametrize("name", ["exchange", "faults", "strictness"])
def test_in_python(stand_in, name):
    """These need the stand-in in their own process."""
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).parent / f"inside/{name}.py"]
    environment = os.environ | stand_in.variables
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    # Each of them has answered for its own violations.
    stand_in.log.unlink()

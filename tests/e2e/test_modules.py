"""Whole modules: `check` and `inspect`, other compiler releases, and several devices at once."""

import json
import platform
from pathlib import Path

import numpy as np
import pytest

from tests.e2e.harness.compiler import TARGETS, compile_fixture
from tests.e2e.harness.program import halvik, refuses, succeeds

CPU, VULKAN = TARGETS["cpu"], TARGETS["vulkan"]
RELEASES = Path(__file__).parent / "fixtures" / "releases"


@pytest.mark.parametrize(("device", "flags"), [("local-task", CPU), ("vulkan", VULKAN)])
def test_check_runs_every_test(device, flags):
    command = ["check", compile_fixture("checks", *flags), f"--device={device}"]
    printed = refuses(*command, saying=["4 of 7 tests failed"]).stdout
    verdicts = [line.split() for line in printed.splitlines() if line.startswith(("ok", "FAILED"))]
    assert len(verdicts) == 7
    for verdict, name, *_ in verdicts:
        assert (verdict == "FAILED") == name.startswith("wrong_")
    assert "expected 5, found 2" in printed
    assert succeeds(*command, "--filter=truth").endswith("1 passed, 0 failed\n")
    succeeds(*command, "--filter=wrong_", "--expect_failure")
    refuses(*command, "--filter=absent", saying=["no test matches", "truth"])


def test_inspect_says_what_a_module_needs():
    module = compile_fixture("weights", *CPU)
    text = succeeds("inspect", module)
    assert "main(%input0: tensor<4xf32>) -> (%output0: tensor<4xf32>)" in text
    assert "runs here: yes, on local-task" in text
    assert "CPU features: " in text
    assert len(text.splitlines()) <= 24
    facts = json.loads(succeeds("inspect", module, "--format=json"))
    assert facts["parameters"] == [
        {"scope": "model", "key": "bias", "size": 16},
        {"scope": "model", "key": "scale", "size": 16},
    ]
    assert facts["sizes"]["file"] == module.stat().st_size
    assert "hal.device.queue.execute" in succeeds("inspect", module, "--disassemble")


def test_inspect_says_why_a_module_cannot_run():
    module = compile_fixture("add", *CPU[:2], "--iree-llvmcpu-target-triple=wasm32-unknown-unknown")
    facts = json.loads(succeeds("inspect", module, "--format=json"))
    assert not facts["runs_here"]
    assert "wasm" in facts["problem"]


@pytest.mark.parametrize("device", ["local-task", "vulkan", "gl"])
@pytest.mark.parametrize("release", ["3.11", "3.12", "3.13", "3.14"])
def test_a_module_of_each_release(release, device):
    module = f"--module={RELEASES / release}.vmfb"
    expected = "--expected_output=8xf32=-4 -6 -8 -10 -12 -14 -16 -18"
    succeeds("run", module, f"--device={device}", "--input=8xf32=-2", expected)


def test_an_earlier_release_is_refused():
    refuses("run", f"--module={RELEASES}/3.10.vmfb", saying=["16.0", "iree-compile 3.11 to 3.14"])


@pytest.mark.parametrize(
    ("first", "second", "devices"),
    [
        ("local", "vulkan", ["local-task", "vulkan"]),
        ("vulkan", "local", ["local-task", "gl"]),
        ("local[0]", "local[1]", ["local-task", "local-sync"]),
        ("vulkan[0]", "vulkan[1]", ["vulkan", "gl"]),
        ("local", "vulkan", []),
    ],
)
def test_a_program_on_two_devices(tmp_path, first, second, devices):
    targets = [f"--iree-hal-target-device={it}" for it in (f"first={first}", f"second={second}")]
    module = compile_fixture("two_devices", *targets, *CPU[1:])
    x = np.random.default_rng(0).standard_normal(1001).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    flags = [f"--module={module}", *(f"--device={it}" for it in devices)]
    succeeds("run", *flags, "--input=@x.npy", "--output=@y.npy", cwd=tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), 2 * x * x - x, 1e-5, 1e-6)


def test_a_program_that_lacks_its_second_device():
    targets = ["--iree-hal-target-device=first=local", "--iree-hal-target-device=second=vulkan"]
    module = compile_fixture("two_devices", *targets, *CPU[1:])
    refuses("run", f"--module={module}", "--device=vulkan", saying=["`first`", "vulkan://0"])


def test_a_target_whose_code_the_compiler_dropped_is_not_offered():
    module = compile_fixture("checks", "--iree-hal-target-device=local,vulkan", *CPU[1:])
    facts = json.loads(succeeds("inspect", module, "--format=json"))
    assert [device["device"] for device in facts["devices"]] == ["local"]


def test_types_are_found_where_the_module_declares_none():
    module = compile_fixture("undeclared", *CPU)
    declaration = "main(tensor<?x2xf32>, tensor<?x2xf32>) -> (tensor<?x2xf32>)"
    assert declaration in succeeds("inspect", module)
    saying = ["argument 1: expected 3x2xf32, found 4x2xf32", declaration]
    refuses("run", f"--module={module}", "--input=3x2xf32", "--input=4x2xf32", saying=saying)


def edited(module, folder, old, new):
    """A copy with some of its text replaced."""
    data = module.read_bytes()
    assert old in data
    (folder / "edited.vmfb").write_bytes(data.replace(old, new.ljust(len(old))))
    return f"--module={folder}/edited.vmfb"


ADDITION = ["--input=2x2xf32=1", "--input=2x2xf32=2", "--expected_output=2x2xf32=3"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the features are x86's")
def test_the_last_entry_for_a_cpu_feature_counts(tmp_path):
    generic = [*CPU[:2], "--iree-llvmcpu-target-cpu=generic"]
    module = compile_fixture(
        "add", *generic, "--iree-llvmcpu-target-cpu-features=+sse2,+sse2,+sse2"
    )
    # No processor that is still made has XOP.
    succeeds("run", edited(module, tmp_path, b"+sse2,+sse2,+sse2", b"+xop,-xop"), *ADDITION)
    enabled = edited(module, tmp_path, b"+sse2,+sse2,+sse2", b"-xop,+xop")
    refuses("run", enabled, *ADDITION, saying=["xop"])


def test_a_module_whose_target_is_unreadable_goes_by_its_formats(tmp_path):
    module = edited(compile_fixture("add", *CPU), tmp_path, b"HAL device `", b"some words")
    assert halvik("run", module, *ADDITION).stderr.startswith("using local-task")
    refuses("run", module, "--device=vulkan", *ADDITION, saying=["compiled for local (embedded"])


def test_an_untrusted_module_never_runs_its_native_code(tmp_path):
    both = compile_fixture("add", "--iree-hal-target-device=local,vulkan", *CPU[1:])
    # With its native code spoilt, it works only if that isn't loaded.
    spoilt = edited(both, tmp_path, b"\x7fELF", b"none")
    refuses("run", spoilt, "--device=local-task", *ADDITION, saying=["ELF"])
    succeeds("run", spoilt, "--untrusted", *ADDITION)
    refuses("run", spoilt, "--untrusted", "--device=vulkan", *ADDITION, saying=["untrusted"])


def test_an_untrusted_module_cannot_lie_about_its_code(tmp_path):
    native = compile_fixture("add", *CPU)
    refuses("run", f"--module={native}", "--untrusted", *ADDITION, saying=["untrusted"])
    unlisted = edited(native, tmp_path, b"HAL device `", b"some words")
    refuses("run", unlisted, "--untrusted", *ADDITION, saying=["untrusted"])


@pytest.mark.parametrize("option", ["", "?shaders=naga", "?profile=apple-m1"])
def test_an_infinite_constant_keeps_its_sign_on_vulkan(option):
    module = compile_fixture("infinity", "--iree-hal-target-device=vulkan")
    values = ["--input=3xf32=1 2 -3", "--expected_output=3xf32=-inf"]
    succeeds("run", f"--module={module}", f"--device=vulkan{option}", *values)

"""Runs every program of `programs/` on every device, and compares the results with NumPy's."""

import shlex
import subprocess

import numpy as np
import pytest

from tests.e2e.harness.cases import all_cases
from tests.e2e.harness.program import built_library

# Each device, and a compiler target whose modules it runs.
DEVICES = [
    ("local-task", "cpu"),
    ("local-task", "vulkan"),
    ("local-sync", "cpu"),
    ("vulkan", "vulkan"),
    ("vulkan://0?shaders=naga", "vulkan"),
    ("gl", "vulkan"),
]

PLUGINS = {"cpu": "halvik_driver_cpu", "vulkan": "halvik_driver_wgpu"}
THROUGH_PLUGINS = {
    "algebra/perceptron",
    "control/collatz",
    "floats/multiply",
    "movement/odd_insert",
    "state/initializer",
    "types/seven_bytes",
}

# Where `--peer` is expected to fail on Vulkan. IREE 3.14 refuses an empty binding, and loses the
# last bytes of one whose length is not a multiple of four.
PEER_FAULTS = {
    "movement/odd_slice_into_kernel",
    "movement/transpose",
    "reductions/any_and_all.1",
    "reductions/any_and_all.2",
    "shapes/dynamic_bytes.1",
    "shapes/dynamic_bytes.2",
    "shapes/dynamic_matrix.2",
    "shapes/dynamic_row_sums.2",
    "shapes/iota.2",
    "types/int_to_float",
    "types/seven_bytes",
    "types/three_shorts",
    "types/widen",
}


def marks(device, target):
    """The peer's CPU drivers don't run SPIR-V."""
    return [pytest.mark.halvik_only] if device.startswith("local-") and target == "vulkan" else []


def on_every_device(cases):
    calls = [
        pytest.param(
            case, device, target, id=f"{case.name}-{device}-{target}", marks=marks(device, target)
        )
        for case in cases
        for device, target in DEVICES
        if target in case.program.targets
    ]
    return pytest.mark.parametrize(("case", "device", "target"), calls)


def check(command, case, module, device, folder):
    command = [*command, f"--module={module}", f"--device={device}"]
    command.append(f"--function={case.program.function}")
    for number, argument in enumerate(case.arguments()):
        if isinstance(argument, np.ndarray):
            np.save(folder / f"in{number}.npy", argument)
            argument = f"@{folder / f'in{number}.npy'}"
        command.append(f"--input={argument}")
    expected = {folder / f"out{n}.npy": result for n, result in enumerate(case.expected())}
    command += [f"--output=@{path}" for path in expected]

    print(shlex.join(map(str, command)))
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr

    for path, wanted in expected.items():
        found = np.load(path)
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), path.name
        if wanted.dtype.kind in "fc":
            tolerance = case.program.tolerance
            np.testing.assert_allclose(found, wanted, tolerance, tolerance, err_msg=path.name)
        else:
            np.testing.assert_array_equal(found, wanted, err_msg=path.name)


@on_every_device(all_cases())
def test_program(runner, case, module, device, target, tmp_path, request):
    if request.config.getoption("peer") and target == "vulkan" and case.name in PEER_FAULTS:
        request.applymarker(pytest.mark.xfail(reason="a fault of the peer", strict=False))
    check(runner, case, module, device, tmp_path)


@pytest.mark.halvik_only
@on_every_device({case.name: case for case in all_cases()}[n] for n in sorted(THROUGH_PLUGINS))
def test_program_through_plugin(runner, case, module, device, target, tmp_path):
    plugin = built_library(PLUGINS["cpu" if device.startswith("local-") else "vulkan"])
    check([*runner, f"--plugin={plugin}"], case, module, device, tmp_path)

"""Calls a model through the `halvik` program, which is all of Halvik that the emulator runs."""

import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

from tests.e2e.harness.program import succeeds


def run(module, device, weights, inputs, **environment):
    """The first result, from the `halvik` program."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{at}.npy") for at in range(len(inputs))]
        for file, array in zip(files, inputs.values(), strict=True):
            np.save(file, array)
        flags = [f"--module={module}", f"--device={device}", f"--output=@{folder}/result.npy"]
        flags += [*(f"--parameters={it}" for it in weights), *(f"--input=@{it}" for it in files)]
        # Compiling and tuning a model in an emulator takes minutes.
        succeeds("run", *flags, timeout=1200, **environment)
        return np.load(f"{folder}/result.npy")


def assert_as_onnx_runtime(found, model, inputs, tolerance):
    (expected,) = onnxruntime.InferenceSession(model).run(None, inputs)
    np.testing.assert_allclose(found, expected, 0, tolerance * abs(expected).max())

"""What the tests of `multiprocessing`, Ray and Dask have their workers do."""

import os
import re
from pathlib import Path

import numpy as np

import halvik as rt
from support import compiled

SIDE = 4096
X = np.arange(SIDE, dtype=np.float32) % 3
WEIGHT_BYTES = 4 * SIDE * SIDE


def _weights():
    return np.random.default_rng(0).integers(0, 4, (SIDE, SIDE), np.uint8).astype(np.float32)


def large_model():
    """A model with 64 MiB of parameters, and its answer for `X`."""
    w = _weights()
    return rt.load(compiled("large_weight", "local-task"), "local-task", {"w": w}), w @ X


def large_onnx_model():
    """The same with its weights in its module, where Halvik's own kernels read them."""
    # Only now, so that workers don't import ONNX.
    from tests.models.graphs import parse

    w = _weights()
    source = parse(f"main(float[{SIDE}] x) => (float[{SIDE}] y) {{ y = MatMul(x, w) }}", w=w)
    model = rt.compile(source, device="local-task", check=False)
    assert b"needs_halvik_runtime" in bytes(model.vm_module.stashed_flatbuffer_blob[: 1 << 20])
    return model, X @ w


def memory(mapping):
    """This process's private bytes, and its PSS in the mappings that have this in their name."""
    regions = re.split(r"\n(?=[0-9a-f]+-[0-9a-f]+ )", Path("/proc/self/smaps").read_text())

    def total(field, regions):
        return sum(int(re.search(rf"\n{field}: +(\d+) kB", it)[1]) << 10 for it in regions)

    named = [it for it in regions if mapping in it.partition("\n")[0]]
    return total("Anonymous", regions), total("Pss", named)


def describe(model):
    """Its answer for `X`, the device that gave it, and the process."""
    result = model(X)
    return result, result.device.uri, os.getpid()


class Holder:
    """An actor of Ray's."""

    def __init__(self, model):
        self.model = model

    def describe(self):
        return describe(self.model)

    def memory(self):
        return memory("plasma")

"""Builds the benchmark's models, and keeps them for the next run.

A model's folder holds `cpu.vmfb` and `vulkan.vmfb`, which export `main`; its arguments, `in0.npy`
and onwards; and `expected.npy`, which is ONNX Runtime's answer. Weights that the modules don't
hold are in `params.irpa`, for the scope `model`.
"""

import hashlib
import itertools
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from bench import graphs

TOOLS = Path(sys.executable).parent

TARGETS = {
    "cpu": [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
        "--iree-opt-level=O3",
    ],
    "vulkan": ["--iree-hal-target-device=vulkan"],
}

# For each model: the function that makes it, and its own flags for each target.
RECIPES = {
    # Its kernels need more stack than the compiler allows by default.
    "minilm": (graphs.minilm, {"cpu": ["--iree-llvmcpu-stack-allocation-limit=131072"]}),
    # Convolutions are fast on a CPU only as tiled matrix products.
    "resnet18": (
        graphs.resnet18,
        {"cpu": ["--iree-opt-data-tiling", "--iree-global-opt-use-im2col-for-convs=true"]},
    ),
    "distilgpt2": (graphs.distilgpt2, {}),
}
# The models whose weights are loaded as parameters.
EXTERNAL_WEIGHTS = {"distilgpt2"}


@dataclass(frozen=True)
class Model:
    folder: Path

    def module(self, target: str) -> Path:
        return self.folder / f"{target}.vmfb"

    @property
    def inputs(self) -> list[Path]:
        paths = (self.folder / f"in{number}.npy" for number in itertools.count())
        return list(itertools.takewhile(Path.exists, paths))

    @property
    def weights(self) -> Path:
        return self.folder / "params.irpa"

    @property
    def expected(self) -> Path:
        return self.folder / "expected.npy"


def cached(name: str, cache: Path) -> Model:
    """The model, built now unless this code, compiler and CPU have built it before."""
    key = hashlib.sha256(Path(__file__).read_bytes() + Path(graphs.__file__).read_bytes())
    key.update(version("iree-base-compiler").encode())
    key.update(subprocess.check_output([TOOLS / "iree-cpuinfo"]))
    folder = cache / f"{name}-{key.hexdigest()[:16]}"
    if not folder.exists():
        print(f"building {name} in {folder}", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            _build(name, Path(scratch)).folder.rename(folder)
    return Model(folder)


def _build(name: str, scratch: Path) -> Model:
    make, own_flags = RECIPES[name]
    network, feeds = make(np.random.default_rng(18))
    network.graph.name = "main"
    source, mlir = scratch / "network.onnx", scratch / "network.mlir"
    onnx.save(network, source)

    model = Model(scratch / name)
    model.folder.mkdir()
    for number, argument in enumerate(network.graph.input):
        np.save(model.folder / f"in{number}.npy", feeds[argument.name])
    reference = onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"])
    np.save(model.expected, reference.run(None, feeds)[0])

    how = ["--opset-version=17"]
    if name in EXTERNAL_WEIGHTS:
        how = ["--externalize-params", "--params-scope=model", f"--save-params-to={model.weights}"]
    subprocess.check_call([TOOLS / "iree-import-onnx", source, *how, "-o", mlir])
    for target, usual_flags in TARGETS.items():
        flags = [*usual_flags, *own_flags.get(target, [])]
        subprocess.check_call([TOOLS / "iree-compile", mlir, *flags, "-o", model.module(target)])
    return model

"""Builds the benchmark's models and small programs, and keeps them for the next run."""

import inspect
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from bench import graphs, programs
from bench.cache import built_once
from bench.folder import Model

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
_VMVX = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=vmvx"]
# Only the small programs are compiled for these.
BYTECODE = {
    "vmvx": _VMVX,
    "vmvx-microkernels": [*_VMVX, "--iree-vmvx-enable-microkernels", "--iree-opt-data-tiling"],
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


def cached(name: str, cache: Path) -> Model:
    """The model, built now unless this code, compiler and CPU have built it before."""
    maker = programs if name in programs.PROGRAMS else graphs
    key = [inspect.getsource(it) for it in (sys.modules[__name__], maker)]
    key.append(version("iree-base-compiler"))
    key.append(subprocess.check_output([TOOLS / "iree-cpuinfo"], text=True))
    return Model(built_once(cache, name, key, lambda folder: _build(name, Model(folder))))


def _build(name: str, model: Model) -> None:
    mlir, random = model.folder.with_name("source.mlir"), np.random.default_rng(18)
    if name in programs.PROGRAMS:
        source, inputs, expected = programs.PROGRAMS[name](random)
        mlir.write_text(source)
        model.save(inputs, expected)
    else:
        _import_network(name, model, mlir, random)
    own_flags = RECIPES[name][1] if name in RECIPES else {}
    for target, usual_flags in (TARGETS if name in RECIPES else TARGETS | BYTECODE).items():
        flags = [*usual_flags, *own_flags.get(target, [])]
        subprocess.check_call([TOOLS / "iree-compile", mlir, *flags, "-o", model.module(target)])


def _import_network(name: str, model: Model, mlir: Path, random: np.random.Generator) -> None:
    network, feeds = RECIPES[name][0](random)
    network.graph.name = "main"
    source = mlir.with_suffix(".onnx")
    onnx.save(network, source)
    reference = onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"])
    model.save([feeds[it.name] for it in network.graph.input], reference.run(None, feeds)[0])

    how = ["--opset-version=17"]
    if name in EXTERNAL_WEIGHTS:
        how = ["--externalize-params", "--params-scope=model", f"--save-params-to={model.weights}"]
    subprocess.check_call([TOOLS / "iree-import-onnx", source, *how, "-o", mlir])

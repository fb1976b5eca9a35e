"""Builds the benchmark's models and small programs, and keeps them for the next run."""

import hashlib
import inspect
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from bench import graphs, programs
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
    key = hashlib.sha256(Path(__file__).read_bytes() + inspect.getsource(maker).encode())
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
    model, mlir, random = Model(scratch / name), scratch / "source.mlir", np.random.default_rng(18)
    model.folder.mkdir()
    if name in programs.PROGRAMS:
        source, inputs, expected = programs.PROGRAMS[name](random)
        mlir.write_text(source)
        model.save(inputs, expected)
    else:
        _import_network(name, model, mlir, random)
    own_flags = RECIPES[name][1] if name in RECIPES else {}
    for target, usual_flags in TARGETS.items():
        flags = [*usual_flags, *own_flags.get(target, [])]
        subprocess.check_call([TOOLS / "iree-compile", mlir, *flags, "-o", model.module(target)])
    return model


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

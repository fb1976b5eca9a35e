"""Halvik launches what IREE does, for every test program and for the benchmark's three models.

`cargo xtask cuda` runs this. It fetches the models, and builds them with the stock importer.
"""

import subprocess
from importlib.metadata import version

import numpy as np
import onnx
import pytest

from bench.cache import built_once
from bench.folder import Model
from bench.models import EXTERNAL_WEIGHTS, RECIPES
from tests.cuda.launches import compare, input_flags
from tests.e2e.harness.cases import all_cases
from tests.e2e.harness.compiler import TARGETS, compile_program, path_from, tool


def flags_of(name):
    """The call, for `halvik run` or `iree-run-module`. The model is fetched and built once."""
    cache, key = path_from("HALVIK_CACHE") / "cuda-models", [version("iree-base-compiler")]
    return Model(built_once(cache, name, key, lambda it: _build(name, Model(it)))).flags("cuda")


def _build(name, model):
    network, feeds = RECIPES[name][0](np.random.default_rng(18))
    network.graph.name = "main"
    source, mlir = (model.folder.with_name(f"source.{it}") for it in ("onnx", "mlir"))
    onnx.save(network, source)
    for number, it in enumerate(network.graph.input):
        np.save(model.folder / f"in{number}.npy", feeds[it.name])
    how = ["--opset-version=17"]
    if name in EXTERNAL_WEIGHTS:
        how = ["--externalize-params", "--params-scope=model", f"--save-params-to={model.weights}"]
    subprocess.check_call([tool("iree-import-onnx"), source, *how, "-o", mlir])
    subprocess.check_call(
        [tool("iree-compile"), mlir, *TARGETS["cuda"], "-o", model.module("cuda")]
    )


@pytest.mark.parametrize(
    "call", [pytest.param(it, id=it.name) for it in all_cases() if "cuda" in it.program.targets]
)
def test_program(call, tmp_path):
    module = compile_program(call.program, "cuda")
    flags = [f"--module={module}", f"--function={call.program.function}"]
    compare([*flags, *input_flags(call.arguments(), tmp_path)], tmp_path)


@pytest.mark.parametrize("name", RECIPES)
def test_model(name, tmp_path):
    launches = compare(flags_of(name), tmp_path)
    assert len(launches) >= 30
    print(f"{name}: {len(launches)} launches")

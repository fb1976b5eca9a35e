"""From a file to an answer, in the shell and in Python."""

import json
import os
import pickle
import sys
from pathlib import Path

import jax
import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

import halvik
from tests.e2e.harness import c
from tests.e2e.harness.program import halvik as run
from tests.e2e.harness.program import refuses, succeeds
from tests.models.graphs import floats, parse, save

W, X, B = floats(300, 2), floats(3, 300), floats(2)
LAYER = """layer (float[batch, 300] x, float[2] bias) => (float[batch, 2] y, float[batch, 2] raw) {
    raw = MatMul(x, w)
    y = Add(raw, bias)
}"""
MLIR = """func.func @main(%x: tensor<?xf64>) -> tensor<?xf64> {
  %y = arith.mulf %x, %x : tensor<?xf64>
  return %y : tensor<?xf64>
}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(parse(LAYER, w=W), tmp_path)
    np.savez("inputs.npz", bias=B, x=X)
    np.save("x.npy", X)
    return tmp_path


def assert_right(y, w=W):
    np.testing.assert_allclose(np.asarray(y), X @ w + B, 1e-4, 1e-4)


def test_python_calls_by_name_or_position_and_saves(device):
    model = halvik.load("model.onnx", device)
    results = model(bias=B, x=X)
    for y in results[0], results["y"], results.y, model.layer(X, B)[0], model(X, bias=B)["y"]:
        assert_right(y)
    assert list(dict(pickle.loads(pickle.dumps(results)))) == ["y", "raw"]
    with pytest.raises(ValueError, match=r"no input named `bais`.*bias"):
        model(x=X, bais=B)
    with pytest.raises(ValueError, match="`x` is given twice"):
        model(X, x=X)
    model.save("saved.vmfb")
    assert_right(halvik.load("saved.vmfb", device)(x=X, bias=B).y)


def test_the_shell_compiles_inspects_and_runs_by_name():
    done = run("compile", "model.onnx", "--device=local-task", "--device=vulkan")
    assert done.stderr.count("checked against ONNX Runtime") == 2, done.stderr
    assert "layer(x: float32[batch, 300], bias: float32[2]) -> (y: " in succeeds(
        "inspect", "model.vmfb"
    )
    bias = f"--input=bias=2xf32={B[0]} {B[1]}"
    for words in [
        ("--module=model.vmfb", "--device=vulkan", bias, "--input=x=@x.npy"),
        ("--module=model.vmfb", "--device=local-sync", "--input=*inputs.npz"),
        ("--module=model.onnx", bias, "--input=@x.npy", "--shape=batch=3"),
    ]:
        # Only a model needs Python.
        python = sys.executable if "onnx" in words[0] else "absent"
        succeeds("run", *words, "--output=@out.npz", "--output=+out.npz", HALVIK_PYTHON=python)
        with np.load("out.npz") as saved:
            assert_right(saved["y"])
    wrong = "--module=model.vmfb", "--device=local-task", "--input=z=@x.npy"
    refuses("run", *wrong, saying=["`z`", "`x`, `bias`"])


def test_the_reference_is_told_to_send_no_telemetry(folder):
    (folder / "sitecustomize.py").write_text(
        "import os\n"
        f"with open({str(folder / 'seen')!r}, 'a') as seen:\n"
        "    print(os.environ['ORT_DISABLE_TELEMETRY'], file=seen)\n"
        "os.environ['ORT_DISABLE_TELEMETRY'] = '1'\n"
    )
    path = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
    variables = {"PYTHONPATH": path, "HALVIK_CACHE_DIR": folder / "cache"}
    succeeds("compile", "model.onnx", "--device=local-task", ORT_DISABLE_TELEMETRY=0, **variables)
    assert (folder / "seen").read_text().split()[-1] == "1"


def test_c_finds_inputs_and_outputs_by_name(folder):
    halvik.load("model.onnx", "local-task").save("model.vmfb")
    program = c.build(Path(__file__).with_name("names.c"), "c", folder)
    assert c.output(program, "model.vmfb", "bias", "y") == "1 0\n"
    assert "no output named `x`" in c.output(program, "model.vmfb", "x", "x")
    assert "halvik compile model.onnx" in c.output(program, "model.onnx", "x", "y")


def test_a_portable_module_needs_no_feature():
    succeeds("compile", "model.onnx", "--portable=x86_64,gpu", "-o", "any.vmfb")
    devices = json.loads(succeeds("inspect", "any.vmfb", "--format=json"))["devices"]
    assert not any("avx" in feature for it in devices for feature in it["cpu_features"])
    for uri in "local-task", "vulkan", "gl":
        assert_right(halvik.load("any.vmfb", uri)(X, B).y)
    succeeds("compile", "model.onnx", "--portable=aarch64", "-o", "arm.vmfb")
    assert "embedded-elf-arm_64" in succeeds("inspect", "arm.vmfb")


def test_weights_can_stay_outside_and_a_wrong_checkpoint_is_refused():
    succeeds("compile", "model.onnx", "--weights=model.irpa", "--input=*inputs.npz")
    assert '"w", float32[300,2]' in succeeds("inspect", "model.vmfb")
    assert_right(halvik.load("model.vmfb", parameters="model.irpa")(X, B).y)
    assert_right(halvik.load("model.onnx", parameters={"w": -W})(X, B).y, -W)
    save_file({"w": np.ascontiguousarray(W.T)}, "wrong.safetensors")
    with pytest.raises(ValueError, match=r"float32\[2,300\].*float32\[300,2\]"):
        halvik.load("model.vmfb", parameters="wrong.safetensors")


def test_shapes_are_pinned_as_people_write_them():
    model = halvik.load("model.onnx", shapes={"x": [3, None]})
    assert_right(model(X, B).y)
    with pytest.raises(ValueError, match=r"`x`, which is float32\[3, 300\]"):
        model(X[:2], B)
    succeeds("compile", "model.onnx", "--shape", "x = [3, 300]", "--no-check")
    refuses("compile", "model.onnx", "--shape=x=3x299", saying=["[batch, 300]"])
    refuses("compile", "model.onnx", "--shape=bach=1", saying=["`bach`", "`batch`"])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda it: it[: len(it) // 2], "cut off"),
        (lambda it: b"", "empty"),
        (lambda it: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_damaged_file_loses_nothing(folder, make, cause):
    (folder / "model.onnx").write_bytes(make((folder / "model.onnx").read_bytes()))
    (folder / "model.vmfb").write_text("earlier")
    refuses("compile", "model.onnx", saying=["model.onnx", cause])
    assert (folder / "model.vmfb").read_text() == "earlier"


def test_the_model_is_never_written_over(folder):
    refuses("compile", "model.onnx", "-o", folder / "model.onnx", saying=["the model itself"])
    refuses("run", "--module=model.onnx", "--untrusted", saying=["untrusted"])


def test_external_data_may_be_linked_as_in_a_hub_but_not_elsewhere(folder):
    for name in "blobs", "snapshot":
        (folder / name).mkdir()
    path = save(parse(LAYER, w=W), folder / "blobs", save_as_external_data=True, location="data")
    for name in "model.onnx", "data":
        (folder / "snapshot" / name).symlink_to(f"../blobs/{name}")
    assert_right(halvik.load("snapshot/model.onnx")(X, B).y)
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../blobs/data"
    (folder / "snapshot/other.onnx").write_bytes(model.SerializeToString())
    refuses("compile", "snapshot/other.onnx", saying=["outside its folder"])
    (folder / "blobs/data").write_bytes(b"short")
    refuses("compile", path, saying=["too short"])


def test_without_the_package_the_error_says_how_to_install_it(folder):
    refuses("compile", "model.onnx", saying=["pip install '.[compile]'"], PYTHONPATH=folder)


def test_the_working_directory_is_not_imported_from(folder):
    for name in "onnx", "json":
        (folder / f"{name}.py").write_text("raise SystemExit('imported')")
    os.rename("model.onnx", odd := "-a model \udcff.ONNX")
    assert run("compile", "-o", "out.vmfb", "--", odd).returncode == 0
    assert_right(halvik.load("out.vmfb")(X, B).y)


def test_mlir_keeps_its_precision_however_it_is_saved(folder, device):
    (folder / "square.mlir").write_text(MLIR, "utf-16", newline="\r\n")
    assert halvik.load("square.mlir", device)(np.array([1 + 2.0**-40])).item() == 1 + 2.0**-39


def test_a_mistake_in_mlir_has_its_line(folder):
    (folder / "bad.mlir").write_text(MLIR.replace("%x, %x", "%x, %z"))
    assert len(refuses("compile", "bad.mlir", saying=["line 2"]).stderr) < 400


def test_a_jax_function_and_a_model_in_memory(device):
    def layer(x, weights):
        return {"y": x @ W + weights["bias"], "peak": jax.numpy.max(x)}

    model = halvik.compile(layer, (X, {"bias": B}), device=device)
    results = model(X, **{"weights.bias": B})
    assert_right(results.y)
    assert results["peak"].item() == X.max()
    assert_right(halvik.compile(parse(LAYER, w=W), {"x": X, "bias": B}, device=device)(X, B).y)


def test_jax_clamps_or_drops_an_index_that_is_out_of_range(device):
    def lookups(x, at):
        x = jax.numpy.asarray(x)
        return x[at], x[at, at], x.at[at].add(1.0), x.at[at, 1].set(7.0), jax.numpy.take(x, at, 1)

    x, far = floats(5, 4), np.int32([2_000_000_000, 1, -2, -900])
    model = halvik.compile(lookups, (x, np.int32([0, 1, 2, 3])), device=device)
    for found, expected in zip(model(x, far), lookups(x, far), strict=True):
        np.testing.assert_array_equal(found.to_host(), expected)


def test_no_list_of_devices_is_empty():
    with pytest.raises(ValueError, match="empty"):
        halvik.load("model.onnx", [])

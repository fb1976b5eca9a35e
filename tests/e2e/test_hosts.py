"""Rust, C, Python and the shell give the same results and errors for the same request."""

import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.e2e.harness import c
from tests.e2e.harness.compiler import TARGETS, compile_program, path_from

pytestmark = pytest.mark.halvik_only

HERE = Path(__file__).parent
SCALE, BIAS, TOTAL = np.float32([[2, 3, 5, 7, 11], [0.5, 1.5, 2.5, 3.5, 4.5], [10, 20, 30, 40, 50]])
WEIGHTS = {"odd": np.int8([-1, 2, 3]), "scale": SCALE, "bias": BIAS, "total": TOTAL}
FILES = {
    "all": WEIGHTS,
    "other": {"bias": -BIAS},
    "long": WEIGHTS | {"scale": np.ones(6, np.float32)},
    "part": {"total": TOTAL, "scale": SCALE},
}


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosts")
    for name, tensors in FILES.items():
        save_file(tensors, folder / name)
    (folder / "text").write_text("neither a module nor weights\n")
    source, targets = HERE / "parameters/scopes.mlir", dict.fromkeys(TARGETS, ())
    program = SimpleNamespace(name="parameters/scopes", source=source, targets=targets)
    for target in ("cpu", "vulkan"):
        (folder / target).write_bytes(Path(compile_program(program, target)).read_bytes())
    shell = path_from("HALVIK_BIN").absolute()
    hosts = {
        "rust": [shell.parent / "examples/host"],
        "c": [c.build(HERE / "hosts/host.c", "c", folder)],
        "python": [sys.executable, HERE / "hosts/host.py"],
    }

    def ask(module, device, length, *files):
        commands = {name: [*it, module, device, str(length), *files] for name, it in hosts.items()}
        commands["shell"] = [
            *(shell, "run", f"--module={module}", f"--input={length}xf32=1"),
            *([f"--device={device}"] if device else []),
            *(f"--parameters={it}" for it in files),
            *("--output=-", "--output="),
        ]
        settings = {"cwd": folder, "capture_output": True, "text": True, "timeout": 120}
        return {name: subprocess.run(it, **settings) for name, it in commands.items()}

    return ask


@pytest.mark.parametrize(
    ("module", "device", "files", "bias"),
    [
        ("cpu", "", ["all"], BIAS),
        ("vulkan", "vulkan", ["=all", "model=all", "adapter=all"], BIAS),
        ("cpu", "local-sync", ["all", "other"], BIAS),
        ("cpu", "local-sync", ["other", "all"], -BIAS),
        ("cpu", "local-task", ["all", "adapter=other"], -BIAS),
    ],
)
def test_the_same_results(ask, module, device, files, bias):
    for host, done in ask(module, device, 5, *files).items():
        assert done.returncode == 0, (host, done.stderr)
        found = np.float32(done.stdout.split("=")[-1].split())
        np.testing.assert_array_equal(found, SCALE + bias + TOTAL, err_msg=host)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (["cpu", "local-sync", 5], "for which no file was given"),
        (["cpu", "local-sync", 5, "part"], 'scope "adapter", after searching part'),
        (["cpu", "local-sync", 5, "=all"], "but is in the unnamed scope"),
        (["cpu", "local-sync", 5, "long"], '"scale" has 24 bytes'),
        (["cpu", "local-sync", 5, "absent"], "absent"),
        (["cpu", "local-sync", 5, "text"], "text"),
        (["cpu", "local-sync", 4, "all"], "argument 0"),
        (["cpu", "vulkan", 5, "all"], "the module was compiled for local"),
        (["cpu", "local-tusk", 5, "all"], "local-task"),
        (["text", "local-sync", 5, "all"], "text"),
    ],
)
def test_the_same_errors(ask, request_, cause):
    answers = ask(*request_)
    assert {host: it.returncode for host, it in answers.items()} == dict.fromkeys(answers, 1)
    # Python begins with the error's code, as IREE's does.
    errors = {host: re.sub("^error: ([A-Z_]+: )?", "", it.stderr) for host, it in answers.items()}
    assert cause in errors["rust"]
    assert errors == dict.fromkeys(errors, errors["rust"])

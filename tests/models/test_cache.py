"""The cache never serves what is stale or damaged, and a compile that is stopped leaves nothing."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import halvik
from halvik import _compile
from tests.e2e.harness.compiler import path_from
from tests.models.graphs import parse, save

SCALE = "main (float[400] x) => (float[400] y) { y = Mul(x, w) }"


@pytest.fixture
def factor(compiler):
    """What the model in a file multiplies by."""

    def factor(path):
        module = _compile.build(
            path, _compile.target_devices("local-task"), _compile.Settings(), compiler
        )
        return halvik.load(module, "local-task")(np.ones(400, np.float32)).to_host()[1] - 1

    return factor


def scale_by(number, folder, **options):
    return save(
        parse(SCALE, w=np.arange(number, number + 400, dtype=np.float32)), folder, **options
    )


def modules(cache):
    return {it: it.stat().st_ino for it in cache.glob("*.vmfb")}


def test_it_follows_the_content_of_every_file(tmp_path, cache, factor):
    path = scale_by(2, tmp_path, save_as_external_data=True, location="data")
    assert factor(path) == 2
    first, data = modules(cache), tmp_path / "data"
    assert (factor(path), modules(cache)) == (2, first)
    before = data.stat()
    np.arange(5, 405, dtype=np.float32).tofile(data)
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert factor(path) == 5


def test_new_inputs_are_checked_on_the_module_that_is_there(tmp_path, factor):
    path = scale_by(2, tmp_path)
    assert factor(path) == 2
    child = shell("compile", path, "--device=local-task", "--input=400xf32=3", cwd=tmp_path)
    log = child.communicate(timeout=300)[1]
    assert "on the inputs given" in log
    assert "iree-compile" not in log


def test_damage_is_never_served(tmp_path, cache, factor):
    path = scale_by(2, tmp_path)
    assert factor(path) == 2
    (module,), (entry,) = cache.glob("*.vmfb"), cache.glob("*.json")
    good = module.read_bytes()
    module.write_bytes(good.replace(np.float32([2, 3]).tobytes(), np.float32([2, 9]).tobytes()))
    assert module.read_bytes() != good
    assert factor(path) == 2
    entry.write_bytes(entry.read_bytes()[:40])
    assert factor(path) == 2


def test_it_is_bounded_and_need_not_be_writable(tmp_path, cache, factor, monkeypatch):
    cache.mkdir(parents=True)
    old, foreign = cache / f"{'0' * 64}.vmfb", cache / "mine.vmfb"
    for file in old, foreign:
        file.write_bytes(bytes(1 << 20))
    monkeypatch.setenv("HALVIK_CACHE_MIB", "1")
    assert factor(scale_by(2, tmp_path)) == 2
    assert (old.exists(), foreign.exists(), len(modules(cache))) == (False, True, 2)
    monkeypatch.setenv("HALVIK_CACHE_DIR", str(foreign))
    assert factor(scale_by(3, tmp_path)) == 3


def shell(*words, **options):
    environment = {**os.environ, "HALVIK_LOG": "debug"}
    command = [path_from("HALVIK_BIN"), *words]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment, **options)


def test_processes_that_want_one_model_compile_it_once(tmp_path):
    path = scale_by(2, tmp_path)
    words = ("run", f"--module={path}", "--device=local-sync", "--input=400xf32=1", "--output=")
    children = [shell(*words) for _ in range(3)]
    logs = [it.communicate(timeout=300)[1] for it in children]
    assert [it.returncode for it in children] == [0] * 3, logs
    assert sum("wrote to the cache" in it for it in logs) == 1


def working_in(folder):
    """The ids of the processes whose working directory is inside a folder."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        try:
            found += [link.parent.name] * link.readlink().is_relative_to(folder)
        except OSError:
            continue
    return found


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.skipif(sys.platform != "linux", reason="it finds processes in /proc")
@pytest.mark.parametrize("how", ["shell", "killed", "python"])
def test_stopping_leaves_no_process_and_no_file(tmp_path, cache, how):
    steps = "\n".join(
        f"x{it + 1} = Softmax(y{it})\ny{it + 1} = Concat<axis = 0>(x{it + 1}, y0)"
        for it in range(200)
    )
    save(parse(f"main (float[3] y0) => (float[?] y200) {{ {steps} }}"), tmp_path)
    if how == "python":
        command = [sys.executable, "-c", "import halvik; halvik.load('model.onnx')"]
        child = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE)
    else:
        child = shell("compile", "model.onnx", cwd=tmp_path)
    wait_until(lambda: working_in(cache))
    child.send_signal(number := signal.SIGKILL if how == "killed" else signal.SIGINT)
    child.communicate(timeout=60)
    assert child.returncode == -number
    if how == "killed":
        wait_until(lambda: not working_in(tmp_path))
    assert working_in(tmp_path) == []
    left = {it.name for it in tmp_path.rglob("*") if it.is_file() and it.stat().st_size}
    assert left == {"model.onnx"}

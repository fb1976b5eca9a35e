"""Finding and loading plugins, the example drivers, and the commands that list and try drivers."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.e2e.harness.compiler import TARGETS, compile_fixture
from tests.e2e.harness.program import built_library, halvik, library_name, refuses, succeeds

ROOT = Path(__file__).parents[2]
C_EXAMPLE = ROOT / "examples" / "driver-c" / "driver.c"


def build_c(folder, name, *changes):
    """The C example as a library, with each (old, new) of `changes` made to its source."""
    text = C_EXAMPLE.read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    source, library = folder / f"{name}.c", folder / library_name(name)
    source.write_text(text)
    flags = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-shared", "-fPIC"]
    include = ROOT / "driver-api" / "include"
    subprocess.run(
        [os.environ.get("CC", "cc"), *flags, f"-I{include}", source, "-o", library], check=True
    )
    return library


def drivers(*flags, **options):
    listing = json.loads(succeeds("devices", "--format=json", *flags, **options))
    return {driver["name"]: driver for driver in listing["drivers"]}


def assert_conforms(library, device):
    flags = [f"--plugin={library}", f"--device={device}", "--format=json"]
    report = json.loads(succeeds("conformance", *flags))
    assert report["failed"] == 0
    assert report["passed"] >= 180


def test_the_c_example_conforms(tmp_path):
    assert_conforms(build_c(tmp_path, "example"), "example-c")


def test_the_rust_example_conforms():
    assert len((ROOT / "examples/driver-rust/src/lib.rs").read_text().splitlines()) <= 300
    assert_conforms(built_library("halvik_example_driver"), "example-rust")


def test_a_shorter_table_loads_and_nothing_past_it_is_read(tmp_path):
    short = ".size = __builtin_offsetof(HalvikDriver, load_executable),"
    # Past the end that the table states, each field is a call that would end the process.
    traps = "".join(
        f".{name} = (__typeof__(tables->driver.{name}))(uintptr_t)abort,"
        for name in ("load_executable", "query", "flush", "wait", "trim", "extension")
    )
    library = build_c(tmp_path, "older", (".size = sizeof(HalvikDriver),", short + traps))
    assert_conforms(library, "example-c")


def test_a_plugin_replaces_a_built_in_driver(tmp_path):
    library = build_c(tmp_path, "mine", ('"example-c"', '"local-task"'))
    assert drivers()["local-task"]["origin"] == "built in"
    assert drivers(f"--plugin={library}")["local-task"]["origin"] == str(library)
    flags = [f"--module={compile_fixture('add', *TARGETS['cpu'])}", "--device=local-task"]
    refuses("run", *flags, f"--plugin={library.name}", saying=["no executables"], cwd=tmp_path)


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    """A folder of libraries that can't be used, each with what its error must say."""
    folder = tmp_path_factory.mktemp("broken")
    build_c(folder, "newer", ("*halvik_plugin_v1(", "*halvik_plugin_v2("))
    build_c(folder, "other", ("*halvik_plugin_v1(", "*something_else("))
    build_c(folder, "partial", (".submit = submit,", ".submit = 0 ? submit : NULL,"))
    build_c(folder, "shouting", ('"example-c"', '"Example C"'))
    build_c(folder, "failing", ("if (!tables) return NULL;", "if (tables) return NULL;"))
    whole = (folder / library_name("partial")).read_bytes()
    (folder / library_name("cut")).write_bytes(whole[: len(whole) // 2])
    (folder / library_name("text")).write_text("not a library, though long enough to be one")
    reasons = {
        "newer": ["halvik_plugin_v2", "ABI 2", "ABI 1"],
        "other": ["not a Halvik plugin"],
        "partial": ["lacks required calls: submit"],
        "shouting": ['"Example C"', "lower-case"],
        "failing": ["failed to start"],
        "cut": ["damaged"],
        "text": ["not a shared library"],
    }
    return {folder / library_name(name): saying for name, saying in reasons.items()}


def test_a_broken_plugin_is_refused(broken):
    for library, saying in broken.items():
        refuses("devices", f"--plugin={library}", saying=[library.name, *saying])
    refuses("devices", "--plugin=absent.so", saying=["absent.so", "No such file"])


def test_the_search_path_reports_broken_libraries_and_goes_on(tmp_path, broken):
    library = build_c(tmp_path, "good")
    path = os.pathsep.join(map(str, [next(iter(broken)).parent, tmp_path / "absent", tmp_path]))
    done = halvik("devices", HALVIK_DRIVER_PATH=path)
    assert done.returncode == 0
    assert f"example-c: An example driver in C ({library})" in done.stdout
    assert done.stderr.count("warning: ") == len(broken) + 1
    flags = ["--device=example-c", "--filter=fill"]
    succeeds("conformance", *flags, HALVIK_DRIVER_PATH=path)


def test_the_working_directory_is_never_searched(tmp_path):
    build_c(tmp_path, "halvik_driver_here")
    assert "example-c" not in drivers(cwd=tmp_path, HALVIK_DRIVER_PATH=os.pathsep)


def test_a_plugin_beside_the_program_is_found(tmp_path, monkeypatch):
    library = build_c(tmp_path, "halvik_driver_beside")
    monkeypatch.setenv("HALVIK_BIN", shutil.copy(os.environ["HALVIK_BIN"], tmp_path))
    assert drivers()["example-c"]["origin"] == str(library)


def test_the_demo_runs_on_every_device():
    uris = [device["uri"] for driver in drivers().values() for device in driver["devices"]]
    assert {"local-task://0", "local-sync://0", "vulkan://0", "gl://0"} <= set(uris)
    rows = {line.split()[0]: line for line in succeeds("demo").splitlines() if "://" in line}
    for uri in uris:
        assert "  ok  " in rows[uri]


def test_without_a_gpu_the_demo_runs_and_the_list_says_why(tmp_path):
    nothing = tmp_path / "absent.json"
    hidden = {"VK_DRIVER_FILES": nothing, "__EGL_VENDOR_LIBRARY_FILENAMES": nothing}
    vulkan = drivers(**hidden)["vulkan"]
    assert vulkan["devices"] == []
    assert "Vulkan" in vulkan["problem"]
    assert succeeds("demo", **hidden).count("  ok  ") == 2


def test_conformance_warns_if_it_ran_no_kernel():
    warning = "NO KERNEL WAS RUN"
    example = f"--plugin={built_library('halvik_example_driver')}"
    assert warning in succeeds("conformance", example, "--filter=dispatch")
    assert warning not in succeeds("conformance", "--device=local-sync", "--filter=dispatch/")


def test_conformance_runs_each_device_that_is_named():
    printed = succeeds("conformance", "--device=local-sync", "--device=local-task", "--filter=fill")
    assert "local-sync" in printed
    assert "local-task" in printed


def test_conformance_runs_the_kernels_that_an_author_supplies(tmp_path):
    flags = [
        "conformance",
        "--device=local-sync",
        "--filter=dispatch/wgsl",
        f"--kernels={tmp_path}",
    ]
    assert "has no kernels.FORMAT.bin" in halvik(*flags).stderr
    for name in ("kernels", "constants"):
        shutil.copy(ROOT / f"conformance/kernels/{name}.wgsl", tmp_path / f"{name}.wgsl.bin")
    assert " 0 failed" in succeeds(*flags)
    main = tmp_path / "kernels.wgsl.bin"
    main.write_text(main.read_text().replace("in0[id.x] + in1[id.x]", "in0[id.x] - in1[id.x]"))
    assert "FAILED dispatch/wgsl" in halvik(*flags).stdout

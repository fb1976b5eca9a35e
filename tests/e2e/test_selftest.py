"""`halvik selftest`: its report, what it makes of planted faults, and what it embeds."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

from tests.e2e.harness import c
from tests.e2e.harness.program import built_library, halvik, library_name, refuses, succeeds
from tests.e2e.selftest import archive, networks, programs

# One program, which a CPU runs as native code and then as SPIR-V.
ONE_PROGRAM = "--filter=floats/multiply"
NO_GPU = {
    "CUDA_VISIBLE_DEVICES": "",
    "VK_DRIVER_FILES": "absent.json",
    "__EGL_VENDOR_LIBRARY_FILENAMES": "absent.json",
}


def report_of(*flags, passes, **environment):
    done = halvik("selftest", "--format=json", *flags, **environment)
    assert done.returncode == (0 if passes else 1), done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert report["passed"] == passes
    return report


def parts_by_device(report):
    return {it["uri"].removesuffix("://0"): it["parts"] for it in report["devices"]}


def outcomes(part):
    return [it["message"] or it["status"] for it in part["cases"]]


def build_plugin(folder, *flags):
    library, include = folder / library_name("faulty"), c.ROOT / "driver-api/include"
    flags += (f'-DREAL="{built_library("halvik_driver_cpu")}"', f"-I{include}", "-shared", "-fPIC")
    source = c.ROOT / "tests/e2e/selftest/faulty_drivers.c"
    c.output(*c.COMPILERS["c"], *c.WARNINGS, *flags, source, "-o", library, "-ldl")
    return f"--plugin={library}"


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    return build_plugin(tmp_path_factory.mktemp("a private folder"))


def test_every_part_passes_on_a_cpu():
    report = report_of("--device=local-task", "--time-limit=280", passes=True)
    parts = parts_by_device(report)["local-task"]
    embedded = [*archive.read("networks"), *archive.read("programs")]
    # Natively, and as SPIR-V if it has that.
    runs = sum(1 + ("vulkan-spirv-fb" in it.modules) for it in embedded)
    assert outcomes(parts["programs"]) == ["passed"] * runs
    assert parts["conformance"]["passed"] >= 250
    assert [it["output"]["seconds"] > 0 for it in parts["timings"]["cases"]] == [True] * 4


def test_the_programs_pass_on_a_gpu():
    (device,) = report_of("--device=vulkan", "--filter=programs", passes=True)["devices"]
    assert device["description"]["name"].endswith(" on Vulkan")
    assert re.search(r"\d", device["driver"])
    assert device["parts"]["programs"]["passed"] >= 45
    skipped = [it for it in device["parts"]["programs"]["cases"] if it["status"] == "skipped"]
    assert [it["name"].split("/")[1] for it in skipped] == ["i64_wide", "f16", "f64"]
    assert all("loads none of the formats" in it["message"] for it in skipped)


def test_a_machine_with_no_gpu_says_so_and_passes():
    text = succeeds("selftest", "--filter=timings: smallest", **NO_GPU)
    for line in [
        r"Self-test of Halvik \d",
        r"System +Linux.*, kernel \d",
        r"Processor +\w.*, \d+ threads",
        r"local-task://0: .* \(CPU\)",
        r"local-sync://0: ",
        r" +smallest call +\d",
        r" +vulkan: no Vulkan adapter",
        r"No GPU was found",
        r"PASSED in \d+ s\n\Z",
    ]:
        assert re.search(f"^{line}", text, re.MULTILINE), text


def test_a_device_that_is_named_must_be_there():
    flags = ["--device=vulkan", "--device=local-sync", ONE_PROGRAM]
    devices = parts_by_device(report_of(*flags, passes=False, **NO_GPU))
    assert list(devices["vulkan"]) == ["device"]
    assert "no Vulkan adapter" in outcomes(devices["vulkan"]["device"])[0]
    assert outcomes(devices["local-sync"]["programs"]) == ["passed"] * 2


def test_a_hang_a_crash_and_a_wrong_value_each_fail_one_case(tmp_path):
    flags = [build_plugin(tmp_path, "-DUNLISTED"), "--plugin=absent", ONE_PROGRAM, "--timeout=3"]
    report = report_of(*flags, passes=False, MESSAGE="no", **NO_GPU)
    found = {name: outcomes(it["programs"]) for name, it in parts_by_device(report).items()}
    assert found["hangs"] == ["it hung: there was no result after 3s", "passed"]
    assert "it crashed" in found["crashes"][0]
    assert "result 0: 4 of 4 elements differ" in found["wrong"][1]
    assert found["crashes"][1] == found["wrong"][0] == "passed"
    assert found["local-task"] == found["plain"] == ["passed"] * 2

    _, of_plugin, of_absent = report["drivers"]
    assert outcomes(of_plugin) == ["it hung: there was no result after 3s", *["passed"] * 5]
    assert "can't load plugin" in of_absent["error"]


def test_the_time_limit_ends_a_run_whatever_a_case_may_take(faulty):
    flags = [faulty, "--device=hangs", ONE_PROGRAM, "--timeout=86400", "--time-limit=2"]
    done = refuses("selftest", *flags, saying=["the time ran out", "--time-limit"])
    assert "NOT RUN: the time ran out" in done.stdout
    assert "it hung" not in done.stdout


def test_a_device_that_always_hangs_leaves_the_next_one_time(faulty):
    flags = [faulty, "--device=hangs", "--device=local-sync", "--filter=programs/embedded-elf"]
    devices = parts_by_device(report_of(*flags, "--timeout=1", "--time-limit=5", passes=False))
    assert devices["hangs"]["programs"]["failed"] > 0 < devices["hangs"]["programs"]["not_run"]
    assert devices["local-sync"]["programs"]["passed"] > 0


def test_what_a_device_cannot_run_is_listed_with_its_reason(faulty):
    flags = [faulty, "--device=plain", "--filter=kernels/product"]
    (case,) = parts_by_device(report_of(*flags, passes=True))["plain"]["programs"]["cases"]
    assert case["name"] == "programs/vulkan-spirv-fb: kernels/product"

    plugin = f"--plugin={built_library('halvik_example_driver')}"
    text = succeeds("selftest", plugin, "--device=example-rust", "--filter=timings")
    for skipped in "smallest call", "small network, matrix product":
        assert f"skipped {skipped}: the device loads none" in text
    assert "upload and download" in text


@pytest.mark.parametrize("form", ["text", "json"])
def test_the_report_holds_nothing_private(faulty, form):
    message = (
        r"no /home/secret one/a.so: 'C:\Users\secret (2)\b.dll'; "
        r'"\\secret\share" or ~/secret: file:///secret; '
        "for Ada_L, in vulkan://0 at cases/a.rs, 1 / 2"
    )
    flags = [faulty, "--plugin=secret/absent", "--device=complains", "--device=plain?a=/secret"]
    done = halvik(
        "selftest", *flags, ONE_PROGRAM, f"--format={form}", MESSAGE=message, USER="Ada_L"
    )
    assert done.returncode == 1
    assert "for <name>, in vulkan://0 at cases/a.rs, 1 / 2" in done.stdout
    assert "can't load plugin <path>" in done.stdout
    assert not re.search("secret|private|Ada_L", done.stdout), done.stdout


def test_a_run_that_checks_nothing_fails():
    refuses("selftest", "--device=local-sync", "--filter=no such case", saying=['"no such case"'])
    refuses("selftest", "--worker=programs", saying=["--worker"])


def test_it_runs_as_the_python_packages_script(tmp_path):
    """Its workers, like the script, must not import what lies in the working directory."""
    (tmp_path / "halvik.py").write_text("raise SystemExit(3)")
    script = "import sys; from halvik.__main__ import main; sys.exit(main())"
    command = [sys.executable, "-P", "-c", script, "selftest", "--device=local-sync", ONE_PROGRAM]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"programs +2 passed", done.stdout)


def assert_is_fresh(name, entries, made_of):
    stale, kept = f"it is stale; run `cli/selftest/build.sh {name}`", list(archive.read(name))
    assert [it.name for it in kept] == [it.name for it in entries], stale
    for old, new in zip(kept, entries, strict=True):
        is_same = (old.tolerance, made_of(old)) == (new.tolerance, made_of(new))
        assert is_same, f"{old.name}: {stale}"
        for a, b in zip(old.inputs + old.expected, new.inputs + new.expected, strict=True):
            # NumPy's own rounding differs among processors.
            most = old.tolerance / 2 if a.dtype.kind == "f" else 0
            np.testing.assert_allclose(a, b, most, most, err_msg=stale, strict=True)


def test_the_embedded_programs_are_those_of_their_sources():
    assert_is_fresh("programs", list(programs.entries(compiles=False)), lambda it: it.digest)


def test_the_embedded_networks_are_what_halvik_compiles_today():
    assert_is_fresh("networks", list(networks.entries()), lambda it: it.modules)


def test_the_embedded_network_runs_each_of_our_own_kernels():
    on_cpus = [f"runtime.{it}." for it in ("product", "winograd", "pooling", "attention", "rows")]
    on_gpus = [f"{it}_" for it in ("matrices", "vector", "depthwise", "attention", "rows")]
    network, _ = archive.read("networks")
    assert len(network.modules) == 3
    for format_, module in network.modules.items():
        wanted = on_gpus if format_ == "vulkan-spirv-fb" else on_cpus
        assert [it for it in wanted if it.encode() not in module] == [], format_


def test_what_is_embedded_is_small():
    assert 0 < sum(it.stat().st_size for it in archive.FOLDER.glob("*.npz")) < 600 << 10

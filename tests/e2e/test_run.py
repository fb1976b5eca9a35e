"""`halvik run`: the values that it reads and writes, and what it says of bad input."""

import json
import os
import platform
import subprocess

import numpy as np
import pytest
import safetensors.numpy

from tests.e2e.harness.compiler import TARGETS, compile_fixture, path_from
from tests.e2e.harness.program import halvik, refuses, succeeds

CPU, VULKAN = TARGETS["cpu"], TARGETS["vulkan"]
OTHER_ARCH = "aarch64" if platform.machine() in ("x86_64", "AMD64") else "x86_64"
TWO_BY_TWO = ["--input=2x2xf32=1 2 3 4", "--input=2x2xf32=10"]
SUM = "result[0]: hal.buffer_view\n2x2xf32=[11 12][13 14]\n"


def run(fixture, function=None, flags=CPU, device="local-sync"):
    command = ["run", f"--module={compile_fixture(fixture, *flags)}"]
    return (
        command
        + [f"--device={device}"] * bool(device)
        + [f"--function={function}"] * bool(function)
    )


@pytest.mark.parametrize("mode", "@+")
def test_a_redirected_standard_output_keeps_what_others_write(mode, tmp_path):
    command = [path_from("HALVIK_BIN"), *run("add"), *TWO_BY_TWO, f"--output={mode}/dev/stdout"]
    with open(tmp_path / "log", "wb", buffering=0) as log:
        log.write(b"before")
        subprocess.run(command, stdout=log, check=True, timeout=300)
        log.write(b"after")
    written = (tmp_path / "log").read_bytes()
    assert (written[:6], written[-5:]) == (b"before", b"after")
    assert np.float32([11, 12, 13, 14]).tobytes() in written


def test_it_picks_the_device_and_the_only_function():
    done = halvik(*run("add", device=None), *TWO_BY_TWO)
    assert (done.returncode, done.stdout) == (0, SUM)
    assert done.stderr.startswith("using local-task://0 (")


@pytest.mark.parametrize(
    "text",
    [
        *("1 2 3 4", "1,2,3,4", "[[1, 2], [3, 4]]", "[1 2][3 4]", " 1e0  +2.  0.3E1\t4 "),
        *("[1 2; 3 4]", "{{1, 2}, {3, 4}}", "1,2\r\n3,4\r\n"),
    ],
)
def test_tensor_text_in_any_form(text):
    assert succeeds(*run("add"), f"--input=2x2xF32={text}", "--input=2x2xf32=10") == SUM


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(("dtype", "order"), [("<f4", "C"), (">f4", "C"), ("<f4", "F")])
def test_npy_in_any_form(tmp_path, version, dtype, order):
    array = np.arange(24).reshape(2, 3, 4).astype(dtype, order=order)
    source, target = tmp_path / "an é=in.npy", tmp_path / "an é=out.NPY"
    with source.open("wb") as file:
        np.lib.format.write_array(file, array, version)
    succeeds(*run("echo", "floats"), f"--input=@{source}", f"--output=@{target}")
    np.testing.assert_array_equal(np.load(target), array.astype("<f4"), strict=True)


def test_several_arrays_in_one_file(tmp_path):
    x, y = np.float32([1.5, -2]), np.int8([1, -2, 3])
    pair = run("echo", "pair")
    (tmp_path / "in.bin").write_bytes(x.tobytes() + y.tobytes())
    raw = ["--input=2xf32=@in.bin", "--input=3xi8=+in.bin"]
    succeeds(*pair, *raw, "--output=@both.npy", "--output=+both.npy", cwd=tmp_path)
    with (tmp_path / "both.npy").open("rb") as file:
        np.testing.assert_array_equal(np.load(file), x, strict=True)
        np.testing.assert_array_equal(np.load(file), y, strict=True)
    for inputs in (["--input=*both.npy"], ["--input=@both.npy", "--input=+both.npy"]):
        succeeds(*pair, *inputs, "--output=", "--output=@y.bin", cwd=tmp_path)
        assert (tmp_path / "y.bin").read_bytes() == y.tobytes()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_by_position_and_by_name(tmp_path, save):
    x, y = np.array([1.5, -2], ">f4"), np.int8([1, -2, 3])
    with (tmp_path / "an é=in.NPZ").open("wb") as file:
        save(file, x=x, **{"../y: z": y})
    for inputs in (["*{}"], ["@{}", "+{}"], ["@{}:x", "@{}:../y: z"]):
        flags = [f"--input={it.format('an é=in.NPZ')}" for it in inputs]
        outputs = ["--output=@out.npz", "--output=+out.npz"]
        succeeds(*run("echo", "pair"), *flags, *outputs, cwd=tmp_path)
        with np.load(tmp_path / "out.npz") as out:
            assert out.files == ["arr_0", "arr_1"]
            np.testing.assert_array_equal(out["arr_0"], x.astype("<f4"), strict=True)
            np.testing.assert_array_equal(out["arr_1"], y, strict=True)
    succeeds(*run("echo", "pair"), *flags, "--output=", "--output=+out.npz", cwd=tmp_path)
    with np.load(tmp_path / "out.npz") as out:
        assert [out[name].size for name in out.files] == [2, 3, 3]


def test_results_as_json():
    flags = ["--input=2xf32=0.1 -inf", "--input=3xi8=1 -2 3", "--format=JSON"]
    assert json.loads(succeeds(*run("echo", "pair"), *flags)) == {
        "results": [
            {"kind": "tensor", "dtype": "f32", "shape": [2], "values": [0.1, "-inf"]},
            {"kind": "tensor", "dtype": "i8", "shape": [3], "values": [1, -2, 3]},
        ],
        "matched": None,
    }
    many = succeeds(*run("add"), "--input=600x2xf32=1", "--input=600x2xf32=2", "--format=json")
    assert json.loads(many)["results"][0]["values"] == [3] * 1200
    wrong = halvik(*run("add"), *TWO_BY_TWO, "--expected_output=2x2xf32=0", "--format=json")
    assert (wrong.returncode, json.loads(wrong.stdout)["matched"]) == (1, False)


def test_scalars():
    printed = succeeds(*run("echo", "scalars"), "--input", "-7", "--input=3")
    assert printed == "result[0]: i32=-7\nresult[1]: f32=3\n"


def test_integers_of_odd_widths_come_in_wider_ones():
    inputs = ["3xi8=0 1 1", "3xi16=1 20 1000", f"3xi64=1 20 {2**40}"]
    printed = succeeds(*run("odd_widths"), *(f"--input={text}" for text in inputs))
    assert printed.splitlines()[1::2] == ["3xi8=0 2 2", "3xi16=2 40 2000", f"3xi64=2 40 {2**41}"]


def test_expected_outputs():
    add = [*run("add"), *TWO_BY_TWO]
    assert "[SUCCESS]" in succeeds(*add, "--expected_output=2x2xf32=11 12 13 14.00005")
    assert "[SUCCESS]" in succeeds(*add, "--expected_output=(ignored)")
    off = "--expected_output=2x2xf32=11 12 13.5 14"
    refuses(*add, off, saying=["1 of 4 elements", "[1, 0]", "expected 13.5, found 13"])
    succeeds(*add, off, "--expected_f32_threshold=0.6")
    refuses(*add, "--expected_output=4xf32=11 12 13 14", saying=["expected 4xf32, found 2x2xf32"])
    refuses(*add, "--expected_output=2x2xf32=nan", saying=["4 of 4 elements"])


@pytest.mark.parametrize(
    ("inputs", "saying"),
    [
        (["2x3xf32=1", "2x2xf32=1"], ["input0", "expected 2x2xf32, found 2x3xf32", "?x2xf32"]),
        (["2x2xf32=1", "2x2xi32=1"], ["input1", "expected 2x2xf32, found 2x2xi32"]),
        (["4xf32=1", "2x2xf32=1"], ["rank 2", "found 4xf32"]),
        (["2x2xf32=1"], ["takes 2 inputs, but got 1", "tensor<?x2xf32>"]),
        (["2x2xf32=1 2 3", "2x2xf32"], ["input 0", "has 4 elements, but 3"]),
        (["2x2xf32=1 2 x 4", "2x2xf32"], ["element 2", '"x"']),
        (["2x2xq7=1", "2x2xf32"], ['"q7"', "f32"]),
        (["2x?xf32=1", "2x2xf32"], ["not a tensor type"]),
        (["2x2xf32", "5"], ["input 1", "expected a tensor"]),
        (["2x2xf32", "(null)"], ["null"]),
        (["99999999999x99999999999xf32=1", "2x2xf32"], ["overflows"]),
        (["999999999999999x2xf32=1", "2x2xf32"], ["can't allocate"]),
        (["@absent.npy", "2x2xf32"], ["absent.npy", "can't open"]),
        (["@cut.npy", "2x2xf32"], ["cut off", "16 bytes", "only 13"]),
        (["@raw.bin", "2x2xf32"], ["expected a NumPy", "=@raw.bin"]),
        (["@words.npy", "2x2xf32"], ["dtype", "<U"]),
        (["2x2xf32=@whole.npy", "2x2xf32"], ["found a .npy file"]),
        (["3x2xf32=@raw.bin", "2x2xf32"], ["takes 24 bytes, but 16"]),
        (["1x2xf32=@raw.bin", "1x2xf32"], ["has 16 bytes", "only 8"]),
        (["whole.npy", "2x2xf32"], ["@whole.npy"]),
        (["2x2xf32=1 2 (3) 4", "2x2xf32"], ["element 2", '"(3)"']),
        (["2x2xf32=1e39", "2x2xf32"], ["too large for f32"]),
        (["@two.npz", "2x2xf32"], ["2 arrays", '"first", "second"', "@two.npz:NAME"]),
        (["@two.npz:frist", "2x2xf32"], ['did you mean "first"']),
        (["@whole.npy:first", "2x2xf32"], ["not an .npz"]),
        (["2x2xf32=@two.npz", "2x2xf32"], ["found an .npz file"]),
        (["*cut.npz"], ["damaged or cut off"]),
        (["*flipped.npz"], ["first.npy", "checksum"]),
    ],
)
def test_a_bad_input_leaves_the_old_output(tmp_path, inputs, saying):
    np.save(tmp_path / "whole.npy", np.ones((2, 2), np.float32))
    np.save(tmp_path / "words.npy", np.array(["a", "b"]))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "whole.npy").read_bytes()[:-3])
    np.savez(tmp_path / "two.npz", first=np.ones((2, 2), "f4"), second=np.ones((2, 2), "f4"))
    archive = (tmp_path / "two.npz").read_bytes()
    (tmp_path / "cut.npz").write_bytes(archive[:-30])
    (tmp_path / "flipped.npz").write_bytes(archive.replace(b"\0\0\x80\x3f", b"\1\0\x80\x3f", 1))
    (tmp_path / "raw.bin").write_bytes(bytes(16))
    (tmp_path / "out.npy").write_text("old")
    before = sorted(os.listdir(tmp_path))
    flags = [f"--input={text}" for text in inputs]
    refuses(*run("add"), *flags, "--output=@out.npy", saying=saying, cwd=tmp_path)
    assert (tmp_path / "out.npy").read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == before


@pytest.mark.parametrize(
    ("function", "inputs", "saying"),
    [
        ("scalars", ["1.5", "1"], ["input 0", "not an integer"]),
        ("scalars", ["1099511627776", "1"], ["doesn't fit in i32"]),
        ("scalars", ["2xi32=1", "1"], ["expected one i32, found 2xi32"]),
        ("divide", ["1", "0"], ["zero", "divide"]),
        ("absent", [], ['"absent"', "floats", "scalars"]),
        ("devide", [], ['did you mean "divide"?']),
        (None, [], ["4 functions", "floats", "scalars"]),
    ],
)
def test_a_bad_call(function, inputs, saying):
    refuses(*run("echo", function), *(f"--input={text}" for text in inputs), saying=saying)


def test_a_bad_output_writes_none_of_them(tmp_path):
    pair = [*run("echo", "pair"), "--input=2xf32", "--input=3xi8", "--output=@first.npy"]
    refuses(*pair, saying=["expected 2 --output flags, but got 1"], cwd=tmp_path)
    refuses(*pair, "--output=@no/second.npy", saying=["no/second.npy", "folder"], cwd=tmp_path)
    refuses(*pair, "--output=second.npy", saying=["expected @FILE"], cwd=tmp_path)
    refuses(*pair, "--output=@first.npy", saying=["+first.npy"], cwd=tmp_path)
    assert os.listdir(tmp_path) == []


def test_a_bad_module(tmp_path):
    whole = compile_fixture("add", *CPU).read_bytes()
    (tmp_path / "cut.vmfb").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "empty.vmfb").touch()
    np.save(tmp_path / "array.npy", np.zeros(3))
    for name, saying in [
        ("absent.vmfb", "no such file"),
        ("cut.vmfb", "cut off"),
        ("empty.vmfb", "empty"),
        ("array.npy", "NumPy"),
        (".", "directory"),
    ]:
        refuses("run", f"--module={name}", saying=[name, saying], cwd=tmp_path)


@pytest.mark.parametrize(
    ("device", "saying"),
    [
        ("hip", ['unknown driver "hip"', "local-task", "vulkan"]),
        ("local_task", ['did you mean "local-task"?']),
        ("local-task://7", ["no device 7"]),
        ("local-task?speed=11", ["speed", "workers"]),
        ("vulkan", ["compiled for local (embedded-elf", "--iree-hal-target-device=vulkan"]),
    ],
)
def test_a_bad_device(device, saying):
    refuses(*run("add", device=device), *TWO_BY_TWO, saying=saying)


@pytest.mark.parametrize("device", ["local-task", None])
@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        ([*CPU[:2], f"--iree-llvmcpu-target-triple={OTHER_ARCH}-unknown-elf"], ["embedded-elf"]),
        (["--iree-hal-target-device=metal", "--iree-metal-compile-to-metallib=false"], ["metal"]),
    ],
)
def test_a_module_for_another_device(device, flags, saying):
    refuses(*run("add", flags=flags, device=device), saying=[*saying, "=llvm-cpu"])


def test_a_module_for_another_cpu():
    # No processor has both of a pair: they are from rival makers, or from other classes of core.
    features = {"aarch64": "+sme,+sve2,+mte", "arm64": "+sve2"}.get(
        platform.machine(), "+avx2,+sse4a,+amx-tile"
    )
    flags = [*CPU[:2], f"--iree-llvmcpu-target-cpu-features={features}"]
    saying = ["another CPU", "--iree-llvmcpu-target-cpu=host"]
    refuses(*run("add", flags=flags), *TWO_BY_TWO, saying=saying)


@pytest.mark.parametrize(("device", "flags"), [("local-task", CPU), ("vulkan", VULKAN)])
def test_a_profile(tmp_path, device, flags):
    path = tmp_path / "trace.json"
    printed = succeeds(*run("add", flags=flags, device=device), *TWO_BY_TWO, f"--profile={path}")
    slices = [it for it in json.loads(path.read_text())["traceEvents"] if it["ph"] == "X"]
    [dispatch] = [it for it in slices if it["cat"] == "dispatch"]
    assert dispatch["name"].startswith("add_dispatch_0")
    assert dispatch["name"] in printed
    assert "execute" in {it["name"] for it in slices}
    assert printed.endswith(SUM)


def test_bench_times_each_call():
    flags = [*run("add")[1:], *TWO_BY_TWO, "--iterations=7", "--format=json"]
    samples = json.loads(succeeds("bench", *flags))["samples_ns"]
    assert len(samples) == 7
    assert min(samples) > 0


def test_only_the_named_array_of_an_archive_is_read(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.float32([[1, 2], [3, 4]]), damaged=np.full(9, 0x55, np.uint8))
    archive = (tmp_path / "a.npz").read_bytes()
    (tmp_path / "a.npz").write_bytes(archive.replace(b"\x55" * 9, bytes(9)))
    assert succeeds(*run("add"), "--input=@a.npz:x", TWO_BY_TWO[1], cwd=tmp_path) == SUM
    refuses(*run("add"), "--input=@a.npz:damaged", TWO_BY_TWO[1], cwd=tmp_path, saying=["damaged"])


@pytest.mark.skipif(platform.system() != "Linux", reason="other systems' file names are Unicode")
def test_file_names_need_not_be_unicode(tmp_path):
    x, name = np.float32([1, 2, 3, 4]), os.fsdecode(b"caf\xe9")
    (tmp_path / f"{name}.vmfb").write_bytes(compile_fixture("weights", *CPU).read_bytes())
    (tmp_path / f"{name}.w").write_bytes(safetensors.numpy.save({"scale": x, "bias": x}))
    (tmp_path / f"{name}.flags").write_text("--device=local-sync")
    (tmp_path / f"{name}.bin").write_bytes(x.tobytes())
    np.save(tmp_path / f"{name}.npy", x)
    np.savez(tmp_path / f"{name}.npz", x=x, y=x * x + x)
    flags = [f"--module={name}.vmfb", f"--parameters=model={name}.w", f"--flagfile={name}.flags"]
    flags += [f"--output=@{name}-y.npy", f"--expected_output=@{name}.npz:y"]
    for value in (f"@{name}.npy", f"@{name}.npz:x", f"4xf32=@{name}.bin"):
        succeeds("run", *flags, f"--input={value}", cwd=tmp_path)
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}-y.npy"), x * x + x)

"""What the commands share: help, completions, flag files, JSON, suggestions and odd names."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.e2e.harness.compiler import TARGETS, compile_fixture
from tests.e2e.harness.program import halvik, refuses, succeeds

SAXPY = Path(__file__).parent / "fixtures" / "saxpy.wgsl"
SAXPY_FLAGS = ["--device=Local-Sync", "--workgroups=1", "--constant=0.5", "--input=2xf32=1 2"]
SUM = "result[0]: hal.buffer_view\n2x2xf32=[11 12][13 14]\n"
FLAGS = """\
# A comment
// Another

--module="my é=model.vmfb"
  --device = local-sync
--input=2x2xf32=1 2 3 4
--input '2x2xf32=10'
"""


def commands(*path):
    yield path
    listed = re.search(r"^Commands:\n((?:  .*\n)+)", succeeds(*path, "--help"), re.MULTILINE)
    for line in listed[1].splitlines() if listed else []:
        if line.split()[0] != "help":
            yield from commands(*path, line.split()[0])


def test_each_command_has_examples_that_parse():
    found = list(commands())
    assert {("run",), ("params", "extract"), ("completions",)} <= set(found)
    for path in found:
        examples = re.findall(r"^  halvik ([^>\n]*)", succeeds(*path, "--help"), re.MULTILINE)
        assert examples, path
        for example in examples:
            words = [word for word in shlex.split(example) if not word.startswith("--flagfile")]
            # A mistake in the flags is reported before a later --help is seen.
            succeeds(*words, "--help")


def test_bash_completes_commands_and_flags():
    def complete(*words):
        script = f"""{succeeds("completions", "bash")}
            COMP_WORDS=(halvik {" ".join(words)}) COMP_CWORD={len(words)}
            _halvik halvik "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
            echo "${{COMPREPLY[@]}}" """
        return subprocess.check_output(["bash", "-c", script], text=True).split()

    assert complete("ins") == ["inspect"]
    assert complete("run", "--fl") == ["--flagfile"]
    for shell in ("zsh", "fish", "powershell", "elvish"):
        assert "expected_output" in succeeds("completions", shell)


@pytest.fixture
def folder(tmp_path):
    module = compile_fixture("add", *TARGETS["cpu"])
    (tmp_path / "my é=model.vmfb").write_bytes(module.read_bytes())
    return tmp_path


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_files_in_any_form(folder, encoding, newline):
    (folder / "a.flags").write_text(FLAGS, encoding, newline=newline)
    assert succeeds("run", "--flagfile=a.flags", cwd=folder) == SUM
    (folder / "k.WGSL").write_text(SAXPY.read_text(), encoding, newline=newline)
    printed = succeeds("dispatch", "k.WGSL", *SAXPY_FLAGS, "--input=2xf32", cwd=folder)
    assert printed.endswith("2xf32=2.5 4.5\n")


def test_flag_files_nest_and_later_flags_win(folder):
    (folder / "a.flags").write_text(FLAGS, "utf-8")
    (folder / "b.flags").write_text("--flagfile=a.flags\n--function=absent")
    assert succeeds("run", "--flagfile", "b.flags", "--function=add", cwd=folder) == SUM


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        (None, "can't read the flag file f"),
        ("--device=gl\nmodel.vmfb", 'f:2: expected a flag, such as --device=vulkan, found "model'),
        ("--flagfile=f", "does f name itself?"),
        ("--modul=a", "--module"),
    ],
)
def test_a_bad_flag_file(tmp_path, text, saying):
    if text:
        (tmp_path / "f").write_text(text)
    done = halvik("run", "--flagfile=f", cwd=tmp_path)
    assert done.returncode == 2
    assert saying in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="a name there is not made of bytes")
def test_a_flag_file_whose_name_is_not_unicode_is_not_ignored():
    done = halvik("devices", "--flagfile=\udcff")
    assert done.returncode == 2
    assert "can't read the flag file" in done.stderr


def test_suggestions(tmp_path):
    saxpy = ["dispatch", SAXPY, *SAXPY_FLAGS]
    refuses(*saxpy, "--entry_point=mian", saying=['did you mean "main"?'])
    refuses(*saxpy, "--override=Scale=1", saying=['did you mean "scale"?'])
    save_file({"layer.weight": np.ones(4, "f4")}, tmp_path / "w")
    for command in (["extract", "--key=layer.wieght"], ["convert", "--rename=layer_weight=w"]):
        saying = ['did you mean "layer.weight"?']
        refuses("params", *command, "w", "--output=out", saying=saying, cwd=tmp_path)


def test_a_near_match_for_a_missing_parameter(tmp_path):
    save_file({"Scale": np.ones(4, "f4"), "bias": np.ones(4, "f4")}, tmp_path / "w")
    flags = [f"--module={compile_fixture('weights', *TARGETS['cpu'])}", "--parameters=model=w"]
    refuses("run", *flags, saying=['asks for "scale"; did you mean "Scale"?'], cwd=tmp_path)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("4xf8E3M4=0x10", ["0x10"] * 4),
        (f"2xi128=-5 {2**64 + 1}", [-5, str(2**64 + 1)]),
        ("3xf64=0.21291890726713458 2 inf", [0.21291890726713458, 2, "inf"]),
    ],
)
def test_json_shows_no_wrong_number(text, values, tmp_path):
    kernel = tmp_path / "keep.wgsl"
    element = "f64" if "xf64" in text else "u32"
    kernel.write_text(
        f"enable wgpu_f64; @group(0) @binding(0) var<storage, read_write> x: array<{element}>;\n"
        "@compute @workgroup_size(1) fn main() { x[0] = x[0]; }\n"
    )
    flags = ["--device=local-sync", "--workgroups=1", f"--input={text}", "--format=json"]
    [result] = json.loads(succeeds("dispatch", kernel, *flags))["results"]
    assert result["values"] == values


def test_json_from_demo_dispatch_and_extract(tmp_path):
    devices = json.loads(succeeds("demo", "--format=json"))["devices"]
    assert {it["uri"]: it["result"] for it in devices}["local-sync://0"] == "ok"
    flags = ["--input=2xf32", "--format=json", f"--profile={tmp_path / 'trace.json'}"]
    [result] = json.loads(succeeds("dispatch", SAXPY, *SAXPY_FLAGS, *flags))["results"]
    assert result["values"] == [2.5, 4.5]
    save_file({"../up": np.ones(1, "f4")}, tmp_path / "w")
    listed = succeeds("params", "extract", "w", "--output=out", "--format=json", cwd=tmp_path)
    [record] = json.loads(listed)["parameters"]
    assert (record["key"], Path(record["file"]).parent.name) == ("../up", "out")
    assert (tmp_path / record["file"]).read_bytes() == np.ones(1, "f4").tobytes()


def test_names_from_a_module_stay_text(tmp_path):
    name = r'f\u{1b}]0;title\u{7}"\nruns here: no'
    module, trace = compile_fixture("odd_names", *TARGETS["cpu"]), tmp_path / "trace.json"
    for command in (
        ["inspect", module],
        ["inspect", module, "--disassemble"],
        ["check", module],
        ["check", module, "--filter=absent"],
        ["run", f"--module={module}", f"--profile={trace}"],
        ["run", f"--module={module}", "--function=absent"],
        ["run", f"--module={module}", "--input=1"],
        ["bench", f"--module={module}", "--iterations=1"],
    ):
        done = halvik(*command)
        printed = done.stdout + done.stderr
        assert "title" in printed, printed
        assert not re.search("[\x00-\x08\x0b-\x1f]", printed), printed
        assert "\nruns here: no" not in printed, printed
    assert json.loads(trace.read_text())["traceEvents"]
    report = json.loads(succeeds("check", module, "--format=json"))
    assert report["tests"] == [{"name": name, "passed": True, "problem": None}]

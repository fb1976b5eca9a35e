"""The package as a whole: its names, its import, and the program in it."""

import enum
import inspect
import os
import subprocess
import sys

import iree.runtime as peer
import numpy as np
import pytest

import halvik as rt
from support import FOUR, compiled

# The list in docs/iree-runtime.md.
MISSING = {"Tokenizer", "TokenizerDecodeStream", "TokenizerEncodeStream"}


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def python(*arguments, **variables):
    command, environment = [sys.executable, *arguments], os.environ | variables
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)


def test_only_the_listed_names_of_iree_are_missing():
    missing = public(peer) - public(rt)
    for name in public(peer) - missing:
        theirs, ours = getattr(peer, name), getattr(rt, name)
        if inspect.isclass(theirs):
            missing |= {
                f"{name}.{member}" for member in public(theirs) if not hasattr(ours, member)
            }
        elif inspect.ismodule(theirs):
            own = {
                it
                for it in public(theirs)
                if getattr(getattr(theirs, it), "__module__", "") == theirs.__name__
            }
            missing |= {f"{name}.{member}" for member in own - public(ours) - {"Invocation"}}
    assert missing == MISSING


def test_enums_have_irees_values_and_functions_its_parameters():
    for name in public(peer) - MISSING:
        theirs, ours = getattr(peer, name), getattr(rt, name)
        if isinstance(theirs, enum.EnumType):
            values = [
                {key: it.value for key, it in one.__members__.items()} for one in (ours, theirs)
            ]
            assert values[0] == values[1], name
        elif inspect.isfunction(theirs) or inspect.isfunction(getattr(theirs, "__init__", None)):
            parameters = [
                [
                    (it.name, it.kind, it.default)
                    for it in inspect.signature(one).parameters.values()
                ]
                for one in (ours, theirs)
            ]
            assert parameters[0] == parameters[1], name


def test_everything_public_has_a_docstring():
    for name in rt.__all__:
        thing = getattr(rt, name)
        if inspect.isclass(thing) or inspect.isroutine(thing):
            assert thing.__doc__, name
        if inspect.isclass(thing) and not issubclass(thing, enum.Enum):
            members = [it for it in public(thing) if inspect.isroutine(getattr(thing, it))]
            assert [it for it in members if not getattr(thing, it).__doc__] == [], name


def test_importing_loads_nothing_slow_yet_bfloat16_is_a_dtype():
    script = """if True:
        import sys, halvik, numpy, numpy.ma
        print({"ml_dtypes", "asyncio", "subprocess", "iree"} & set(sys.modules))
        halvik.get_device("local-sync")
        print(numpy.arange(3, dtype=numpy.dtype("bfloat16")).view("u2").tolist())"""
    done = python("-c", script)
    assert done.stdout.splitlines()[:2] == ["set()", "[0, 16256, 16384]"], done.stderr


def test_the_package_can_be_imported_again():
    script = """if True:
        import importlib, halvik.dtypes, numpy
        importlib.reload(halvik.dtypes)
        halvik.get_device("local-sync")
        print(numpy.dtype("int4").name, numpy.dtype("bfloat16").name)"""
    done = python("-c", script)
    assert done.stdout.split()[:2] == ["int4", "bfloat16"], done.stderr


def test_importing_ml_dtypes_afterwards_gives_numpy_its_types():
    script = """if True:
        import halvik, numpy, ml_dtypes
        names = ["bfloat16", "float8_e5m2", "int4"]
        print([numpy.dtype(it).type is getattr(ml_dtypes, it) for it in names])
        print({type(key) for key in numpy.sctypeDict} - {str, int})"""
    done = python("-c", script)
    assert done.stdout.splitlines()[:2] == ["[True, True, True]", "set()"], done.stderr


def test_flags_are_checked():
    with pytest.raises(ValueError, match="flag 'nonsense' not recognized"):
        rt.flags.parse_flags("--nonsense=1")
    script = "import halvik; halvik.get_device('local-task')"
    done = python("-c", script, IREE_PY_RUNTIME_FLAGS="--task_topology_group_count=99999")
    assert "`workers` must be a number" in done.stderr


def test_the_program_runs_and_starts_its_workers():
    module = compiled("python", "local-task")
    done = python(
        "-m", "halvik", "run", f"--module={module}", "--function=addi", "--input=1", "--input=2"
    )
    assert (done.returncode, done.stdout.split()[-1]) == (0, "i32=3"), done.stderr
    assert python("-m", "halvik", "nonsense").returncode == 2
    done = python("-m", "halvik", "conformance", "--device=local-sync", "--filter=semaphore")
    assert done.returncode == 0, done.stdout + done.stderr


def test_benchmark_module_times_a_function(uri):
    module = rt.VmModule.mmap(rt.VmInstance(), compiled("python", uri))
    inputs = [np.ones((20, 20), np.float32)]
    (result,) = rt.benchmark_module(module, "absolute", inputs, device=uri, iterations=3)
    assert (result.iterations, result.time.split()[1]) == ("3", "ms")
    assert float(result.time.split()[0]) > 0


def test_benchmark_module_reports_failures():
    path = compiled("python", "local-task")
    with pytest.raises(rt.benchmark.BenchmarkToolError, match="found 3xf32"):
        rt.benchmark_module(path, "multiply", [FOUR, FOUR[:3]])
    with pytest.raises(rt.benchmark.BenchmarkTimeoutError):
        rt.benchmark_module(path, "grind", [np.array(2, np.float32)], timeout=0.1)
    with pytest.raises(ValueError, match="multiple options"):
        rt.benchmark_module(rt.VmModule.mmap(rt.VmInstance(), path))


def test_the_log_shows_that_the_best_device_is_opened_once():
    script = f"""if True:
        import halvik
        for _ in range(2):
            halvik.load({str(compiled("python", "local-task"))!r}).addi(1, 2)"""
    log = python("-c", script, HALVIK_LOG="debug").stderr
    assert (log.count("open_device{"), log.count('call{function="addi"}')) == (1, 2), log
    assert python("-c", script).stderr == ""
    assert "no filter" in python("-c", script, HALVIK_LOG="halvik=loud").stderr

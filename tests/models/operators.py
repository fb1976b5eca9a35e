"""Runs ONNX's own tests of its operators through Halvik, with the answers that they come with."""

import argparse
import collections
import concurrent.futures
import copy
import functools
import multiprocessing
import os
import random
import re
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx

import halvik
from halvik import _compile, _native

LEAST_RIGHT = {"local-task": 0.80, "vulkan": 0.72}
# Their answers are those of NumPy's generator of random numbers.
RANDOM = re.compile(r"test_bernoulli|test_training_dropout(?!_zero_ratio)")


@functools.cache
def cases():
    """Those with plain tensors and one right answer, by name."""
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found = load_model_tests(kind="node")

    def is_plain(graph):
        return all(it.type.HasField("tensor_type") for it in [*graph.input, *graph.output])

    return {it.name: it for it in found if is_plain(it.model.graph) and not RANDOM.match(it.name)}


def sample(count, seed):
    return sorted(random.Random(seed).sample(sorted(cases()), count))


def array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def compare(found, expected, rtol, atol):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), (found, expected)
    if expected.dtype.kind in "iub":
        np.testing.assert_array_equal(found, expected)
    else:
        # As in ONNX's own runner.
        rtol = max(rtol, 2**-6) if expected.dtype.name == "bfloat16" else rtol
        np.testing.assert_allclose(
            found.astype(np.float64), expected.astype(np.float64), rtol, atol
        )


def freed(model):
    """The model, with a dimension of its own for each of those of its inputs of floats."""
    model = copy.deepcopy(model)
    for value in model.graph.input:
        if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            for dim in value.type.tensor_type.shape.dim:
                dim.Clear()
    return model


def judge(case, device, compiler, is_free=False, is_portable=False):
    """A verdict, and its details."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(freed(case.model) if is_free else case.model, path)
        try:
            settings = _compile.Settings("the case", ["device"] * is_portable, check=not is_free)
            module = _compile.build(path, _compile.target_devices(device), settings, compiler)
            model = halvik.load(module, device)
            answers = [model(*map(array, inputs)) for inputs, _ in case.data_sets]
        except (ValueError, IndexError, RuntimeError) as error:
            return "crashed" if "INTERNAL" in str(error) else "refused", str(error)
    answers = [it if isinstance(it, tuple) else [it] for it in answers]
    if (problem := difference(case, answers, [it for _, it in case.data_sets])) is None:
        return "right", ""
    if difference(case, answers, [it for _, it in case.data_sets], units=2) is None:
        return "rounding", problem
    return "wrong", problem


def difference(case, answers, expected, units=0):
    """`units` in the last place of a result's largest element are allowed too."""
    try:
        for found, wanted in zip(answers, expected, strict=True):
            for a, b in zip(found, wanted, strict=True):
                b = array(b)
                is_float = b.dtype.kind == "f" and b.size and units
                rounding = units * np.spacing(np.nanmax(abs(b))) if is_float else 0
                compare(np.asarray(a), b, case.rtol, max(case.atol, float(rounding)))
    except AssertionError as error:
        return str(error)
    return None


@functools.cache
def own_compiler():
    return _native.Compiler(_compile.interpreter())


def run(job):
    case, device, *options = job
    return judge(case, device, own_compiler(), *options)


def main():
    parser = argparse.ArgumentParser("cargo xtask operators", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the cases that match this")
    parser.add_argument("--device", action="append", help="by default local-task and vulkan")
    parser.add_argument("--sample", type=int, help="only this many, drawn with --seed")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--free", action="store_true", help="with dynamic shapes, and no check")
    parser.add_argument("--portable", action="store_true", help="built for any such machine")
    flags = parser.parse_args()
    names = sample(flags.sample, flags.seed) if flags.sample else sorted(cases())
    names = [it for it in names if re.search(flags.pattern, it)]
    os.environ["HALVIK_CACHE_MIB"] = "0"
    is_good, context = True, multiprocessing.get_context("spawn")
    for device in flags.device or LEAST_RIGHT:
        counts = collections.Counter()
        with concurrent.futures.ProcessPoolExecutor(mp_context=context) as pool:
            verdicts = pool.map(
                run, [(cases()[it], device, flags.free, flags.portable) for it in names]
            )
            for name, (verdict, details) in zip(names, verdicts, strict=True):
                counts[verdict] += 1
                if verdict != "right":
                    print(f"{verdict} {name}: {' '.join(details.split())[:400]}", flush=True)
        share = counts["right"] / len(names)
        print(f"{device}: {share:.1%} of {len(names)} are right: {dict(counts)}", flush=True)
        is_enough = (
            flags.pattern != ""
            or flags.free
            or flags.portable
            or share >= LEAST_RIGHT.get(device, 0)
        )
        is_good &= is_enough and not counts["wrong"] and not counts["crashed"]
    return int(not is_good)


if __name__ == "__main__":
    sys.exit(main())

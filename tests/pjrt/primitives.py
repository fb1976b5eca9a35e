"""Runs JAX's own harnesses of its primitives on Halvik, beside JAX's CPU back end."""

import argparse
import collections
import concurrent.futures
import functools
import multiprocessing
import os
import random
import re
import sys
import warnings
import zlib

import numpy as np

LEAST_RIGHT = {"local-task": 0.95, "vulkan": 0.85}
ROUNDINGS = {"bfloat16": 4, "float16": 8, "float32": 200, "float64": 2000}
"""How far an element may be from JAX's, in roundings of its size plus its array's typical one."""


@functools.cache
def cases():
    from jax._src.internal_test_util import test_harnesses

    return {it.fullname: it for it in test_harnesses.all_harnesses if it.filter("cpu")}


def sample(count, seed):
    """An equal share from each group, since scatters alone are over half of all."""
    groups, chance = collections.defaultdict(list), random.Random(seed)
    for name in chance.sample(sorted(cases()), len(cases())):
        groups[cases()[name].group_name].append(name)
    ranked = sorted(
        (at, chance.random(), it) for names in groups.values() for at, it in enumerate(names)
    )
    return sorted(it for *_, it in ranked[:count])


def compare(found, expected, slack=1):
    import jax

    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), (found, expected)
    if not jax.numpy.issubdtype(expected.dtype, np.inexact):
        return np.testing.assert_array_equal(found, expected)
    facts = jax.numpy.finfo(expected.dtype)
    a, b = (it.astype(complex if expected.dtype.kind == "c" else float) for it in (found, expected))
    tolerance = slack * ROUNDINGS.get(facts.dtype.name, 1) * float(facts.eps)
    sizes = abs(b[np.isfinite(b) & (b != 0)])
    typical = np.median(sizes) if sizes.size else 0
    return np.testing.assert_allclose(a, b, tolerance, tolerance * typical)


def invariants(case, arguments, results):
    """What there is only one right answer for. Vectors have no one sign, ties no one order, and the
    factor of a matrix that is nearly singular has few right digits."""

    def gram(x):
        return x.conj().swapaxes(-1, -2) @ x + 1

    if case.group_name == "approx_top_k":
        (x,), (values, places) = arguments, results
        axis = int(np.argmax(np.not_equal(x.shape, places.shape)))
        return [values, np.take_along_axis(np.asarray(x), places, axis)]
    if case.group_name == "sort" and not case.params["is_stable"] and len(results) > 1:
        order = np.lexsort(results[::-1], case.params["dimension"])
        rows = [np.take_along_axis(it, order, case.params["dimension"]) for it in results]
        return [*results[: case.params["num_keys"]], *rows]
    if case.group_name == "cholesky":
        return [gram(np.tril(results[0]).swapaxes(-1, -2)), np.triu(results[0], 1)]
    if case.group_name == "eigh":
        vectors, values = results
        return [
            values,
            vectors * values[..., None, :] @ vectors.conj().swapaxes(-1, -2),
            gram(vectors),
        ]
    if case.group_name == "svd" and len(results) == 3:
        values, u, v = results
        count = values.shape[-1]
        whole = u[..., :count] * values[..., None, :] @ v[..., :count, :]
        return [values, whole, gram(u), gram(v.swapaxes(-1, -2))]
    return results


def judge(name, device=None):
    """A verdict, and its details."""
    import jax

    case = cases()[name]

    def on(device):
        def array(x):
            return np.asarray(
                jax.random.key_data(x) if jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key) else x
            )

        with jax.default_device(device):
            results = jax.tree.leaves(jax.jit(case.dyn_fun)(*jax.device_put(arguments, device)))
        assert all(it.devices() == {device} for it in results)
        return invariants(case, arguments, [array(it) for it in results])

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            with jax.default_device(jax.devices("cpu")[0]):
                arguments = case.dyn_args_maker(np.random.RandomState(zlib.crc32(name.encode())))
            expected = on(jax.devices("cpu")[0])
        except Exception as error:
            return "not JAX's", str(error)
        try:
            for pair in zip(on(device or jax.devices("halvik")[0]), expected, strict=True):
                compare(*pair, slack=10 if case.group_name in ("eigh", "svd") else 1)
        except AssertionError as error:
            return "wrong", str(error)
        except Exception as error:
            is_refusal = isinstance(error, NotImplementedError) or "UNIMPLEMENTED" in str(error)
            return "refused" if is_refusal else "crashed", str(error)
        finally:
            jax.clear_caches()
    return "right", ""


def main():
    parser = argparse.ArgumentParser("cargo xtask primitives", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the cases that match this")
    parser.add_argument("--device", action="append", help="by default local-task and vulkan")
    parser.add_argument("--sample", type=int, help="only this many, drawn with --seed")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--x64", action="store_true", help="in JAX's 64-bit mode")
    parser.add_argument("--jobs", type=int, help="by default one for each core")
    flags = parser.parse_args()
    os.environ.update(JAX_PLATFORMS="cpu", JAX_ENABLE_X64=str(flags.x64))
    names = sample(flags.sample, flags.seed) if flags.sample else sorted(cases())
    names = [it for it in names if re.search(flags.pattern, it)]
    is_good, context = True, multiprocessing.get_context("spawn")
    for device in flags.device or LEAST_RIGHT:
        os.environ.update(JAX_PLATFORMS="cpu,halvik", HALVIK_DEVICE=device)
        counts = collections.Counter()
        with concurrent.futures.ProcessPoolExecutor(flags.jobs, context) as pool:
            for name, (verdict, details) in zip(names, pool.map(judge, names), strict=True):
                counts[verdict] += 1
                if verdict != "right":
                    print(f"{verdict} {name}: {' '.join(details.split())[:400]}", flush=True)
        count = len(names) - counts["not JAX's"]
        share = counts["right"] / count
        print(f"{device}: {share:.1%} of {count} are right: {dict(counts)}", flush=True)
        is_enough = flags.pattern != "" or share >= LEAST_RIGHT.get(device, 0)
        is_good &= is_enough and not counts["wrong"] and not counts["crashed"]
    return int(not is_good)


if __name__ == "__main__":
    sys.exit(main())

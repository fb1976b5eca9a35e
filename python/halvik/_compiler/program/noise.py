"""Random numbers: a hash of an element's position, its operator's seed and a count of the draws."""

import math
from collections.abc import Callable, Sequence

from halvik._compiler.program import dims, scope
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.dtypes import F32, U32
from halvik._compiler.program.elementary import log, sqrt
from halvik._compiler.program.scalar import Scalar, apply, known, select
from halvik._compiler.program.shaping import ravel
from halvik._compiler.program.tensor import Tensor, compute

SILENCE = "__halvik_silence"
"""The function after which every draw is its distribution's mean, so that a check can compare."""


def _draw() -> Dim:
    """The number of this draw in its context's life, or 0 once that is silenced."""
    program, head = scope.program(), scope.block().head
    if not program.is_random:
        program.is_random = True
        program.declarations += [
            "util.global private mutable @__draws = 1 : i64",
            f"util.func public @{SILENCE}() attributes {{iree.abi.stub}} {{",
            "%zero = arith.constant 0 : i64",
            "util.global.store %zero, @__draws : i64",
            "util.return",
            "}",
        ]
    number = dims.symbol("the number of a draw", (0, dims.LARGEST))
    scope.bind(number, scope.define(head, "util.global.load @__draws : i64"))
    following = dims.select(dims.equal(number, 0), 0, number % dims.LARGEST + 1)
    head.append(f"util.global.store {scope.integer(following)}, @__draws : i64")
    return number


def _mix(x: Scalar) -> Scalar:
    """MurmurHash3's finaliser, in which each bit changes about half of the others."""
    x = (x ^ x >> 16) * 0x85EBCA6B
    x = (x ^ x >> 13) * 0xC2B2AE35
    return x ^ x >> 16


def _sample(
    shape: Sequence[Dim], seed: int, mean: float, formula: Callable[[Scalar, Scalar], Scalar]
) -> Tensor:
    number = known(_draw())
    key = _mix(_mix(number.to(U32)) + seed % 2**32)

    def element(*at: Scalar) -> Scalar:
        first = _mix(_mix(ravel(at, shape).to(U32) ^ key) + key)
        fractions = [(it >> 8).to(F32) * 2.0**-24 for it in (first, _mix(first + 0x9E3779B9 ^ key))]
        return select(number.equals(0), mean, formula(*fractions))

    return compute(shape, element)


def uniform(shape: Sequence[Dim], seed: int) -> Tensor:
    """From 0 up to 1."""
    return _sample(shape, seed, 0.5, lambda u, _: u)


def normal(shape: Sequence[Dim], seed: int) -> Tensor:
    """Of mean 0 and deviation 1, by the transform of Box and Muller."""
    return _sample(
        shape, seed, 0, lambda u, v: sqrt(-2 * log(1 - u)) * apply("cos", 2 * math.pi * (v - 0.5))
    )

"""The factorisations that JAX leaves to LAPACK or XLA, with LAPACK's conventions.

Each is a loop over columns whose body works on whole matrices, and so is a few kernels.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax


def for_each_matrix(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    for _ in range(first.ndim - 2):
        function = jax.vmap(function)
    return function(first, *others)


def _repeat(count: int, step: Callable[[Any, Any], Any], first: Any) -> Any:
    """An empty matrix has no column to trace a step with."""
    return lax.fori_loop(0, count, step, first) if count else first


def _at(a: Any, index: Any, axis: int = 0) -> Any:
    return lax.dynamic_index_in_dim(a, index, axis, keepdims=False, allow_negative_indices=False)


def _places(a: Any) -> tuple[Any, Any]:
    return jnp.arange(a.shape[0])[:, None], jnp.arange(a.shape[1])


def cholesky(matrices: Any) -> Any:
    """The upper triangle stays as it was. All is NaN where a matrix isn't positive definite."""

    def factor(a: Any) -> Any:
        rows, columns = _places(a)

        def step(k: Any, a: Any) -> Any:
            column = _at(a, k, 1)
            root = jnp.sqrt(_at(column, k).real)
            column = jnp.where(columns == k, root, column / root).astype(a.dtype)
            rest = a - column[:, None] * column.conj()
            is_kept = (columns < k) | (rows < columns)
            return jnp.where(is_kept, a, jnp.where(columns == k, column[:, None], rest))

        a = _repeat(len(a), step, a)
        return jnp.where((a.diagonal().real > 0).all(), a, jnp.nan)

    return for_each_matrix(factor, matrices)


def triangular_solve(
    matrices: Any,
    sides: Any,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> Any:
    is_turned = transpose_a == left_side

    def solve(a: Any, b: Any) -> Any:
        a, b = (a.T if is_turned else a), (b if left_side else b.T)
        a, (rows, _), is_down = a.conj() if conjugate_a else a, _places(b), lower != is_turned

        def step(count: Any, b: Any) -> Any:
            k = count if is_down else len(a) - 1 - count
            column = _at(a, k, 1)
            row = _at(b, k) if unit_diagonal else _at(b, k) / _at(column, k)
            is_later = rows > k if is_down else rows < k
            return jnp.where(rows == k, row, jnp.where(is_later, b - column[:, None] * row, b))

        b = _repeat(len(a), step, b)
        return b if left_side else b.T

    return for_each_matrix(solve, matrices, sides)


def lu(matrices: Any) -> Any:
    """The factors in one matrix, the row that each was swapped with, and the order that results."""

    def factor(a: Any) -> Any:
        (rows, columns), count = _places(a), min(a.shape)
        order = jnp.arange(len(a), dtype=jnp.int32)

        def step(k: Any, state: Any) -> Any:
            (a, pivots, order), places = state, rows[:, 0]
            column = _at(a, k, 1)
            pivot = jnp.argmax(jnp.where(places < k, -1, abs(column.real) + abs(column.imag)))
            sources = jnp.where(places == k, pivot, jnp.where(places == pivot, k, places))
            a, order = (jnp.take(it, sources, 0, mode="clip") for it in (a, order))
            row = _at(a, k)
            ratios = _at(a, k, 1)[:, None] / jnp.where(_at(row, k) == 0, 1, _at(row, k))
            below = jnp.where(columns == k, ratios, a - ratios * row)
            pivots = jnp.where(jnp.arange(count) == k, pivot.astype(jnp.int32), pivots)
            return jnp.where((rows > k) & (columns >= k), below, a), pivots, order

        return _repeat(count, step, (a, order[:count], order))

    return for_each_matrix(factor, matrices)


def _reflected(a: Any, vector: Any, tau: Any) -> Any:
    return a - tau * vector[:, None] * (vector.conj() @ a)


def geqrf(matrices: Any) -> Any:
    """R above the Householder vectors, and their scales."""

    def factor(a: Any) -> Any:
        (rows, columns), count = _places(a), min(a.shape)
        places = rows[:, 0]

        def step(k: Any, state: Any) -> Any:
            a, taus = state
            column = jnp.where(places >= k, _at(a, k, 1), 0)
            # Scaled, since squares may overflow or vanish.
            head, scale = _at(column, k), abs(column).max()
            length = scale * jnp.sqrt((abs(column / scale) ** 2).sum())
            is_done = (head.imag == 0) & (jnp.where(places > k, column, 0) == 0).all()
            beta = jnp.where(is_done, head.real, -jnp.copysign(length, head.real))
            tau = jnp.where(is_done, 0, (beta - head) / beta)
            vector = jnp.where(places == k, 1, column / jnp.where(is_done, 1, head - beta))
            own = jnp.where(rows == k, beta, vector[:, None])
            rest = jnp.where(columns == k, own, _reflected(a, vector, tau.conj()))
            a = jnp.where((rows >= k) & (columns >= k), rest, a)
            return a, jnp.where(jnp.arange(count) == k, tau, taus)

        return _repeat(count, step, (a, jnp.zeros(count, a.dtype)))

    return for_each_matrix(factor, matrices)


def householder_product(matrices: Any, scales: Any) -> Any:
    def multiply(a: Any, taus: Any) -> Any:
        places = jnp.arange(len(a))

        def step(count: Any, q: Any) -> Any:
            k = len(taus) - 1 - count
            vector = jnp.where(places > k, _at(a, k, 1), places == k)
            return _reflected(q, vector, _at(taus, k))

        return _repeat(len(taus), step, jnp.eye(*a.shape, dtype=a.dtype))

    return for_each_matrix(multiply, matrices, scales)

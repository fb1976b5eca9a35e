"""Eigenvalues and singular values by Jacobi's rotations, of all disjoint pairs of columns at once.

The columns of the first half are paired with those of the second, and then move on as the players
of a round robin do. After a whole sweep each is back in its place.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from halvik._jax.decompositions import for_each_matrix

_MOST_SWEEPS = 40
"""About ten are enough, since the error is squared by each of the last."""
Rotation = tuple[Any, Any]


def _rotation(first: Any, second: Any, mixed: Any, tolerance: float) -> Rotation:
    """The cosines and sines that make `[[first, mixed], [conj(mixed), second]]` diagonal."""
    size = abs(mixed)
    is_needed = size > tolerance * jnp.sqrt(abs(first)) * jnp.sqrt(abs(second))
    slope = (second.real - first.real) / (2 * size)
    tangent = jnp.where(slope < 0, -1, 1) / (abs(slope) + jnp.sqrt(1 + slope * slope))
    cosine = lax.rsqrt(1 + tangent * tangent)
    return jnp.where(is_needed, cosine, 1), jnp.where(
        is_needed, tangent * cosine * (mixed / size), 0
    )


def _rotated(a: Any, rotation: Rotation) -> Any:
    """Its columns, rotated and moved on."""
    half = a.shape[1] // 2
    ring = np.r_[1:half, 2 * half - 1 : half - 1 : -1]
    sources = np.zeros(2 * half, np.int32)
    sources[ring] = np.roll(ring, 1)
    own, other = (
        jnp.take(a, it, 1, mode="clip") for it in (sources, (sources + half) % (2 * half))
    )
    cosine, sine = (jnp.take(it, sources % half, mode="clip") for it in rotation)
    return cosine * own + jnp.where(sources < half, -sine.conj(), sine) * other


def _converged(a: Any, turn: Callable[[Any], tuple[Any, Rotation]]) -> tuple[Any, Any]:
    """The matrix once no turn changes it, and the product of the rotations."""

    def one_round(_: Any, state: Any) -> Any:
        a, rotation = turn(state[0])
        return a, _rotated(state[1], rotation), state[2] | (rotation[1] != 0)

    def sweep(state: Any) -> Any:
        unchanged = jnp.zeros(a.shape[1] // 2, bool)
        *matrices, changed = lax.fori_loop(0, a.shape[1] - 1, one_round, (*state[:2], unchanged))
        return *matrices, changed.any(), state[3] + 1

    first = a, jnp.eye(a.shape[1], dtype=a.dtype), True, 0
    a, vectors, *_ = lax.while_loop(lambda it: it[2] & (it[3] < _MOST_SWEEPS), sweep, first)
    return a, vectors


def _scale(a: Any) -> Any:
    """What to divide by so that no square overflows. It is NaN if an element is, or is infinite."""
    largest = abs(a).max()
    return jnp.where(largest == 0, 1, largest + (largest - largest))


def eigh(matrices: Any, *, lower: bool, subset_by_index: tuple[int, int] | None, **_: Any) -> Any:
    count, epsilon = matrices.shape[-1], float(np.finfo(matrices.dtype).eps)
    half = (count + 1) // 2

    def turn(a: Any) -> tuple[Any, Rotation]:
        rotation = _rotation(a.diagonal()[:half], a.diagonal()[half:], a.diagonal(half), epsilon)
        return _rotated(_rotated(a, rotation).conj().T, rotation), rotation

    def decompose(a: Any) -> Any:
        if count == 0:
            return a, a.diagonal().real
        a = a if lower else a.conj().T
        a = jnp.tril(a) + jnp.tril(a, -1).conj().T
        a, vectors = _converged(jnp.pad(a / (scale := _scale(a)), (0, count % 2)), turn)
        values = a.diagonal()[:count].real * scale
        order = jnp.argsort(values)[slice(*subset_by_index or (None,))]
        return vectors[:count, order] + (scale - scale), values[order]

    return for_each_matrix(decompose, matrices)


def svd(
    matrices: Any,
    *,
    full_matrices: bool,
    compute_uv: bool,
    subset_by_index: tuple[int, int] | None,
    **_: Any,
) -> Any:
    is_wide = matrices.shape[-2] < matrices.shape[-1]
    count, height = sorted(matrices.shape[-2:])
    tolerance = float(np.finfo(matrices.dtype).eps) * height**0.5
    wanted = slice(*(None,) if subset_by_index in (None, (0, count)) else subset_by_index or ())

    def turn(a: Any) -> tuple[Any, Rotation]:
        p, q = jnp.split(a, 2, 1)
        dots = ((x.conj() * y).sum(0) for x, y in ((p, p), (q, q), (p, q)))
        rotation = _rotation(next(dots), next(dots), next(dots), tolerance)
        return _rotated(a, rotation), rotation

    def decompose(a: Any) -> Any:
        a = a.conj().T if is_wide else a
        if count == 0:
            values, v = jnp.zeros(0, a.real.dtype), jnp.eye(0, dtype=a.dtype)
            u = jnp.eye(height, height * full_matrices, dtype=a.dtype)
        else:
            padded = jnp.pad(a / (scale := _scale(a)), ((0, 0), (0, count % 2)))
            a, v = _converged(padded, turn)
            lengths = jnp.linalg.norm(a[:, :count], axis=0)
            order = jnp.argsort(-lengths)
            values, v = (
                (lengths[order] * scale)[wanted],
                v[:count, order][:, wanted] + (scale - scale),
            )
            # Columns that are next to nothing point anywhere, so they are made orthogonal anew.
            u, r = lax.linalg.qr(a[:, order], full_matrices=full_matrices)
            signs = jnp.where(r.diagonal() == 0, 1, jnp.sign(r.diagonal()))
            u = (u * jnp.pad(signs, (0, u.shape[1] - count), constant_values=1))[:, wanted]
        u, v = (v, u) if is_wide else (u, v)
        return [values, u, v.conj().T] if compute_uv else [values]

    return for_each_matrix(decompose, matrices)

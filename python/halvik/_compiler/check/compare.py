"""Says how two sets of results differ, if they do by more than rounding explains."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

FINE = 5e-3
"""An element may differ by this share of its own size and of its tensor's typical size."""
COARSE = 0.1
"""With 16-bit floats or quantised values a rounding can flip, so a tensor is judged as a whole."""
_NOISE = 1e-5
_FLIPPED_SHARE = 0.005
"""Of integers that come from floats, as an `ArgMax`'s do, this many may be near enough to a tie."""


def difference(
    names: Sequence[str], found: Sequence[Any], expected: Sequence[Any], is_coarse: bool
) -> str | None:
    if len(found) != len(expected):
        return f"it has {len(found)} results, and the reference {len(expected)}"
    for name, a, b in zip(names or range(len(found)), found, expected, strict=True):
        if problem := _difference(np.asarray(a), np.asarray(b), is_coarse):
            return f"its output `{name}` {problem}"
    return None


def _difference(found: NDArray[Any], expected: NDArray[Any], is_coarse: bool) -> str | None:
    if found.shape != expected.shape:
        return f"has the shape {list(found.shape)}, and the reference's {list(expected.shape)}"
    is_float = expected.dtype.kind not in "iub"
    if not is_float:
        found = found.astype(expected.dtype)
    wide: Any = np.complex128 if expected.dtype.kind == "c" else np.float64
    a, b = found.astype(wide).ravel(), expected.astype(wide).ravel()
    with np.errstate(all="ignore"):
        is_finite = np.isfinite(a) & np.isfinite(b)
        errors, sizes = np.where(is_finite, abs(a - b), 0), np.where(is_finite, abs(b), 0)
        is_wrong = ~is_finite & (a != b) & ~(np.isnan(a) & np.isnan(b))
        if is_coarse and (is_float or expected.itemsize == 1):
            allowed = COARSE * np.linalg.norm(sizes) + (_NOISE if is_float else np.sqrt(b.size))
            if np.linalg.norm(errors) > allowed:
                is_wrong |= errors >= errors.max() / 2
        elif is_float:
            typical = np.quantile(sizes[:: 1 + b.size // 100_003], 0.9) if b.size else 0
            is_wrong |= errors > FINE * (sizes + typical) + _NOISE
        elif (differs := (found != expected).ravel()).sum() > _FLIPPED_SHARE * b.size:
            is_wrong |= differs
    if not is_wrong.any():
        return None
    at = int(is_wrong.argmax())
    place = [int(it) for it in np.unravel_index(at, found.shape)]
    return (
        f"differs in {is_wrong.sum()} of {b.size} elements; at {place} it is {found.flat[at]}, "
        f"and the reference's is {expected.flat[at]}"
    )

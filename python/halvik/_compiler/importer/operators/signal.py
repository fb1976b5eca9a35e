"""Fourier transforms, as products with a table of sines. Models use them on short frames."""

import math

from halvik._compiler.importer.node import Node, fixed_axis, operator
from halvik._compiler.program import dims, host, kernel, scope
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.dtypes import I32
from halvik._compiler.program.elementary import single
from halvik._compiler.program.reductions import cast, matmul
from halvik._compiler.program.scalar import Scalar, known, minimum, select
from halvik._compiler.program.shaping import flatten, move_axis, part, reshape
from halvik._compiler.program.tensor import Tensor, compute

LONGEST = 4096
"""The table for a transform grows with the square of its length."""


def _transform(x: Tensor, length: Dim, count: Dim, is_inverse: bool = False) -> Tensor:
    """The first `count` terms of the transform of each `[position, real and imaginary]` matrix."""
    fits = dims.less(0, length) * dims.at_most(length, LONGEST)
    scope.require(fits, f"a transform must have from 1 to {LONGEST} points", scope.OUT_OF_RANGE)
    scope.require(dims.at_most(x.shape[-1], 2), f"{x} is neither real nor complex")
    size = known(length).to(I32).to(x.dtype)

    def sine(quarters: Scalar) -> Scalar:
        """Of so many quarter turns over the length. Its zeros and its symmetries are exact."""
        rest = quarters % (2 * length)
        value = single(
            "sin", minimum(rest, 2 * length - rest).to(I32).to(x.dtype) / size * (math.pi / 2)
        )
        return select(quarters % (4 * length) < 2 * length, value, -value)

    def entry(position: Scalar, side: Scalar, term: Scalar, result: Scalar) -> Scalar:
        quarters = position * term % length * 4
        cos, sin = sine(quarters + length), sine(quarters) * (1 if is_inverse else -1)
        value = select(side.equals(result), cos, select(side.equals(0), sin, -sin))
        return value / size if is_inverse else value

    table = flatten(compute([*x.shape[-2:], count, 2], entry), 2)
    return reshape(matmul(flatten(x, x.rank - 2), table), [*x.shape[:-2], count, 2])


@operator("DFT")
def dft(node: Node, x: Tensor, given: Tensor | None = None, axis: Tensor | None = None) -> Tensor:
    number = node.get("axis", 1 if node.opset < 20 else -2) if axis is None else host.integer(axis)
    number, is_inverse, is_half = (
        fixed_axis(number, x.rank),
        node.get("inverse"),
        node.get("onesided"),
    )
    y, held = move_axis(x, number, -2), x.shape[number]
    length = 2 * (held - 1) if is_inverse and is_half else held
    length = length if given is None else host.integer(given)
    if is_inverse and is_half:
        kept = y = part(y, -2, 0, dims.minimum(held, length // 2 + 1))

        def doubled(*at: Scalar) -> Scalar:
            # Each term but the first and the middle one stands for its mirror image too.
            return kept[at] * select(
                minimum(at[-2], abs(at[-2] * 2 - length)) > 0, 2, 1, y.dtype.computed
            )

        y = part(_transform(compute(y.shape, doubled), length, length, True), -1, 0, 1)
    else:
        y = part(y, -2, 0, dims.minimum(held, length))
        y = _transform(y, length, length // 2 + 1 if is_half else length, is_inverse)
    return cast(move_axis(y, -2, number), x.dtype)


@operator("STFT")
def stft(
    node: Node, x: Tensor, step: Tensor, window: Tensor | None = None, given: Tensor | None = None
) -> Tensor:
    x = x if x.rank == 3 else reshape(x, [*x.shape, 1])
    length = host.integer(given) if given else (window.shape[0] if window else x.shape[1])
    hop = host.integer(step)
    fits = dims.less(0, hop) * dims.less(0, length) * dims.at_most(length, x.shape[1])
    scope.require(fits, f"its frames don't fit in {x}")
    hop = dims.minimum(hop, dims.LARGEST)
    kernel.stored(x)

    def sample(n: Scalar, frame: Scalar, at: Scalar, side: Scalar) -> Scalar:
        return x.at([n, frame * hop + at, side]) * (1 if window is None else window[at])

    frames = compute([x.shape[0], (x.shape[1] - length) // hop + 1, length, x.shape[2]], sample)
    return cast(
        _transform(frames, length, length // 2 + 1 if node.get("onesided", 1) else length), x.dtype
    )

"""Convolutions, as products of matrices wherever there are channels to sum over."""

from collections.abc import Sequence
from dataclasses import replace

from halvik._compiler.program import dims, hot, kernel, scalar, scope, windows
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.reductions import matmul
from halvik._compiler.program.scalar import Scalar, known
from halvik._compiler.program.shaping import move_axis, reshape
from halvik._compiler.program.tensor import Tensor, compute
from halvik._compiler.program.windows import Axis

_FEW_CHANNELS = 8
"""With fewer, a CPU is quicker on a padded copy, in which each row of a window is one run."""


def _in_place(x: Tensor, w: Tensor, axes: Sequence[Axis], groups: int, each: Dim) -> Tensor:
    """A product whose kernel reads each window where it lies, and zeros where it overhangs."""
    outputs, depth, *sizes = w.shape
    counts, is_grouped = [it.count for it in axes], groups > 1 and depth != 1
    if dims.is_at_most(depth, _FEW_CHANNELS - 1) and groups == 1 and scope.library().pools:
        x = windows.padded(x, axes, known(0, x.dtype.computed))
        lengths = zip(axes, x.shape[2:], strict=True)
        axes = [replace(it, length=length, before=0, after=0) for it, length in lengths]
    split = [groups, each] if is_grouped else [outputs]
    w = reshape(w, [*split, depth, *sizes])

    def factors(at: Sequence[Scalar], inner: Sequence[Scalar]) -> tuple[Scalar, Scalar]:
        (*taps, channel), n, positions = inner, at[0], at[len(at) - len(axes) :]
        group = at[1] if is_grouped else at[1] / each if groups > 1 else known(0)
        value = windows.element(x, axes, [n, group * depth + channel], positions, taps)
        return value, w.at([*at[1 : 1 + len(split)], channel, *taps])

    y = hot.product([x.shape[0], *split, *counts], [*sizes, depth], factors, x.dtype.computed)
    return reshape(y, [x.shape[0], outputs, *counts])


def convolution(x: Tensor, w: Tensor, axes: Sequence[Axis], groups: int, each: Dim) -> Tensor:
    """Of `[batch, channels, *lengths]` by `[outputs, depth, *sizes]`, with `each` to a group."""
    (batch, channels, *_), (outputs, depth, *sizes), rank = x.shape, w.shape, len(axes)
    counts = [it.count for it in axes]
    if x.dtype.computed is w.dtype.computed and hot.takes(x, w) and w.count != outputs:
        return _in_place(x, w, axes, groups, each)
    source = windows.padded(x, axes, known(0, x.dtype.computed))
    if depth == 1 and groups > 1:

        def depthwise(n: Scalar, channel: Scalar, *at: Scalar) -> Scalar:
            def step(taps: Sequence[Scalar], so_far: Scalar) -> list[Scalar]:
                value = source.at([n, channel / each, *windows.places(axes, at, taps)])
                return [so_far + value * w.at([channel, 0, *taps])]

            return scalar.fold(sizes, [known(0, x.dtype.computed)], step)[0]

        return kernel.stored(compute([batch, outputs, *counts], depthwise))

    def patch(channel: Scalar, *at: Scalar) -> Scalar:
        return source.at([at[rank], channel, *windows.places(axes, at[rank + 1 :], at[:rank])])

    patches = compute([channels, *sizes, batch, *counts], patch, x.dtype)
    inner = depth * dims.product(sizes)
    patches = reshape(patches, [groups, inner, batch * dims.product(counts)])
    y = matmul(reshape(w, [groups, each, inner]), patches)
    return move_axis(reshape(y, [outputs, batch, *counts]), 1, 0)

"""Where the windows of a convolution or a pooling lie."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from halvik._compiler.program import dims, kernel, scalar, scope, shaping
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.scalar import Scalar
from halvik._compiler.program.tensor import Tensor


@dataclass(frozen=True)
class Axis:
    length: Dim
    size: Dim
    stride: int
    dilation: int
    before: Dim
    after: Dim
    count: Dim
    """The number of windows."""
    overhangs: bool = False
    """Whether the last may reach past the padding."""

    @property
    def reach(self) -> Dim:
        return (self.size - 1) * self.dilation + 1

    def place(self, window: Scalar, tap: Scalar) -> Scalar:
        """A position among the padded elements."""
        return window * self.stride + tap * self.dilation


def padded(x: Tensor, axes: Sequence[Axis], value: Scalar) -> Tensor:
    """It, with enough around it for every window."""
    ends = [(it.count - 1) * it.stride + it.reach - it.before - it.length for it in axes]
    after = [
        it.after if dims.is_at_most(end, it.after) else dims.maximum(end, it.after)
        for it, end in zip(axes, ends, strict=True)
    ]
    return kernel.stored(shaping.pad(x, [0, 0, *(it.before for it in axes)], [0, 0, *after], value))


def element(
    x: Tensor,
    axes: Sequence[Axis],
    leading: Sequence[Scalar],
    windows: Sequence[Scalar],
    taps: Sequence[Scalar],
) -> Scalar:
    """One tap of a window, for a hot operator, which needs no padded copy."""
    slots = tuple(scalar.variable(it.length) for it in axes)
    padded = tuple((it.before, it.after) != (0, 0) or it.overhangs for it in axes)
    for axis in itertools.compress(axes, padded):
        scope.require(dims.less(0, axis.length), f"{x} must not be empty")
    at = (place - it.before for it, place in zip(axes, places(axes, windows, taps), strict=True))
    return Scalar("tap", x.dtype.computed, (x.at([*leading, *slots]), *at), (slots, padded))


def places(axes: Sequence[Axis], windows: Sequence[Scalar], taps: Sequence[Scalar]) -> list[Scalar]:
    return [axis.place(*it) for axis, *it in zip(axes, windows, taps, strict=True)]

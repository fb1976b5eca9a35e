"""Convolutions, and their transposes."""

from collections.abc import Sequence

from halvik._compiler.importer.node import Node, operator
from halvik._compiler.importer.operators import window_settings
from halvik._compiler.program import dims, host, kernel, scalar, scope
from halvik._compiler.program.convolution import convolution
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.dtypes import BOOL
from halvik._compiler.program.reductions import cast, matmul
from halvik._compiler.program.scalar import Scalar, known, select
from halvik._compiler.program.shaping import (
    along,
    elementwise,
    is_inside,
    move_axis,
    reshape,
    transpose,
)
from halvik._compiler.program.tensor import Tensor, compute
from halvik._compiler.program.windows import Axis


def with_bias(y: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return y
    scope.agree(bias.count, y.shape[1], "numbers of biases and of channels,")
    return elementwise(lambda a, b: a + b.to(y.dtype), y, along(bias, 1, y.rank))


def convolve(node: Node, x: Tensor, w: Tensor) -> Tensor:
    (_, channels, *lengths), (outputs, depth, *sizes) = x.shape, w.shape
    groups = node.get("group", 1)
    scope.agree(channels, depth * groups, "input's channels and its weights',")
    each = (
        scope.agree(outputs // groups * groups, outputs, "groups' outputs and its own,") // groups
    )
    axes = window_settings.axes_of(node, lengths, sizes)
    return convolution(x, w, axes, groups, each)


@operator("Conv")
def conv(node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    return cast(with_bias(convolve(node, x, w), bias), x.dtype)


def _overlap(columns: Tensor, axes: Sequence[Axis]) -> Tensor:
    """Adds up windows, which are `[batch, channel, *taps, *windows]`, where the axes put them."""

    def sources(axis: Axis, at: Scalar, step: Scalar) -> tuple[Scalar, Scalar, Scalar]:
        """The tap and the window of one term of a position, and whether there is such a term."""
        place = at + axis.before
        # Without dilation, only every `stride`-th tap can reach a position.
        tap = place % axis.stride + step * axis.stride if axis.dilation == 1 else step
        start = place - tap * axis.dilation
        window = start / axis.stride
        is_whole = (start % axis.stride).equals(0) if axis.dilation > 1 else known(1, BOOL)
        return tap, window, is_whole & is_inside([tap, window], [axis.size, axis.count])

    def element(n: Scalar, channel: Scalar, *at: Scalar) -> Scalar:
        def step(steps: Sequence[Scalar], so_far: Scalar) -> list[Scalar]:
            taps, places, exists = zip(*map(sources, axes, at, steps), strict=True)
            value = columns.near([n, channel, *taps, *places])
            for condition in exists:
                value = select(condition, value, 0)
            return [so_far + value]

        terms = [
            dims.ceiling_quotient(it.size, it.stride if it.dilation == 1 else 1) for it in axes
        ]
        return scalar.fold(terms, [known(0, columns.dtype.computed)], step, 9)[0]

    shape = scope.checked_shape([*columns.shape[:2], *(it.length for it in axes)])
    return compute(shape, element, columns.dtype)


@operator("ConvTranspose")
def conv_transpose(node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    (batch, channels, *counts), (inputs, each, *sizes) = x.shape, w.shape
    groups, rank, mode, axes = (
        node.get("group", 1),
        len(counts),
        window_settings.padding_mode(node),
        [],
    )
    depth = scope.agree(channels, inputs, "input's channels and its weights',") // groups
    pads = window_settings.settings(node, "pads", 2 * rank, 0)
    steps = (window_settings.settings(node, it, rank) for it in ("strides", "dilations"))
    extra = window_settings.settings(node, "output_padding", rank, 0)
    for at, (count, size, stride, dilation) in enumerate(zip(counts, sizes, *steps, strict=True)):
        whole = (count - 1) * stride + (size - 1) * dilation + 1 + extra[at]
        before: Dim = pads[at]
        length = whole - before - pads[rank + at]
        if node.get("output_shape") or mode.startswith("SAME"):
            length = node["output_shape"][at - rank] if node.get("output_shape") else count * stride
            before = window_settings.halves(dims.maximum(whole - length, 0), mode)[0]
        axes.append(Axis(length, size, stride, dilation, before, 0, count))
    weights = transpose(reshape(w, [groups, depth, each * dims.product(sizes)]), [0, 2, 1])
    rows = reshape(move_axis(x, 0, 1), [groups, depth, batch * dims.product(counts)])
    columns = reshape(matmul(weights, rows), [groups * each, *sizes, batch, *counts])
    order = [rank + 1, *range(rank + 1), *range(rank + 2, 2 * rank + 2)]
    return cast(with_bias(_overlap(transpose(kernel.stored(columns), order), axes), bias), x.dtype)


@operator("Col2Im")
def col2im(node: Node, x: Tensor, image: Tensor, block: Tensor) -> Tensor:
    lengths, sizes = (scope.checked_shape(host.integers(it)) for it in (image, block))
    axes = window_settings.axes_of(node, lengths, sizes)
    channels = x.shape[1] // dims.product(sizes)
    return _overlap(reshape(x, [x.shape[0], channels, *sizes, *(it.count for it in axes)]), axes)

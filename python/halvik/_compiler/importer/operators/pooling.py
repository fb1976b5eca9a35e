"""Operators that combine the elements of each window."""

from collections.abc import Sequence

from halvik._compiler.importer.node import Node, operator
from halvik._compiler.importer.operators import window_settings
from halvik._compiler.program import dims, host, hot, kernel, scalar, scope, windows
from halvik._compiler.program.dtypes import F32, I32
from halvik._compiler.program.elementary import power
from halvik._compiler.program.reductions import cast, identity, mean, reduce
from halvik._compiler.program.scalar import Scalar, known, select
from halvik._compiler.program.scatter import scatter
from halvik._compiler.program.shaping import elementwise, flatten, is_inside, ravel, reshape
from halvik._compiler.program.tensor import Tensor, compute, full
from halvik._compiler.program.windows import Axis


def _pool(op: str, x: Tensor, axes: Sequence[Axis]) -> Tensor:
    shape, sizes = [*x.shape[:2], *(it.count for it in axes)], [it.size for it in axes]
    if x.dtype.is_float and hot.takes(x) and scope.library().pools:
        return hot.pooled(
            op, shape, sizes, lambda at, taps: windows.element(x, axes, at[:2], at[2:], taps)
        )
    first = identity(op, x.dtype)
    source = windows.padded(x, axes, first)

    def element(n: Scalar, channel: Scalar, *at: Scalar) -> Scalar:
        def step(taps: Sequence[Scalar], so_far: Scalar) -> list[Scalar]:
            value = source.at([n, channel, *windows.places(axes, at, taps)])
            return [scalar.apply(op, so_far, value)]

        return scalar.fold(sizes, [first], step)[0]

    return kernel.stored(compute(shape, element))


@operator("MaxPool")
def max_pool(node: Node, x: Tensor) -> tuple[Tensor, Tensor | None]:
    axes = window_settings.axes_of(node, x.shape[2:], node["kernel_shape"])
    y = cast(_pool("max", x, axes), x.dtype)
    order = -1 if node.get("storage_order") else 1

    def position(n: Scalar, channel: Scalar, *at: Scalar) -> Scalar:
        def step(taps: Sequence[Scalar], found: Scalar) -> list[Scalar]:
            padded = windows.places(axes, at, taps)
            place = [it - axis.before for it, axis in zip(padded, axes, strict=True)]
            is_it = x.near([n, channel, *place]).equals(y[n, channel, *at])
            is_first = is_it & is_inside(place, x.shape[2:]) & (found < 0)
            flat = ravel([n, channel, *place[::order]], [*x.shape[:2], *x.shape[2:][::order]])
            return [select(is_first, flat, found)]

        return scalar.fold([it.size for it in axes], [known(-1)], step)[0]

    return y, compute(y.shape, position) if node.wants(1) else None


@operator("AveragePool")
def average_pool(node: Node, x: Tensor) -> Tensor:
    axes = window_settings.axes_of(node, x.shape[2:], node["kernel_shape"])
    if node.get("ceil_mode") and node.get("count_include_pad"):
        # ONNX and ONNX Runtime count what such a window has past the end in different ways.
        node.refuse(dilations=any(it.dilation > 1 for it in axes))
    sums = _pool("add", x, axes)

    def taps(axis: Axis, window: Scalar) -> Scalar:
        """How many elements of a window count."""
        start, end = axis.before, axis.before + axis.length
        if node.get("count_include_pad"):
            start, end = 0, end + axis.after

        def below(limit: dims.Dim) -> Scalar:
            room = scalar.maximum(limit - window * axis.stride, 0)
            return scalar.minimum((room + (axis.dilation - 1)) / axis.dilation, axis.size)

        return below(end) - below(start)

    def element(*at: Scalar) -> Scalar:
        count = known(1)
        for pair in zip(axes, at[2:], strict=True):
            count = count * taps(*pair)
        return sums[at] / count.to(I32).to(x.dtype)

    return compute(sums.shape, element, x.dtype)


@operator("LpPool", "GlobalLpPool")
def lp_pool(node: Node, x: Tensor) -> Tensor:
    p, dtype = node.get("p", 2), x.dtype.computed
    terms = elementwise(lambda it: power(abs(it), known(p, dtype)), x, dtype=dtype)
    if node.op == "LpPool":
        sums = _pool("add", terms, window_settings.axes_of(node, x.shape[2:], node["kernel_shape"]))
    else:
        sums = reduce("add", terms, range(2, x.rank))
    return elementwise(lambda it: power(it, known(1 / p, dtype)), sums, dtype=x.dtype)


@operator("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node, x: Tensor) -> Tensor:
    # A library's kernels may have put the channels last, and flattening would undo that.
    lines = x if hot.takes(x) else flatten(x, 1, 2)
    axes = range(2, lines.rank)
    y = reduce("max", lines, axes) if node.op == "GlobalMaxPool" else mean(lines, axes)
    return cast(reshape(y, [*x.shape[:2], *[1] * (x.rank - 2)]), x.dtype)


@operator("MaxUnpool")
def max_unpool(node: Node, x: Tensor, indices: Tensor, given: Tensor | None = None) -> Tensor:
    rank = x.rank - 2
    pads, strides = (
        window_settings.settings(node, "pads", 2 * rank, 0),
        window_settings.settings(node, "strides", rank),
    )
    parts = zip(x.shape[2:], strides, node["kernel_shape"], pads, pads[rank:], strict=False)
    lengths = [(count - 1) * stride + size - a - b for count, stride, size, a, b in parts]
    shape = scope.checked_shape([*x.shape[:2], *lengths] if given is None else host.integers(given))
    count, places = dims.product(shape), flatten(indices)
    scope.agree(places.count, x.count, "numbers of indices and of elements,")
    position = host.checked_indices(places, count)
    rows = compute(places.shape, lambda at: position(places[at]), I32)
    return reshape(scatter(full([count, 1], 0, x.dtype), rows, flatten(x, x.rank), None), shape)


@operator("LRN")
def local_response(node: Node, x: Tensor) -> Tensor:
    size, dtype = node["size"], x.dtype.computed if x.dtype.is_float else F32
    kernel.stored(x)

    def element(n: Scalar, channel: Scalar, *at: Scalar) -> Scalar:
        def step(taps: Sequence[Scalar], so_far: Scalar) -> list[Scalar]:
            other = channel + taps[0] - (size - 1) // 2
            value = x.near([n, other, *at])
            return [so_far + select(is_inside([other], x.shape[1:2]), value * value, 0)]

        squares = scalar.fold([size], [known(0, dtype)], step, 9)[0]
        base = node.get("bias", 1) + node.get("alpha", 1e-4) / size * squares
        return x[n, channel, *at] / power(base, known(node.get("beta", 0.75), dtype))

    return compute(x.shape, element, x.dtype)

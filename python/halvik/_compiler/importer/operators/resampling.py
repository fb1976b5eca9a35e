"""Operators that read a tensor between its elements."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from halvik._compiler.errors import InvalidError
from halvik._compiler.importer.node import Node, fixed_axis, operator
from halvik._compiler.program import dims, host, kernel, scalar, scope
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.dtypes import F32, I32, INDEX
from halvik._compiler.program.elementary import ceil, floor, nearest
from halvik._compiler.program.reductions import cast
from halvik._compiler.program.scalar import Scalar, clamp, known, maximum, minimum, select
from halvik._compiler.program.shaping import is_inside, replaced
from halvik._compiler.program.tensor import Tensor, compute, constant

_ROUNDINGS: dict[str, Callable[[Scalar], Scalar]] = {
    "round_prefer_floor": lambda x: ceil(x - 0.5),
    "round_prefer_ceil": lambda x: floor(x + 0.5),
    "floor": floor,
    "ceil": ceil,
}


def as_float(dim: Dim | Scalar) -> Scalar:
    return known(dim).to(I32).to(F32)


def as_index(x: Scalar) -> Scalar:
    """A whole float as an index. What is far outside any tensor, or NaN, stays outside."""
    return select(abs(x) < 2.0**30, x, -(2.0**30)).to(I32).to(INDEX)


def _to_host(x: Scalar) -> Dim:
    return host.integer(compute([], lambda: as_index(x), I32), (-(2**31), dims.LARGEST))


def _quotient(a: Scalar, b: Scalar) -> Scalar:
    """A GPU's division may miss a whole quotient, and then the wrong element would be nearest."""
    halves = nearest(a / b * 2) * 0.5
    return select((halves * b).equals(a), halves, a / b)


def _linear(distance: Scalar) -> Scalar:
    return maximum(1 - abs(distance), 0)


def _cubic(distance: Scalar, a: float = -0.75) -> Scalar:
    x = abs(distance)
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, ((a * x - 5 * a) * x + 8 * a) * x - 4 * a
    return select(x <= 1, near, select(x < 2, far, 0))


@dataclass(frozen=True)
class _Axis:
    number: int
    old: Dim
    new: Dim
    scale: Scalar
    crop: tuple[Scalar, Scalar] | None


def _coordinate(node: Node, axis: _Axis, at: Scalar) -> Scalar:
    """Where an output's position lies among the input's."""
    x, old, new = as_float(at), as_float(axis.old), as_float(axis.new)
    centred = _quotient(x + 0.5, axis.scale) - 0.5
    start, end = axis.crop or (known(0, F32), known(1, F32))
    spread = _quotient(x * (end - start) * (old - 1), maximum(new - 1, 1)) + start * (old - 1)
    options = {
        "half_pixel": centred,
        "half_pixel_symmetric": centred + old / 2 * (1 - new / (axis.scale * old)),
        "pytorch_half_pixel": select(new > 1, centred, 0),
        "align_corners": spread,
        "asymmetric": _quotient(x, axis.scale),
        "tf_half_pixel_for_nn": _quotient(x + 0.5, axis.scale),
        "tf_crop_and_resize": select(new > 1, spread, (start + end) * (old - 1) * 0.5),
    }
    is_old = node.op == "Upsample" or node.opset < 11
    return (
        options["asymmetric"] if is_old else node.choice("coordinate_transformation_mode", options)
    )


def _resize_axis(node: Node, x: Tensor, axis: _Axis) -> Tensor:
    mode = node.choice("mode", {"nearest": 0, "linear": 1, "bilinear": 1, "cubic": 2})
    places = kernel.stored(compute([axis.new], lambda at: _coordinate(node, axis, at)))
    shape = scope.checked_shape(replaced(x.shape, axis.number, axis.new))

    def read(at: Sequence[Scalar], index: Scalar) -> Scalar:
        return x.near(replaced(at, axis.number, index))

    if mode == 0:
        is_old = node.op == "Upsample" or node.opset < 11
        rounding = floor if is_old else node.choice("nearest_mode", _ROUNDINGS)
        # Before there was a choice, shrinking rounded up.
        chosen = compute(
            [axis.new],
            lambda at: as_index(
                select((axis.scale < 1) & is_old, ceil(places[at]), rounding(places[at]))
            ),
            I32,
        )
        y = compute(shape, lambda *at: read(at, chosen[at[axis.number]].to(INDEX)), x.dtype)
    else:
        curve = (
            _linear if mode == 1 else functools.partial(_cubic, a=node.get("cubic_coeff_a", -0.75))
        )
        stretch = minimum(axis.scale, 1) if node.get("antialias") else known(1, F32)
        (reach,) = scope.checked_shape([_to_host(ceil(mode / stretch))])

        def source(at: Scalar, tap: Scalar) -> Scalar:
            return as_index(floor(places[at])) + tap - (reach - 1)

        def weight(at: Scalar, tap: Scalar) -> Scalar:
            value = curve((as_float(source(at, tap)) - places[at]) * stretch)
            excludes = node.get("exclude_outside")
            return select(is_inside([source(at, tap)], [axis.old]), value, 0) if excludes else value

        weights = kernel.stored(compute([axis.new, 2 * reach], weight))
        kernel.stored(x)

        def element(*at: Scalar) -> Scalar:
            def step(taps: Sequence[Scalar], total: Scalar, share: Scalar) -> list[Scalar]:
                it = weights.at([at[axis.number], taps[0]])
                value = read(at, source(at[axis.number], taps[0]))
                return [total + select(it.equals(0), 0, value * it.to(x.dtype)), share + it]

            total, share = scalar.fold(
                [2 * reach], [known(0, x.dtype.computed), known(0, F32)], step, 4
            )
            return total / share.to(x.dtype)

        y = kernel.stored(compute(shape, element))
    if axis.crop is None:
        return y

    def cropped(*at: Scalar) -> Scalar:
        place = places[at[axis.number]]
        is_outside = (place < 0) | (place > as_float(axis.old - 1))
        return select(is_outside, node.get("extrapolation_value", 0), y[at])

    return compute(shape, cropped, y.dtype)


def _scaled_length(length: Dim, scale: Scalar) -> Dim:
    if scale.op == "known" and not isinstance(length, int):
        above, below = float(scale.data).as_integer_ratio()
        if below <= 1024:
            return length * above // below
    return _to_host(floor(as_float(length) * scale))


@operator("Resize", "Upsample")
def resize(node: Node, x: Tensor, *inputs: Tensor | None) -> Tensor:
    if node.op == "Upsample" or node.opset < 11:
        inputs = (None, *(inputs or [constant(np.float32(node["scales"]))]))
    roi, scales, sizes = [it if it and it.count != 0 else None for it in (*inputs, None, None)][:3]
    numbers = [fixed_axis(it, x.rank) for it in node.get("axes") or range(x.rank)]
    olds = [x.shape[it] for it in numbers]
    if sizes is not None:
        news = scope.checked_shape(host.integers(sizes))
        factors = [as_float(a) / as_float(b) for a, b in zip(news, olds, strict=True)]
        policy = {"stretch": None, "not_larger": minimum, "not_smaller": maximum}
        if pick := node.choice("keep_aspect_ratio_policy", policy):
            factors = [functools.reduce(pick, factors)] * len(olds)
            news = [_to_host(floor(factors[0] * as_float(it) + 0.5)) for it in olds]
    elif scales is not None:
        scope.agree(scales.count, len(olds), "numbers of scales and of axes,")
        host.require_all(lambda it: it > 0, scales, problem="a scale is not positive")
        factors = [scales[it] for it in range(len(olds))]
        news = [_scaled_length(*it) for it in zip(olds, factors, strict=True)]
    else:
        raise InvalidError("it has neither scales nor sizes")
    is_exact = node.get("mode", "nearest") == "nearest"
    node.refuse(integers=not is_exact and not x.dtype.is_float)
    crops = roi if node.get("coordinate_transformation_mode") == "tf_crop_and_resize" else None
    y = x
    for at, (number, old, new, factor) in enumerate(zip(numbers, olds, news, factors, strict=True)):
        crop = (crops[at].to(F32), crops[len(numbers) + at].to(F32)) if crops else None
        if crop or not (dims.same(old, new) and (sizes is not None or factor.is_number(1))):
            y = _resize_axis(node, y, _Axis(number, old, new, factor, crop))
    return cast(y, x.dtype)


@operator("GridSample")
def grid_sample(node: Node, x: Tensor, grid: Tensor) -> Tensor:
    mode = node.choice("mode", {"linear": 1, "bilinear": 1, "nearest": 0, "cubic": 2, "bicubic": 2})
    padding = node.one_of("padding_mode", "zeros", "border", "reflection")
    lengths, edge = x.shape[2:], 0 if node.get("align_corners") else 0.5
    scope.agree(grid.shape[-1], len(lengths), "numbers of coordinates and of axes,")
    node.refuse(integers=not x.dtype.is_float)

    def inside(place: Scalar, length: Dim) -> Scalar:
        last = as_float(length - 1)
        if padding == "reflection":
            span = maximum(last + 2 * edge, 1e-20)
            phase = abs(place + edge) - floor(abs(place + edge) / (2 * span)) * (2 * span)
            place = select(phase > span, 2 * span - phase, phase) - edge
        return place if padding == "zeros" else clamp(place, 0, last)

    def taps(coordinate: Scalar, length: Dim) -> list[tuple[Scalar, Scalar]]:
        place = (coordinate.to(F32) + 1) * 0.5 * (as_float(length - 1) + 2 * edge) - edge
        place = place if mode == 2 else inside(place, length)
        if mode == 0:
            return [(as_index(nearest(place)), known(1, F32))]
        points = [floor(place) + it for it in range(1 - mode, 1 + mode)]
        curve = _linear if mode == 1 else _cubic
        return [(as_index(inside(it, length)), curve(it - place)) for it in points]

    def element(n: Scalar, channel: Scalar, *at: Scalar) -> Scalar:
        axes = [taps(grid[n, *at, len(lengths) - 1 - a], it) for a, it in enumerate(lengths)]
        terms = []
        for corner in itertools.product(*axes):
            place = [index for index, _ in corner]
            value = select(is_inside(place, lengths), x.near([n, channel, *place]), 0)
            terms.append(functools.reduce(lambda it, tap: it * tap[1].to(x.dtype), corner, value))
        return scalar.total(terms)

    return kernel.stored(
        compute([*kernel.stored(x).shape[:2], *grid.shape[1:-1]], element, x.dtype)
    )

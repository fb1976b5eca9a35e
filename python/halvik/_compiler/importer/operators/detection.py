"""The operators of object detection."""

import math

from halvik._compiler.importer.node import Node, operator
from halvik._compiler.importer.operators.reduction import arg_best
from halvik._compiler.importer.operators.resampling import as_float, as_index
from halvik._compiler.program import control, dims, host, kernel, scalar, scope
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.dtypes import BOOL, F32, I32, I64, INDEX
from halvik._compiler.program.elementary import ceil, floor
from halvik._compiler.program.reductions import reduce
from halvik._compiler.program.scalar import Scalar, clamp, known, maximum, minimum, select
from halvik._compiler.program.scatter import true_positions
from halvik._compiler.program.shaping import elementwise, flatten, insert, reshape, unravel
from halvik._compiler.program.tensor import Tensor, compute, full

_MOST_SAMPLES = 4096
"""Along a side of one bin. Only a region far larger than any image has more."""


def _overlap(node: Node, boxes: Tensor, batch: Scalar, *pair: Scalar) -> Scalar:
    """The intersection of two boxes, over their union."""
    common, areas = known(1, F32), [known(1, F32)] * 2
    for axis in range(2):
        ends = []
        for number, box in enumerate(pair):
            a, b = (boxes.at([batch, box, axis + it]) for it in (0, 2))
            a, b = (a - b / 2, a + b / 2) if node.get("center_point_box") else (a, b)
            ends.append((minimum(a, b), maximum(a, b)))
            areas[number] = areas[number] * abs(b - a)
        (low, high), (other_low, other_high) = ends
        common = common * maximum(minimum(high, other_high) - maximum(low, other_low), 0)
    return select(common > 0, common / (areas[0] + areas[1] - common), 0)


@operator("NonMaxSuppression")
def suppress(node: Node, boxes: Tensor, scores: Tensor, *settings: Tensor | None) -> Tensor:
    most, overlap, least = [it and reshape(it, []) for it in (*settings, None, None, None)][:3]
    batch, classes, count = kernel.stored(scores).shape
    for pair in zip(kernel.stored(boxes).shape, [batch, count, 4], strict=True):
        scope.agree(*pair, "boxes' and scores' dimensions")
    rounds = dims.minimum(dims.maximum(host.integer(most), 0), count) if most else 0
    overlap = overlap or full([], 0, F32)

    def step(number: Dim, values: list[Tensor]) -> tuple[Dim, list[Tensor]]:
        chosen, is_left = values
        running = elementwise(lambda it, left: select(left, it, -math.inf), scores, is_left)
        best = kernel.stored(arg_best(running, 2, True))

        def winner(n: Scalar, c: Scalar, _: Scalar) -> Scalar:
            place = best[n, c, 0].to(INDEX)
            return select(is_left.at([n, c, place]), place, -1)

        def survives(n: Scalar, c: Scalar, box: Scalar) -> Scalar:
            place = best[n, c, 0].to(INDEX)
            is_near = _overlap(node, boxes, n, box, place) > overlap[()]
            return is_left[n, c, box] & ~is_near & ~box.equals(place)

        chosen = insert(chosen, compute(best.shape, winner, I32), [0, 0, number])
        is_left_now = kernel.stored(compute(scores.shape, survives))
        return host.integer(reduce("max", is_left_now, range(3))), [chosen, is_left_now]

    first = elementwise(Scalar.__gt__, scores, least or full([], -math.inf, F32), dtype=BOOL)
    shape = [batch, classes, rounds]
    if rounds == 0:
        return full([0, 3], 0, I64)
    chosen = flatten(control.repeat(rounds, [full(shape, -1, I32), first], step)[0])
    found = true_positions(elementwise(lambda it: it >= 0, chosen, dtype=BOOL))

    def entry(row: Scalar, column: Scalar) -> Scalar:
        n, c, _ = unravel(place := found[row].to(INDEX), shape)
        return select(column < 2, select(column < 1, n, c), chosen.at([place]).to(INDEX))

    return compute([found.shape[0], 3], entry)


@operator("RoiAlign")
def roi_align(node: Node, x: Tensor, regions: Tensor, batches: Tensor) -> Tensor:
    sizes, given = (
        [node.get(f"output_{it}", 1) for it in ("height", "width")],
        node.get("sampling_ratio"),
    )
    shifts = {"half_pixel": 0.5, "output_half_pixel": 0}
    shift = node.choice("coordinate_transformation_mode", shifts) if node.opset >= 16 else 0
    op = node.choice("mode", {"avg": "add", "max": "max"})
    scope.agree(regions.shape[1], 4, "numbers of coordinates")
    host.require_all(lambda it: it >= 0, batches, problem="a batch's index is negative")
    position = host.checked_indices(batches, kernel.stored(x).shape[0])

    def span(region: Scalar, axis: int) -> tuple[Scalar, Scalar]:
        """Its start, and the size of a bin."""
        scale = node.get("spatial_scale", 1)
        start, end = (regions.at([region, it - axis]).to(F32) * scale - shift for it in (1, 3))
        return start, (end - start if shift else maximum(end - start, 1)) / sizes[axis]

    bins = compute(regions.shape[:1], lambda it: maximum(span(it, 0)[1], span(it, 1)[1]))
    host.require_all(lambda it: it <= _MOST_SAMPLES, bins, problem="a region is far too large")

    def element(region: Scalar, channel: Scalar, *at: Scalar) -> Scalar:
        spans, batch = [span(region, it) for it in range(2)], position(batches[region])
        counts = [
            known(given) if given else clamp(as_index(ceil(it)), 0, _MOST_SAMPLES)
            for _, it in spans
        ]

        def taps(axis: int, sample: Scalar) -> list[tuple[Scalar, Scalar]]:
            (start, size), length = spans[axis], as_float(x.shape[2 + axis])
            place = (
                start
                + (as_float(at[axis]) + (as_float(sample) + 0.5) / as_float(counts[axis])) * size
            )
            is_near, inside = (place >= -1) & (place <= length), clamp(place, 0, length - 1)
            low, fraction = as_index(floor(inside)), inside - floor(inside)
            return [
                (low + it, select(is_near, w, 0)) for it, w in enumerate((1 - fraction, fraction))
            ]

        def row(i: Scalar, so_far: Scalar) -> list[Scalar]:
            def sample(j: Scalar, so_far: Scalar) -> list[Scalar]:
                for (a, u), (b, v) in ((p, q) for p in taps(0, i) for q in taps(1, j)):
                    term = x.near([batch, channel, a, b]) * (u * v).to(x.dtype)
                    so_far = scalar.apply(op, so_far, term)
                return [so_far]

            return scalar.loop(counts[1], [so_far], sample)

        first, count = (
            known(0 if op == "add" else -math.inf, x.dtype.computed),
            counts[0] * counts[1],
        )
        (total,) = scalar.loop(counts[0], [first], row)
        return select(count > 0, total / as_float(count).to(x.dtype) if op == "add" else total, 0)

    return compute([regions.shape[0], x.shape[1], *sizes], element, x.dtype)

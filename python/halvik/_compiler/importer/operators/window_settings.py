"""Reads the attributes that say where a convolution's or a pooling's windows lie."""

from collections.abc import Sequence

from halvik._compiler.errors import InvalidError
from halvik._compiler.importer.node import Node
from halvik._compiler.program import dims, scope
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.windows import Axis


def settings(node: Node, name: str, count: int, least: int = 1) -> list[int]:
    values: list[int] = node.get(name) or [least] * count
    if len(values) != count or min(values, default=least) < least:
        raise InvalidError(f"its {name} {values} should be {count} numbers of at least {least}")
    return values


def padding_mode(node: Node) -> str:
    return node.one_of("auto_pad", "NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER")


def halves(total: Dim, mode: str) -> tuple[Dim, Dim]:
    small = total // 2
    return (small, total - small) if mode == "SAME_UPPER" else (total - small, small)


def axes_of(node: Node, lengths: Sequence[Dim], sizes: Sequence[Dim]) -> list[Axis]:
    rank, mode, axes = len(lengths), padding_mode(node), []
    pads = settings(node, "pads", 2 * rank, 0) if mode != "VALID" else [0] * 2 * rank
    steps = zip(settings(node, "strides", rank), settings(node, "dilations", rank), strict=True)
    for at, (length, size, (stride, dilation)) in enumerate(
        zip(lengths, sizes, steps, strict=True)
    ):
        scope.require(dims.less(0, size), "its window is empty")
        reach = (size - 1) * dilation + 1
        before: Dim = pads[at]
        after: Dim = pads[rank + at]
        if mode.startswith("SAME"):
            count = dims.ceiling_quotient(length, stride)
            before, after = halves(dims.maximum((count - 1) * stride + reach - length, 0), mode)
        else:
            room = before + length + after - reach
            rounds_up = node.get("ceil_mode") and stride > 1
            problem = f"its window of {reach} doesn't fit in {scope.describe(length)} and its pads"
            scope.require(dims.at_most(1 - stride if rounds_up else 0, room), problem)
            count = room // stride + 1
            if rounds_up:
                # A window may not begin in the padding at the end.
                starts = dims.ceiling_quotient(before + length, stride)
                count = dims.minimum(dims.ceiling_quotient(room, stride) + 1, starts)
        axes.append(
            Axis(length, size, stride, dilation, before, after, count, bool(node.get("ceil_mode")))
        )
    return axes

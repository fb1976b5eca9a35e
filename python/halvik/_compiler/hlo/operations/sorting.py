"""A stable merge sort, in which each element of a pass finds its own source."""

from collections.abc import Sequence

from halvik._compiler.hlo import arrays
from halvik._compiler.hlo.arrays import Array, shape_of
from halvik._compiler.hlo.interpreter import Interpreter, rule
from halvik._compiler.hlo.syntax import Operation
from halvik._compiler.program import control, kernel, scalar
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.dtypes import I32, INDEX
from halvik._compiler.program.scalar import Scalar, known, maximum, minimum, select
from halvik._compiler.program.shaping import replaced
from halvik._compiler.program.tensor import Tensor, compute


@rule("sort")
def sort(machine: Interpreter, op: Operation, *operands: Array) -> Sequence[Array]:
    shape, compare = shape_of(operands[0][0]), machine.formula(op.regions[0])
    axis = op.integers("dimension", [-1])[0] % len(shape)
    length = shape[axis]
    if length < 2 or 0 in shape:
        return operands
    for it in arrays.flat(operands):
        kernel.stored(it)

    def merge(number: Dim, carried: list[Tensor]) -> tuple[Dim, list[Tensor]]:
        """Of the runs of `2 ** number` in an order, each pair becomes one."""

        def element(*at: Scalar) -> Scalar:
            def source(place: Scalar) -> Scalar:
                return carried[0].at(replaced(at, axis, scalar.clamp(place, 0, length - 1)))

            def precedes(a: Scalar, b: Scalar) -> Scalar:
                pair = [replaced(at, axis, source(it).to(INDEX)) for it in (a, b)]
                return compare(
                    *arrays.flat(arrays.element(x, it) for x in operands for it in pair)
                )[0]

            own, width = at[axis], known(1) << number
            start = own >> number + 1 << number + 1
            middle = start + minimum(width, length - start)
            end = middle + minimum(width, length - middle)

            # With the first run taken up to `left`, the second is up to `own + middle - left`.
            def halve(_: Scalar, low: Scalar, high: Scalar) -> list[Scalar]:
                left = low + (high - low >> 1)
                is_enough = (low >= high) | precedes(own - left + middle - 1, left)
                return [select(is_enough, low, left + 1), select(is_enough, left, high)]

            bounds = [maximum(start, own - (end - middle)), minimum(own, middle)]
            left = scalar.loop(number + 1, bounds, halve)[0]
            right = own - left + middle
            is_right = (right < end) & ((left >= middle) | precedes(right, left))
            return source(select(is_right, right, left))

        return 1, [compute(shape, element, I32)]

    first = compute(shape, lambda *at: at[axis], I32, folds=False)
    (order,) = control.repeat((length - 1).bit_length(), [first], merge)

    def arranged(x: Tensor) -> Tensor:
        return compute(shape, lambda *at: x.at(replaced(at, axis, order.at(at).to(INDEX))), x.dtype)

    return [tuple(map(arranged, it)) for it in operands]

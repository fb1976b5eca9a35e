"""What the compiler's emulation of 64-bit integers lacks, for a GPU that has none.

It can't divide them, or carry them from one step of a loop to the next.
"""

from collections.abc import Iterator, Sequence

from halvik._compiler.program.dtypes import I64, INDEX, U32, U64
from halvik._compiler.program.scalar import Scalar, known, loop, select, variable


def emulate(root: Scalar) -> Scalar:
    """The same formula, with neither of those."""
    done: dict[Scalar, Scalar] = {}
    results: dict[Scalar, list[Scalar]] = {}

    def visit(it: Scalar) -> Scalar:
        if it not in done:
            if it.op == "result":
                if it.args[0] not in results:
                    results[it.args[0]] = in_halves(it.args[0])
                done[it] = results[it.args[0]][it.data]
            elif it.op in ("div", "rem") and it.dtype in (I64, U64):
                done[it] = visit(_divide(it.op, *it.args))
            elif it.args:
                done[it] = Scalar(it.op, it.dtype, tuple([visit(a) for a in it.args]), it.data)
            else:
                done[it] = it
        return done[it]

    def in_halves(old: Scalar) -> list[Scalar]:
        (index, *carried), width = old.data, len(old.data) - 1
        first = _split([visit(it) for it in old.args[1 : 1 + width]])
        variables = [variable(None, it.dtype) for it in first]
        done.update(zip(carried, _joined(carried, iter(variables)), strict=True))
        following = _split([visit(it) for it in old.args[1 + width :]])
        new = Scalar("loop", INDEX, (visit(old.args[0]), *first, *following), [index, *variables])
        return _joined(
            carried, (Scalar("result", it.dtype, (new,), at) for at, it in enumerate(first))
        )

    return visit(root)


def _split(values: Sequence[Scalar]) -> list[Scalar]:
    wide = ([it.to(U32), (it >> 32).to(U32)] if it.dtype in (I64, U64) else [it] for it in values)
    return [part for it in wide for part in it]


def _joined(like: Sequence[Scalar], parts: Iterator[Scalar]) -> list[Scalar]:
    return [
        next(parts).to(it.dtype) | next(parts).to(it.dtype) << 32
        if it.dtype in (I64, U64)
        else next(parts)
        for it in like
    ]


def _divide(op: str, a: Scalar, b: Scalar) -> Scalar:
    """Long division, a bit at a time. The quotient's bits take the place of the dividend's."""
    dividend, divisor = (abs(it).to(U64) for it in (a, b))

    def step(_: Scalar, bits: Scalar, rest: Scalar) -> list[Scalar]:
        doubled = rest << 1 | bits >> 63
        fits = (doubled >= divisor) | (rest >> 63).equals(1)
        return [bits << 1 | fits.to(U64), select(fits, doubled - divisor, doubled)]

    quotient, rest = (it.to(a.dtype) for it in loop(64, [dividend, known(0, U64)], step))
    return (
        select((a < 0) ^ (b < 0), -quotient, quotient)
        if op == "div"
        else select(a < 0, -rest, rest)
    )

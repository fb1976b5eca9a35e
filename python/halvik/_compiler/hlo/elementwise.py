"""The operations that compute each element from those at its own place."""

from collections.abc import Sequence

from halvik._compiler.errors import UnsupportedError
from halvik._compiler.hlo import arithmetic, complex_numbers
from halvik._compiler.hlo.complex_numbers import Complex
from halvik._compiler.hlo.syntax import Operation
from halvik._compiler.program import narrow
from halvik._compiler.program.dtypes import BOOL
from halvik._compiler.program.scalar import Scalar, known

Element = tuple[Scalar, ...]
"""A real number, or the two parts of a complex one."""

_NAMES = {
    *arithmetic.FUNCTIONS,
    *("compare", "complex", "convert", "count_leading_zeros", "popcnt", "reduce_precision"),
    *("shift_left", "shift_right_arithmetic", "shift_right_logical"),
}
_EXACT = ("abs", "clamp", "convert", "maximum", "minimum", "negate", "select", "sign")
"""Their results need no rounding to a narrow float."""


def is_one(op: Operation) -> bool:
    if op.name == "bitcast_convert":
        source = op.operands[0].type
        return (source.dtype.bits, source.is_complex) == (op.type.dtype.bits, op.type.is_complex)
    return op.name in _NAMES


def apply(op: Operation, operands: Sequence[Element]) -> Element:
    """Each result is rounded to its type, so that it is the same whether it is stored or not."""
    dtype, source = op.type.dtype, op.operands[0].type.dtype
    if op.name == "bitcast_convert" and dtype is source:
        return operands[0]
    if op.name == "bitcast_convert":
        return tuple(
            arithmetic.from_bits(arithmetic.to_bits(it, source), dtype) for it in operands[0]
        )
    if op.name == "convert":
        real, imag, *_ = *operands[0], known(0, source.computed)
        parts = tuple(arithmetic.convert(it, dtype) for it in (real, imag))
        return (parts[0] | parts[1],) if dtype is BOOL else parts[: 1 + op.type.is_complex]
    if op.name == "complex":
        return (*operands[0], *operands[1])
    if any(len(it) == 2 for it in operands):
        result = _complex(op, [Complex(*it) if len(it) == 2 else it[0] for it in operands])
        return (result.real, result.imag) if isinstance(result, Complex) else (result,)
    real = _real(op, *(it[0] for it in operands))
    return (real if op.name in _EXACT and dtype.is_float else narrow.converted(real, dtype),)


def _complex(op: Operation, operands: Sequence[Scalar | Complex]) -> Scalar | Complex:
    a, b = operands[0], operands[-1]
    if op.name == "compare" and isinstance(a, Complex) and isinstance(b, Complex):
        return complex_numbers.compare(op.word("comparison_direction"), a, b)
    if op.name not in complex_numbers.FUNCTIONS:
        raise UnsupportedError("it is not supported for complex numbers")
    return complex_numbers.FUNCTIONS[op.name](*operands)


def _real(op: Operation, x: Scalar, *others: Scalar) -> Scalar:
    dtype = op.type.dtype
    if op.name == "compare":
        is_total = op.word("compare_type") == "TOTALORDER"
        return arithmetic.compare(op.word("comparison_direction"), is_total, x, *others)
    if op.name.startswith("shift"):
        return arithmetic.shift(op.name, dtype, x, *others)
    if op.name == "popcnt":
        return arithmetic.count_ones(arithmetic.to_bits(x, dtype))
    if op.name == "count_leading_zeros":
        return arithmetic.count_leading_zeros(arithmetic.to_bits(x, dtype), dtype.bits)
    if op.name == "reduce_precision":
        bits = map(op.integer, ("exponent_bits", "mantissa_bits"))
        return arithmetic.reduce_precision(x, dtype, *bits)
    return arithmetic.FUNCTIONS[op.name](x, *others)

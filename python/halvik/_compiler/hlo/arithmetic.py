"""What StableHLO's operations mean for real elements, down to XLA's choices where it leaves any."""

import math
from collections.abc import Callable, Mapping
from functools import partial

from halvik._compiler.program import elementary, narrow, scalar, scope, trigonometry
from halvik._compiler.program.dtypes import BOOL, BY_NAME, F16, F32, F64, I32, I64, U32, DType
from halvik._compiler.program.elementary import is_nan, with_sign_of
from halvik._compiler.program.scalar import Scalar, known, minimum, select


def _integer(kind: str, bits: int) -> DType:
    return BY_NAME[f"{kind}{max(bits, 8)}"]


def to_bits(x: Scalar, dtype: DType) -> Scalar:
    """An element's bits, as an unsigned integer."""
    bits = (narrow.encode(x, dtype) if dtype.is_float else x).bits_as(_integer("uint", dtype.bits))
    return bits & (1 << dtype.bits) - 1 if dtype.bits < 8 else bits


def from_bits(bits: Scalar, dtype: DType) -> Scalar:
    bits = bits.to(_integer("uint", dtype.bits))
    if dtype.is_float:
        return narrow.decode(bits.bits_as(dtype.stored), dtype)
    return narrow.converted(bits, dtype)


def convert(x: Scalar, dtype: DType) -> Scalar:
    """A float saturates as an integer, and NaN gives 0."""
    if not (x.dtype.is_float and dtype.is_integer):
        return narrow.converted(x, dtype)
    least, most = dtype.limits
    is_inside = (x >= least) & (x < most + 1)
    whole = select(is_inside, x, 0).to(I32 if dtype.bits < 32 else dtype).to(dtype)
    return select(x < least, least, select(x >= most + 1, most, whole))


def _divide(op: str, a: Scalar, b: Scalar) -> Scalar:
    """An integer over 0 is all ones, and leaves itself."""
    if a.dtype.is_float:
        return a / b if op == "div" else elementary.fmod(a, b)
    is_zero = b.equals(0)
    overflows = b.equals(-1) & a.equals(a.dtype.limits[0]) if a.dtype.kind == "i" else is_zero
    result = scalar.apply(op, a, select(is_zero | overflows, 1, b))
    return select(is_zero, ~known(0, a.dtype) if op == "div" else a, result)


def shift(name: str, dtype: DType, x: Scalar, count: Scalar) -> Scalar:
    """A count of the type's width or more leaves no bit."""
    bits, count = to_bits(x, dtype), to_bits(count, dtype)
    limited = minimum(count, dtype.bits - 1)
    if name == "shift_right_arithmetic":
        signed = from_bits(bits, BY_NAME[f"int{dtype.bits}"])
        return (signed >> limited.to(signed.dtype)).to(dtype)
    moved = bits << limited if name == "shift_left" else bits >> limited
    return select(count < dtype.bits, moved, 0).to(dtype)


def count_ones(bits: Scalar) -> Scalar:
    if bits.dtype.bits == 64:
        return count_ones(bits.to(U32)) + count_ones((bits >> 32).to(U32))
    x = bits.to(U32)
    x = x - (x >> 1 & 0x55555555)
    x = (x & 0x33333333) + (x >> 2 & 0x33333333)
    return (x + (x >> 4) & 0x0F0F0F0F) * 0x01010101 >> 24


def count_leading_zeros(bits: Scalar, width: int) -> Scalar:
    for step in range(width.bit_length() - 1):
        bits = bits | bits >> (1 << step)
    return width - count_ones(bits)


def _in_total_order(x: Scalar) -> Scalar:
    bits = x.bits_as(I64 if x.dtype is F64 else I32)
    return select(bits < 0, bits ^ bits.dtype.limits[1], bits)


def compare(direction: str, is_total: bool, a: Scalar, b: Scalar) -> Scalar:
    if a.dtype is BOOL:
        a, b = a.to(I32), b.to(I32)
    elif is_total and a.dtype.is_float:
        a, b = _in_total_order(a), _in_total_order(b)
    if direction in ("EQ", "NE"):
        return a.equals(b) if direction == "EQ" else ~a.equals(b)
    return {"LT": a < b, "LE": a <= b, "GT": a > b, "GE": a >= b}[direction]


def reduce_precision(x: Scalar, dtype: DType, exponent_bits: int, fraction_bits: int) -> Scalar:
    wide, fraction, exponent = (F64, 52, 11) if dtype is F64 else (F32, 23, 8)
    bits = to_bits(x, wide)
    if (dropped := fraction - fraction_bits) > 0:
        bits = bits + (bits >> dropped & 1) + ((1 << dropped - 1) - 1) >> dropped << dropped
    rounded = from_bits(bits, wide)
    if exponent_bits < (5 if dtype is F16 else exponent):
        greatest = (1 << exponent_bits - 1) - 1
        magnitude = select(abs(rounded) < 2.0 ** (1 - greatest), 0, abs(rounded))
        rounded = with_sign_of(x, select(magnitude < 2.0 ** (greatest + 1), magnitude, math.inf))
    return select(is_nan(x), x if fraction_bits else math.inf, rounded)


def _power(x: Scalar, y: Scalar) -> Scalar:
    if not x.dtype.is_float:
        return elementary.integer_power(x, y)
    # In float32, the rounding of a large logarithm costs the result several digits.
    is_whole = y.op == "known" and y.data in range(-8, 9)
    wide = F64 if scope.program().style.float64 and not is_whole else x.dtype
    return elementary.power(x.to(wide), y.to(wide)).to(x.dtype)


def _sign(x: Scalar) -> Scalar:
    return select(x > 0, 1, select(x < 0, -1, x) if x.dtype.kind != "u" else x)


def _round_away(x: Scalar) -> Scalar:
    below = elementary.floor(abs(x))
    return with_sign_of(x, select(abs(x) - below >= 0.5, below + 1, below))


def _cube_root(x: Scalar) -> Scalar:
    guess = elementary.exp(elementary.log(abs(x)) / 3)
    better = guess - (guess - abs(x) / (guess * guess)) / 3
    return select((abs(x) > 0) & (abs(x) < math.inf), with_sign_of(x, better), x)


def _exp2(x: Scalar) -> Scalar:
    """Exact for an integer."""
    integer, fraction, bias = (I64, 52, 1023) if x.dtype is F64 else (I32, 23, 127)
    bounded = scalar.clamp(select(is_nan(x), 0, x), -bias - 64, bias + 2)
    whole = elementary.nearest(bounded)
    result, count = elementary.exp((bounded - whole) * math.log(2)), whole.to(I32).to(integer)
    for half in (count >> 1, count - (count >> 1)):
        result = result * ((half + bias) << fraction).bits_as(x.dtype)
    return select(is_nan(x), x, result)


def _log2(x: Scalar) -> Scalar:
    """Exact for a power of two."""
    integer, fraction = (I64, 52) if x.dtype is F64 else (I32, 23)
    bits = x.bits_as(integer)
    exponent = bits - known(math.sqrt(0.5), x.dtype).bits_as(integer) >> fraction
    rest = elementary.log((bits - (exponent << fraction)).bits_as(x.dtype)) / math.log(2)
    return select((x > 0) & (x < math.inf), rest + exponent.to(I32).to(x.dtype), elementary.log(x))


def _tangent(x: Scalar) -> Scalar:
    sine, cosine = trigonometry.sine_and_cosine(x)
    return sine / cosine


def _or_logical(op: str, logical: str, a: Scalar, b: Scalar) -> Scalar:
    return scalar.apply(logical if a.dtype is BOOL else op, a, b)


FUNCTIONS: Mapping[str, Callable[..., Scalar]] = {
    "abs": abs,
    "add": partial(_or_logical, "add", "or"),
    "and": partial(scalar.apply, "and"),
    "atan2": trigonometry.atan2,
    "cbrt": _cube_root,
    "ceil": elementary.ceil,
    "clamp": lambda least, x, most: scalar.clamp(x, least, most),
    "cosine": lambda x: trigonometry.sine_and_cosine(x)[1],
    "divide": partial(_divide, "div"),
    "exp2": _exp2,
    "exponential": elementary.exp,
    "exponential_minus_one": elementary.expm1,
    "floor": elementary.floor,
    "fma": partial(scalar.apply, "fma"),
    "imag": lambda x: known(0, x.dtype),
    "is_finite": lambda x: abs(x) < math.inf,
    "log": elementary.log,
    "log2": _log2,
    "log_plus_one": elementary.log1p,
    "logistic": elementary.sigmoid,
    "maximum": partial(_or_logical, "max", "or"),
    "minimum": partial(_or_logical, "min", "and"),
    "multiply": partial(_or_logical, "mul", "and"),
    "negate": lambda x: -x,
    "not": lambda x: ~x,
    "or": partial(scalar.apply, "or"),
    "power": _power,
    "real": lambda x: x,
    "remainder": partial(_divide, "rem"),
    "round_nearest_afz": _round_away,
    "round_nearest_even": elementary.nearest,
    "rsqrt": lambda x: 1 / elementary.sqrt(x),
    "select": select,
    "sign": _sign,
    "sine": lambda x: trigonometry.sine_and_cosine(x)[0],
    "sqrt": elementary.sqrt,
    "subtract": partial(_or_logical, "sub", "xor"),
    "tan": _tangent,
    "tanh": elementary.tanh,
    "xor": partial(scalar.apply, "xor"),
}
"""Those that need nothing but their operands' values."""

"""The elementary functions, from the few that the compiler has for every target.

It has them only for float32, so those of float64 are series of our own.
"""

import math
from collections.abc import Sequence

from halvik._compiler.errors import UnsupportedError
from halvik._compiler.program.dtypes import F64, I32, I64
from halvik._compiler.program.scalar import Scalar, apply, clamp, known, loop, maximum, select

# ln 2 as a part whose products with an exponent are exact, and the rest.
_LN2_HIGH = math.floor(math.log(2) * 2**32) / 2**32
_LN2_LOW = 1.9082149292705877e-10


def polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    result = known(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


def is_nan(x: Scalar) -> Scalar:
    return ~x.equals(x)


def is_infinite(x: Scalar) -> Scalar:
    return abs(x).equals(math.inf)


def is_negative(x: Scalar) -> Scalar:
    """Whether its sign bit is set, as that of -0 is."""
    return x.bits_as(I64 if x.dtype is F64 else I32) < 0


def with_sign_of(x: Scalar, magnitude: Scalar) -> Scalar:
    return select(is_negative(x), -magnitude, magnitude)


def single(op: str, x: Scalar) -> Scalar:
    """A function that there is only in float32."""
    if x.dtype is F64 and x.op != "known":
        raise UnsupportedError(f"{op} is not supported for float64")
    return apply(op, x)


def sqrt(x: Scalar) -> Scalar:
    return apply("sqrt", x)


def floor(x: Scalar) -> Scalar:
    return apply("floor", x) if x.dtype.is_float else x


def ceil(x: Scalar) -> Scalar:
    return apply("ceil", x) if x.dtype.is_float else x


def nearest(x: Scalar) -> Scalar:
    """Rounds, with ties to the even integer."""
    return apply("roundeven", x) if x.dtype.is_float else x


def _expm1_near_zero(x: Scalar) -> Scalar:
    """For up to 0.5 either way."""
    count = 15 if x.dtype is F64 else 8
    return x * polynomial(x, [1 / math.factorial(it + 1) for it in range(count)])


def _log_of_ratio(s: Scalar) -> Scalar:
    """`log((1 + s) / (1 - s))`, for up to 0.2 either way."""
    count = 12 if s.dtype is F64 else 6
    return s * polynomial(s * s, [2 / (2 * it + 1) for it in range(count)])


def exp(x: Scalar) -> Scalar:
    if x.dtype is not F64:
        return apply("exp", x)
    bounded = clamp(select(is_nan(x), 0, x), -750, 750)
    exponent = floor(bounded * (1 / math.log(2)) + 0.5)
    result = _expm1_near_zero(bounded - exponent * _LN2_HIGH - exponent * _LN2_LOW) + 1
    # In two steps, since the power of two may be too large or small by itself.
    whole = exponent.to(I32).to(I64)
    for half in (whole >> 1, whole - (whole >> 1)):
        result = result * ((half + 1023) << 52).bits_as(F64)
    return select(is_nan(x), x, result)


def log(x: Scalar) -> Scalar:
    if x.dtype is F64:
        bits = x.bits_as(I64)
        exponent = (bits - known(math.sqrt(0.5), F64).bits_as(I64)) >> 52
        fraction = (bits - (exponent << 52)).bits_as(F64)
        count = exponent.to(I32).to(F64)
        value = (
            _log_of_ratio((fraction - 1) / (fraction + 1)) + count * _LN2_LOW + count * _LN2_HIGH
        )
    else:
        value = apply("log", x)
    edge = select(x.equals(0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), value, edge)


def expm1(x: Scalar) -> Scalar:
    return select(abs(x) < 0.5, _expm1_near_zero(x), exp(x) - 1)


def log1p(x: Scalar) -> Scalar:
    return select(abs(x) < 0.3, _log_of_ratio(x / (x + 2)), log(x + 1))


def sigmoid(x: Scalar) -> Scalar:
    return 1 / (1 + exp(-x))


def softplus(x: Scalar) -> Scalar:
    return maximum(x, 0) + log1p(exp(-abs(x)))


def tanh(x: Scalar) -> Scalar:
    if x.dtype is not F64:
        # Some GPUs overflow on the way to 1.
        return apply("tanh", clamp(x, -10, 10))
    less_one = expm1(-2 * abs(x))
    return with_sign_of(x, -less_one / (less_one + 2))


def sinh(x: Scalar) -> Scalar:
    less_one, root = expm1(abs(x)), exp(abs(x) * 0.5)
    small = (less_one + less_one / (less_one + 1)) * 0.5
    return with_sign_of(x, select(abs(x) < 20, small, root * 0.5 * root))


def cosh(x: Scalar) -> Scalar:
    root = exp(abs(x) * 0.5)
    return root * 0.5 * root + 0.5 / (root * root)


def asinh(x: Scalar) -> Scalar:
    small = log1p(abs(x) + x * x / (1 + sqrt(x * x + 1)))
    return with_sign_of(x, select(abs(x) < 1e9, small, log(abs(x)) + math.log(2)))


def acosh(x: Scalar) -> Scalar:
    small = select(x < 1, math.nan, log1p(x - 1 + sqrt((x - 1) * (x + 1))))
    return select(x < 1e9, small, log(x) + math.log(2))


def atanh(x: Scalar) -> Scalar:
    return (log1p(x) - log1p(-x)) * 0.5


def asin(x: Scalar) -> Scalar:
    return select(abs(x) > 1, math.nan, 2 * single("atan", x / (1 + sqrt((1 - x) * (1 + x)))))


def acos(x: Scalar) -> Scalar:
    angle = 2 * single("atan", sqrt((1 - abs(x)) / (1 + abs(x))))
    return select(abs(x) > 1, math.nan, select(x < 0, math.pi - angle, angle))


def gelu(x: Scalar) -> Scalar:
    return 0.5 * x * (1 + single("erf", x * math.sqrt(0.5)))


def gelu_by_tanh(x: Scalar) -> Scalar:
    # `(1 + tanh(u)) / 2` is `sigmoid(2u)`, which loses no digits far below zero.
    return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))


def power(x: Scalar, y: Scalar) -> Scalar:
    """C's `pow`, for floats of one type."""
    if y.op == "known" and y.data in (0.5, -0.5):
        return sqrt(x) if y.data > 0 else 1 / sqrt(x)
    if y.op == "known" and y.data in range(-8, 9):
        result = known(1, x.dtype)
        for _ in range(abs(int(y.data))):
            result = x * result
        return result if y.data >= 0 else 1 / result
    is_whole = floor(y).equals(y)
    # A small whole power of a whole number must be exact.
    is_small = is_whole & (abs(y) < 16)
    product = _repeated(x, select(is_small, abs(y), 0).to(I32), 4)
    magnitude = select(abs(x).equals(1), 1, exp(y * log(abs(x))))
    is_odd = is_whole & ~floor(y * 0.5).equals(y * 0.5)
    value = select(is_odd, with_sign_of(x, magnitude), magnitude)
    value = select((x < 0) & ~is_whole & ~is_infinite(x), math.nan, value)
    return select(is_small, select(y < 0, 1 / product, product), value)


def _repeated(x: Scalar, count: Scalar, bits: int) -> Scalar:
    result = known(1, x.dtype)
    for bit in range(bits):
        result = select((count >> bit & 1).equals(1), result * x, result)
        x = x * x
    return result


def integer_power(x: Scalar, y: Scalar) -> Scalar:
    """For integers, with a negative power rounded towards zero."""

    def step(_: Scalar, result: Scalar, square: Scalar, rest: Scalar) -> list[Scalar]:
        return [select((rest & 1).equals(1), result * square, result), square * square, rest >> 1]

    result = loop(y.dtype.bits, [known(1, x.dtype), x, abs(y)], step)[0]
    return select((y < 0) & ~abs(x).equals(1), 0, result)


def fmod(x: Scalar, y: Scalar) -> Scalar:
    """C's `fmod`, which is exact: the divisor is subtracted at each power of two in turn."""
    is_plain = (abs(x) < math.inf) & (abs(y) > 0)
    integer, fraction_bits = (I64, 52) if x.dtype is F64 else (I32, 23)
    dividend, divisor = select(is_plain, abs(x), 0), abs(y)
    gap = (dividend.bits_as(integer) >> fraction_bits) - (divisor.bits_as(integer) >> fraction_bits)
    gap = maximum(gap, 0)

    def step(_: Scalar, rest: Scalar, multiple: Scalar) -> list[Scalar]:
        return [select(rest >= multiple, rest - multiple, rest), multiple * 0.5]

    largest = (divisor.bits_as(integer) + (gap << fraction_bits)).bits_as(x.dtype)
    rest = loop((gap + 1).to(known(0).dtype), [dividend, largest], step)[0]
    return select(is_plain, with_sign_of(x, rest), math.nan)

"""The formula of a complex element, as those of its two parts."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from halvik._compiler.program import elementary
from halvik._compiler.program.elementary import is_infinite, with_sign_of
from halvik._compiler.program.scalar import Scalar, known, maximum, minimum, select
from halvik._compiler.program.trigonometry import atan2, sine_and_cosine


@dataclass(frozen=True)
class Complex:
    real: Scalar
    imag: Scalar

    def __add__(self, other: Complex) -> Complex:
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Complex) -> Complex:
        return Complex(self.real - other.real, self.imag - other.imag)

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __mul__(self, other: Complex) -> Complex:
        (a, b), (c, d) = (self.real, self.imag), (other.real, other.imag)
        return Complex(a * c - b * d, a * d + b * c)

    def __truediv__(self, other: Complex) -> Complex:
        """By Smith's method, which squares nothing."""
        is_flat = abs(other.real) >= abs(other.imag)
        top, bottom = (choose(is_flat, it, -it.turned()) for it in (self, other))
        ratio = bottom.imag / bottom.real
        size = bottom.real + bottom.imag * ratio
        usual = Complex((top.real + top.imag * ratio) / size, (top.imag - top.real * ratio) / size)
        by_parts = Complex(top.real / bottom.real, top.imag / bottom.real)
        return choose(bottom.real.equals(0) | is_infinite(bottom.real), by_parts, usual)

    def __abs__(self) -> Scalar:
        a, b = abs(self.real), abs(self.imag)
        small, large = minimum(a, b), maximum(a, b)
        ratio = select(large.equals(0), 0, small / large)
        size = large * elementary.sqrt(1 + ratio * ratio)
        return select(is_infinite(a) | is_infinite(b), math.inf, size)

    def turned(self) -> Complex:
        """Times i."""
        return Complex(-self.imag, self.real)

    def equals(self, other: Complex) -> Scalar:
        return self.real.equals(other.real) & self.imag.equals(other.imag)

    def of(self, number: float) -> Complex:
        """A real number of its type."""
        return Complex(known(number, self.real.dtype), known(0, self.real.dtype))


def choose(condition: Scalar, a: Complex, b: Complex) -> Complex:
    return Complex(select(condition, a.real, b.real), select(condition, a.imag, b.imag))


def _times(factor: Scalar, size: Scalar) -> Scalar:
    """A product in which 0 prevails over infinity."""
    return select(factor.equals(0), factor, factor * size)


def _exp(z: Complex) -> Complex:
    (sine, cosine), root = sine_and_cosine(z.imag), elementary.exp(z.real * 0.5)
    return Complex(cosine * root * root, _times(_times(sine, root), root))


def _expm1(z: Complex) -> Complex:
    half, cosine = sine_and_cosine(z.imag * 0.5)[0], sine_and_cosine(z.imag)[1]
    return Complex(elementary.expm1(z.real) * cosine - 2 * half * half, _exp(z).imag)


def _log(z: Complex) -> Complex:
    return Complex(elementary.log(abs(z)), atan2(z.imag, z.real))


def _log1p(z: Complex) -> Complex:
    far, excess = _log(z + z.of(1)), z.real * (z.real + 2) + z.imag * z.imag
    return Complex(select(abs(excess) < 0.5, elementary.log1p(excess) * 0.5, far.real), far.imag)


def _sqrt(z: Complex) -> Complex:
    large = elementary.sqrt(abs(z) * 0.5 + abs(z.real) * 0.5)
    small = select(large.equals(0), 0, abs(z.imag) / (2 * large))
    real, imag = (select(z.real < 0, *it) for it in ((small, large), (large, small)))
    return Complex(real, with_sign_of(z.imag, imag))


def _sine(z: Complex) -> Complex:
    sine, cosine = sine_and_cosine(z.real)
    return Complex(_times(sine, elementary.cosh(z.imag)), cosine * elementary.sinh(z.imag))


def _cosine(z: Complex) -> Complex:
    sine, cosine = sine_and_cosine(z.real)
    return Complex(cosine * elementary.cosh(z.imag), -_times(sine, elementary.sinh(z.imag)))


def _tanh(z: Complex) -> Complex:
    """With all terms over `cosh(real) ** 2`, so that none overflows."""
    (sine, cosine), flat = sine_and_cosine(z.imag), elementary.tanh(z.real)
    inverse = 1 / elementary.cosh(z.real)
    size = flat * flat + cosine * cosine * inverse * inverse
    return Complex(flat / size, sine * cosine * inverse * inverse / size)


def _power(z: Complex, w: Complex) -> Complex:
    zero, one = z.of(0), z.of(1)
    usual = choose(z.equals(zero) & (w.real > 0), zero, _exp(w * _log(z)))
    return choose(w.equals(zero) | z.equals(one), one, usual)


def _sign(z: Complex) -> Complex:
    size = abs(z)
    return choose(size.equals(0), z, Complex(z.real / size, z.imag / size))


def _is_less(a: Complex, b: Complex) -> Scalar:
    return (a.real < b.real) | a.real.equals(b.real) & (a.imag < b.imag)


def compare(direction: str, a: Complex, b: Complex) -> Scalar:
    """By the real parts, and then the imaginary ones."""
    same, less, more = a.equals(b), _is_less(a, b), _is_less(b, a)
    return {"EQ": same, "NE": ~same, "LT": less, "LE": less | same, "GT": more, "GE": more | same}[
        direction
    ]


FUNCTIONS: Mapping[str, Callable[..., Scalar | Complex]] = {
    "abs": abs,
    "add": Complex.__add__,
    "atan2": lambda y, x: -_log((x + y.turned()) / _sqrt(x * x + y * y)).turned(),
    "cbrt": lambda z: _power(z, z.of(1 / 3)),
    "cosine": _cosine,
    "divide": Complex.__truediv__,
    "exp2": lambda z: _exp(z * z.of(math.log(2))),
    "exponential": _exp,
    "exponential_minus_one": _expm1,
    "imag": lambda z: z.imag,
    "log": _log,
    "log2": lambda z: _log(z) / z.of(math.log(2)),
    "log_plus_one": _log1p,
    "logistic": lambda z: z.of(1) / (z.of(1) + _exp(-z)),
    "maximum": lambda a, b: choose(_is_less(a, b), b, a),
    "minimum": lambda a, b: choose(_is_less(b, a), b, a),
    "multiply": Complex.__mul__,
    "negate": Complex.__neg__,
    "power": _power,
    "real": lambda z: z.real,
    "rsqrt": lambda z: z.of(1) / _sqrt(z),
    "select": choose,
    "sign": _sign,
    "sine": _sine,
    "sqrt": _sqrt,
    "subtract": Complex.__sub__,
    "tan": lambda z: -_tanh(z.turned()).turned(),
    "tanh": _tanh,
}

"""Operators that compute each element from the same element of their inputs."""

import functools
import math
from collections.abc import Callable, Mapping

from halvik._compiler.errors import InvalidError
from halvik._compiler.importer.model import element_type
from halvik._compiler.importer.node import MICROSOFT, OPERATORS, Node, operator
from halvik._compiler.program import elementary as fn
from halvik._compiler.program import host, narrow, scalar
from halvik._compiler.program.dtypes import BOOL, F64, I32, DType
from halvik._compiler.program.scalar import Scalar, clamp, known, maximum, minimum, select
from halvik._compiler.program.shaping import broadcast_to, elementwise
from halvik._compiler.program.tensor import Tensor, full

_PLAIN: Mapping[str, Callable[..., Scalar]] = {
    "Abs": abs,
    "Acos": fn.acos,
    "Acosh": fn.acosh,
    "Add": Scalar.__add__,
    "And": Scalar.__and__,
    "Asin": fn.asin,
    "Asinh": fn.asinh,
    "Atan": lambda x: fn.single("atan", x),
    "Atanh": fn.atanh,
    "BitwiseAnd": Scalar.__and__,
    "BitwiseNot": Scalar.__invert__,
    "BitwiseOr": Scalar.__or__,
    "BitwiseXor": Scalar.__xor__,
    "Ceil": fn.ceil,
    "Cos": lambda x: fn.single("cos", x),
    "Cosh": fn.cosh,
    "Erf": lambda x: fn.single("erf", x),
    "Exp": fn.exp,
    "Expm1": fn.expm1,
    "Floor": fn.floor,
    "Log": fn.log,
    "Log1p": fn.log1p,
    "Max": lambda *xs: functools.reduce(maximum, xs),
    "Mean": lambda *xs: scalar.total(xs) / len(xs),
    "Min": lambda *xs: functools.reduce(minimum, xs),
    "Mul": Scalar.__mul__,
    "Neg": Scalar.__neg__,
    "Not": Scalar.__invert__,
    "Or": Scalar.__or__,
    "Reciprocal": lambda x: 1 / x,
    "Round": fn.nearest,
    "Sign": lambda x: select(x > 0, 1, select(x < 0, -known(1, x.dtype), x)),
    "Sin": lambda x: fn.single("sin", x),
    "Sinh": fn.sinh,
    "Sqrt": fn.sqrt,
    "Sub": Scalar.__sub__,
    "Sum": lambda *xs: scalar.total(xs),
    "Tan": lambda x: fn.single("sin", x) / fn.single("cos", x),
    "Xor": Scalar.__xor__,
}
_TESTS: Mapping[str, Callable[..., Scalar]] = {
    "Equal": Scalar.equals,
    "Greater": Scalar.__gt__,
    "GreaterOrEqual": Scalar.__ge__,
    "IsNaN": fn.is_nan,
    "Less": Scalar.__lt__,
    "LessOrEqual": Scalar.__le__,
}
# Each with its attributes and their defaults, in the order in which it takes them.
ACTIVATIONS: Mapping[str, tuple[Callable[..., Scalar], Mapping[str, float]]] = {
    "Celu": (lambda x, a: maximum(x, 0) + minimum(a * fn.expm1(x / a), 0), {"alpha": 1}),
    "Elu": (lambda x, a: select(x < 0, a * fn.expm1(x), x), {"alpha": 1}),
    "HardSigmoid": (lambda x, a, b: clamp(a * x + b, 0, 1), {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": (lambda x: x * clamp(x * (1 / 6) + 0.5, 0, 1), {}),
    "LeakyRelu": (lambda x, a: select(x < 0, a * x, x), {"alpha": 0.01}),
    "Mish": (lambda x: x * fn.tanh(fn.softplus(x)), {}),
    "Relu": (lambda x: maximum(x, 0), {}),
    "Selu": (
        lambda x, a, g: g * select(x > 0, x, a * fn.expm1(x)),
        {"alpha": 1.6732632423543772, "gamma": 1.0507009873554805},
    ),
    "Shrink": (
        lambda x, b, edge: select(x < -edge, x + b, select(x > edge, x - b, 0)),
        {"bias": 0, "lambd": 0.5},
    ),
    "Sigmoid": (fn.sigmoid, {}),
    "Softplus": (fn.softplus, {}),
    "Softsign": (lambda x: x / (1 + abs(x)), {}),
    "Tanh": (fn.tanh, {}),
    "ThresholdedRelu": (lambda x, a: select(x > a, x, 0), {"alpha": 1}),
}


def _of_one_type(*inputs: Tensor) -> None:
    if len({it.dtype for it in inputs}) > 1:
        raise InvalidError(f"its inputs have different types: {', '.join(map(str, inputs))}")


@operator(*_PLAIN, *_TESTS)
def plain(node: Node, *inputs: Tensor) -> Tensor:
    _of_one_type(*inputs)
    if node.op in _TESTS:
        return elementwise(_TESTS[node.op], *inputs, dtype=BOOL)
    if node.op == "Reciprocal" and not inputs[0].dtype.is_float:
        return divide(node, full([], 1, inputs[0].dtype), inputs[0])
    return elementwise(_PLAIN[node.op], *inputs)


@operator(*ACTIVATIONS)
def activation(node: Node, x: Tensor) -> Tensor:
    formula, defaults = ACTIVATIONS[node.op]
    values = [node.get(*it) for it in defaults.items()]
    node.refuse(integers=bool(values) and not x.dtype.is_float)
    return elementwise(lambda it: formula(it, *values), x)


@operator("Gelu")
@operator("Gelu", domain=MICROSOFT)
def gelu(node: Node, x: Tensor) -> Tensor:
    return elementwise(node.choice("approximate", {"none": fn.gelu, "tanh": fn.gelu_by_tanh}), x)


@operator("PRelu")
def prelu(node: Node, x: Tensor, slope: Tensor) -> Tensor:
    return elementwise(lambda it, a: select(it < 0, it * a, it), x, broadcast_to(slope, x.shape))


@operator("Clip")
def clip(node: Node, x: Tensor, least: Tensor | None = None, most: Tensor | None = None) -> Tensor:
    for name, bound, limit in (("min", least, maximum), ("max", most, minimum)):
        if name in node.attributes:
            bound = full([], node[name], x.dtype)
        if bound is not None:
            x = elementwise(limit, x, broadcast_to(bound, x.shape) if x.rank else bound)
    return x


@operator("Where")
def where(node: Node, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    _of_one_type(a, b)
    return elementwise(select, condition, a, b, dtype=a.dtype)


@operator("IsInf")
def is_inf(node: Node, x: Tensor) -> Tensor:
    def test(it: Scalar) -> Scalar:
        above, below = (bool(node.get(f"detect_{it}", 1)) for it in ("positive", "negative"))
        return it.equals(math.inf) & above | it.equals(-math.inf) & below

    return elementwise(test, x, dtype=BOOL)


def _integer_division(a: Tensor, b: Tensor, formula: Callable[..., Scalar]) -> Tensor:
    """`formula` takes the quotient, the remainder and the divisor. No division in it can trap."""
    host.require_all(lambda it: ~it.equals(0), b, problem="it divides an integer by zero")

    def element(x: Scalar, y: Scalar) -> Scalar:
        flips = y.equals(-1) if y.dtype.kind == "i" else known(0, BOOL)
        safe = select(y.equals(0) | flips, 1, y)
        return formula(select(flips, -x, x / safe), x % safe, y)

    return elementwise(element, a, b)


@operator("Div")
def divide(node: Node, a: Tensor, b: Tensor) -> Tensor:
    _of_one_type(a, b)
    if a.dtype.is_float:
        return elementwise(Scalar.__truediv__, a, b)
    return _integer_division(a, b, lambda quotient, *_: quotient)


@operator("Mod")
def modulo(node: Node, a: Tensor, b: Tensor) -> Tensor:
    _of_one_type(a, b)

    def signed(rest: Scalar, y: Scalar) -> Scalar:
        if node.get("fmod"):
            return rest
        zero = fn.with_sign_of(y, abs(rest)) if a.dtype.is_float else rest
        return select(rest.equals(0), zero, select((rest < 0) ^ (y < 0), rest + y, rest))

    if a.dtype.is_float:
        return elementwise(lambda x, y: signed(fn.fmod(x, y), y), a, b)
    return _integer_division(a, b, lambda _, rest, y: signed(rest, y))


@operator("Pow")
def power(node: Node, base: Tensor, exponent: Tensor) -> Tensor:
    if base.dtype.is_integer and exponent.dtype.is_integer:
        return elementwise(fn.integer_power, base, exponent)
    dtype = base.dtype if base.dtype.is_float else F64
    return elementwise(lambda x, y: fn.power(x.to(dtype), y.to(dtype)), base, exponent)


@operator("BitShift")
def bit_shift(node: Node, a: Tensor, b: Tensor) -> Tensor:
    last, is_left = a.dtype.bits - 1, node.choice("direction", {"LEFT": True, "RIGHT": False})

    def element(x: Scalar, count: Scalar) -> Scalar:
        is_inside = (count >= 0) & (count <= last)
        count = select(is_inside, count, last)
        moved = x << count if is_left else x >> count
        return moved if not is_left and x.dtype.kind == "i" else select(is_inside, moved, 0)

    return elementwise(element, a, b)


def convert(x: Tensor, dtype: DType, saturate: bool = True) -> Tensor:
    def element(it: Scalar) -> Scalar:
        # The conversion of a float to a narrow integer wraps, as it does through a wider one.
        is_narrowed = it.dtype.is_float and dtype.is_integer and dtype.bits < 32
        it = it.to(I32) if is_narrowed else it
        return narrow.converted(it, dtype, saturate and dtype.bits <= 8)

    return x if x.dtype is dtype else elementwise(element, x, dtype=dtype)


@operator("Cast", "CastLike")
def cast(node: Node, x: Tensor, like: Tensor | None = None) -> Tensor:
    dtype = element_type(node["to"]) if like is None else like.dtype
    return convert(x, dtype, node.get("saturate", 1))


@operator("BitCast")
def bit_cast(node: Node, x: Tensor) -> Tensor:
    dtype = element_type(node["to"])
    if dtype.numpy.itemsize != x.dtype.numpy.itemsize or {2, 4} & {dtype.bits, x.dtype.bits}:
        raise InvalidError(f"{x.dtype} and {dtype} don't have the same whole bytes")

    def element(it: Scalar) -> Scalar:
        return narrow.decode(narrow.encode(it, x.dtype).bits_as(dtype.stored), dtype)

    return elementwise(element, x, dtype=dtype)


@operator("Dropout")
def dropout(
    node: Node, x: Tensor, ratio: Tensor | None = None, training: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    if training is not None:
        host.require_all(
            lambda is_on, share: ~is_on | share.equals(0),
            training,
            ratio or full([], 0.5, x.dtype),
            problem="it would drop elements, as in training, which is not supported",
        )
    return x, full(x.shape, 1, BOOL if node.opset >= 10 else x.dtype)


OPERATORS["", "Identity"] = lambda node, value: value

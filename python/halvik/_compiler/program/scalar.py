"""The formula of one element of a tensor. Whatever is known already is folded as it is built."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from halvik._compiler.errors import InvalidError
from halvik._compiler.program import dims
from halvik._compiler.program.dims import Dim, Formula
from halvik._compiler.program.dtypes import BOOL, INDEX, DType

HOT = ("product", "pooled", "reduced", "attention")
"""The operations that `hot` describes."""


@dataclass(frozen=True, eq=False)
class Scalar:
    """An operation on other scalars, or one of these:

    - `known`: `data` is a number, or a `Dim` that the host computes.
    - `variable`: a loop's index, whose extent is `data`, or something that a loop carries.
    - `load`: the element of the tensor `data` at the indices `args`, without those of unit axes.
    - `loop`: `args` are its count, first values and next values, and `data` its variables.
    - `result`: value number `data` of a loop.
    """

    op: str
    dtype: DType
    args: tuple[Scalar, ...] = ()
    data: Any = None

    def __bool__(self) -> bool:
        raise TypeError("an element is only known in a call")

    def __add__(self, other: Operand) -> Scalar:
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> Scalar:
        return apply("sub", self, other)

    def __rsub__(self, other: Operand) -> Scalar:
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> Scalar:
        return apply("mul", self, other)

    def __truediv__(self, other: Operand) -> Scalar:
        """For integers, rounds towards zero. The divisor must not be 0, nor -1 if it overflows."""
        return apply("div", self, other)

    def __rtruediv__(self, other: Operand) -> Scalar:
        return apply("div", other, self)

    def __mod__(self, other: Operand) -> Scalar:
        """Of integers, with the sign of the first."""
        return apply("rem", self, other)

    def __neg__(self) -> Scalar:
        return apply("neg", self) if self.dtype.is_float else 0 - self

    def __abs__(self) -> Scalar:
        return apply("abs", self) if self.dtype.is_float else select(self < 0, -self, self)

    def __and__(self, other: Operand) -> Scalar:
        return apply("and", self, other)

    def __or__(self, other: Operand) -> Scalar:
        return apply("or", self, other)

    def __xor__(self, other: Operand) -> Scalar:
        return apply("xor", self, other)

    def __invert__(self) -> Scalar:
        return self ^ (-1 if self.dtype.kind == "i" else self.dtype.limits[1])

    def __lshift__(self, other: Operand) -> Scalar:
        return apply("shl", self, other)

    def __rshift__(self, other: Operand) -> Scalar:
        return apply("shr", self, other)

    def __lt__(self, other: Operand) -> Scalar:
        return apply("less", self, other)

    def __gt__(self, other: Operand) -> Scalar:
        return apply("less", other, self)

    def __le__(self, other: Operand) -> Scalar:
        return apply("at_most", self, other)

    def __ge__(self, other: Operand) -> Scalar:
        return apply("at_most", other, self)

    __radd__, __rmul__ = __add__, __mul__

    def equals(self, other: Operand) -> Scalar:
        return apply("equal", self, other)

    def to(self, dtype: DType) -> Scalar:
        """It, converted to the type that `dtype` is computed in."""
        dtype = dtype.computed
        if dtype is BOOL and self.dtype is not BOOL:
            return ~self.equals(0)
        return self if dtype is self.dtype else make("convert", dtype, (self,))

    def bits_as(self, dtype: DType) -> Scalar:
        return self if dtype is self.dtype else make("bitcast", dtype, (self,))

    def is_number(self, number: float) -> bool:
        return self.op == "known" and self.data == number


Operand: TypeAlias = Scalar | Dim | float


def known(value: Operand, dtype: DType = INDEX) -> Scalar:
    if isinstance(value, Scalar):
        return value
    if isinstance(value, Formula):
        return Scalar("known", dtype, data=value) if not dtype.is_float else known(value).to(dtype)
    with np.errstate(all="ignore"):
        number = float(dtype.numpy.type(value)) if dtype.is_float else int(value)
    return Scalar("known", dtype, data=number)


def variable(extent: Dim | None, dtype: DType = INDEX) -> Scalar:
    return Scalar("variable", dtype, data=extent)


def _alike(operands: Sequence[Operand], default: DType = INDEX) -> tuple[Scalar, ...]:
    types = {it.dtype for it in operands if isinstance(it, Scalar)} or {default}
    if len(types) > 1:
        raise InvalidError(f"its inputs have different types: {', '.join(sorted(map(str, types)))}")
    return tuple(known(it, *types) for it in operands)


def apply(op: str, *operands: Operand) -> Scalar:
    args = _alike(operands)
    return make(op, BOOL if op in ("less", "at_most", "equal") else args[0].dtype, args)


def select(condition: Scalar, a: Operand, b: Operand, dtype: DType = INDEX) -> Scalar:
    """`a` where the condition holds, else `b`. Both are computed. `dtype` is for two numbers."""
    if condition.dtype is not BOOL:
        raise InvalidError(f"a condition must be bool, and not {condition.dtype}")
    args = _alike((a, b), dtype)
    return make("select", args[0].dtype, (condition, *args))


def minimum(a: Operand, b: Operand) -> Scalar:
    return apply("min", a, b)


def maximum(a: Operand, b: Operand) -> Scalar:
    return apply("max", a, b)


def clamp(x: Scalar, least: Operand, most: Operand) -> Scalar:
    return minimum(maximum(x, least), most)


def total(parts: Iterable[Scalar]) -> Scalar:
    first, *rest = parts
    return sum(rest, first)


def loop(
    count: Operand, first: Sequence[Scalar], step: Callable[..., Sequence[Scalar]]
) -> list[Scalar]:
    """The values after `step(index, *values)` has given the next ones `count` times."""
    variables = [variable(None), *(variable(None, it.dtype) for it in first)]
    whole = Scalar("loop", INDEX, (known(count), *first, *step(*variables)), variables)
    return [Scalar("result", it.dtype, (whole,), number) for number, it in enumerate(first)]


def fold(
    extents: Sequence[Dim],
    first: Sequence[Scalar],
    step: Callable[..., Sequence[Scalar]],
    unrolled: int = 0,
) -> Sequence[Scalar]:
    """A nest of loops, whose `step` takes a tuple of indices. Up to `unrolled` steps need none."""
    count = dims.product(extents)
    if isinstance(count, int) and count <= max(unrolled, 1):
        for indices in itertools.product(*(range(it) for it in extents if isinstance(it, int))):
            first = step(tuple(map(known, indices)), *first) if count else first
        return first

    def inner(index: Scalar, *values: Scalar) -> Sequence[Scalar]:
        return fold(extents[1:], values, lambda rest, *it: step((index, *rest), *it))

    return inner(known(0), *first) if extents[0] == 1 else loop(extents[0], first, inner)


_NEUTRAL = {"sub": 0, "mul": 1, "div": 1, "min": math.inf, "max": -math.inf}


def make(op: str, dtype: DType, args: tuple[Scalar, ...]) -> Scalar:
    """An operation, or something simpler that equals it."""
    if op == "select" and args[0].op == "known" and isinstance(args[0].data, int):
        return args[1] if args[0].data else args[2]
    if all(it.op == "known" for it in args):
        values = [it.data for it in args]
        if not any(isinstance(it, Formula) for it in values):
            arrays = [np.array(it.data, it.dtype.numpy) for it in args]
            return known(on_arrays(op, dtype, arrays).item(), dtype)
        if (value := _on_dims(op, dtype, args[-1].dtype, values)) is not None:
            return known(value, dtype)
    if op in ("add", "sub", "mul", "div") and not dtype.is_float:
        neutral = int(op in ("mul", "div"))
        if args[1].is_number(neutral):
            return args[0]
        if op in ("add", "mul") and args[0].is_number(neutral):
            return args[1]
        if op == "mul" and (args[0].is_number(0) or args[1].is_number(0)):
            return known(0, dtype)
    if op in ("div", "rem") and (parts := _divided(*args)):
        return parts[op == "rem"]
    # A GPU's compiler finds these too, and then refuses a kernel that only copies.
    if op in ("select", "and", "or") and args[-2] is args[-1]:
        return args[-1]
    if op in ("min", "max") and (args[0] is args[1] or args[0].is_number(_NEUTRAL[op])):
        return args[1]
    if op in _NEUTRAL and args[1].is_number(_NEUTRAL[op]):
        return args[0]
    return Scalar(op, dtype, args)


def is_natural(it: Scalar) -> bool:
    """Whether an index is never negative."""
    if it.op == "known":
        return dims.is_at_most(0, it.data)
    if it.op == "max":
        return any(map(is_natural, it.args))
    if it.op == "variable":
        return it.data is not None
    return it.op in ("add", "mul", "div", "rem", "min") and all(map(is_natural, it.args))


def unflagged(index: Scalar) -> Scalar:
    """It, without the factor of 0 or 1 that it has where a call may broadcast its axis."""
    flag = index.args[1] if index.op == "mul" else index
    return (
        index.args[0]
        if index.args and flag.op == "known" and dims.bounds(flag.data) == (0, 1)
        else index
    )


def _divided(whole: Scalar, divisor: Scalar) -> tuple[Scalar, Scalar] | None:
    """`a` and `b`, if it is `a * divisor + b` with `b` less than that, as after a reshape."""
    if whole.dtype is not INDEX or (divisor.op, whole.op) != ("known", "add"):
        return None
    (product, b), extent = whole.args, unflagged(whole.args[1])
    if (product.op, extent.op) != ("mul", "variable") or extent.data is None:
        return None
    a, n = product.args
    is_multiple = n.op == "known" and dims.same(n.data, divisor.data) and is_natural(a)
    return (a, b) if is_multiple and dims.is_at_most(extent.data, divisor.data) else None


def _on_dims(op: str, dtype: DType, source: DType, values: list[Any]) -> Dim | None:
    if dtype.is_float or source.is_float:
        return None
    logic: dict[str, Callable[..., Dim]] = {"at_most": dims.at_most, "convert": lambda it: it}
    if dtype is BOOL:
        logic |= {"and": dims.minimum, "or": dims.maximum, "xor": lambda a, b: a + b - 2 * a * b}
    operation = logic.get(op) or dims.ARITHMETIC.get(op)
    if operation is None:
        return None
    value = operation(*values)
    # The host's integers wrap as int64 does, and as no other type.
    least, most = dims.bounds(value)
    fits = dtype.limits[0] <= least and most <= min(dtype.limits[1], dims.ANY[1])
    is_native = dtype is BOOL or (dtype.limits == dims.ANY and isinstance(value, Formula))
    return value if fits or is_native else None


def _divide(a: NDArray[Any], b: NDArray[Any]) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _erf(x: NDArray[Any]) -> Any:
    return np.vectorize(math.erf, [x.dtype])(x)


_NUMPY: Mapping[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "rem": np.fmod,
    "neg": np.negative,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "at_most": np.less_equal,
    "select": np.where,
    "roundeven": np.rint,
    "atan": np.arctan,
    "erf": _erf,
    "fma": lambda a, b, c: a.astype(np.longdouble) * b + c,
}


def on_arrays(op: str, dtype: DType, arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """What an operation gives for each element."""
    with np.errstate(all="ignore"):
        if op == "bitcast":
            return arrays[0].view(dtype.numpy)
        result = arrays[0] if op == "convert" else (_NUMPY.get(op) or getattr(np, op))(*arrays)
        return np.asarray(result).astype(dtype.numpy, copy=False)


def walk(root: Scalar) -> list[Scalar]:
    """Each scalar in a formula, once."""
    found, pending = {root: None}, [root]
    while pending:
        new = [it for it in dict.fromkeys(pending.pop().args) if it not in found]
        found.update(dict.fromkeys(new))
        pending += new
    return list(found)


def rewrite(
    root: Scalar,
    values: Mapping[Scalar, Scalar],
    load: Callable[[Any, tuple[Scalar, ...]], Scalar],
) -> Scalar:
    """The formula with other `values` for some of its variables, and `load` for each load."""
    done = dict(values)

    def visit(scalar: Scalar) -> Scalar:
        if scalar not in done:
            args = tuple([visit(it) for it in scalar.args])
            if scalar.op == "load":
                done[scalar] = load(scalar.data, args)
            elif all(a is b for a, b in zip(args, scalar.args, strict=True)):
                done[scalar] = scalar
            elif scalar.op in ("loop", "result", "tap", *HOT):
                done[scalar] = Scalar(scalar.op, scalar.dtype, args, scalar.data)
            else:
                done[scalar] = make(scalar.op, scalar.dtype, args)
        return done[scalar]

    return visit(root)

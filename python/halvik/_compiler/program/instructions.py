"""Writes the formula of an element as MLIR's operations on scalars."""

from collections import ChainMap
from collections.abc import Callable

import numpy as np

from halvik._compiler.errors import UnsupportedError
from halvik._compiler.program import scope
from halvik._compiler.program.dims import Formula
from halvik._compiler.program.dtypes import BOOL, F64, I32, I64, INDEX, DType
from halvik._compiler.program.scalar import Scalar

# For floats, signed integers, and unsigned integers or booleans.
_ARITHMETIC = {
    "add": ("addf", "addi", "addi"),
    "sub": ("subf", "subi", "subi"),
    "mul": ("mulf", "muli", "muli"),
    "div": ("divf", "divsi", "divui"),
    "rem": (None, "remsi", "remui"),
    "neg": ("negf", None, None),
    "min": ("minimumf", "minsi", "minui"),
    "max": ("maximumf", "maxsi", "maxui"),
    "and": (None, "andi", "andi"),
    "or": (None, "ori", "ori"),
    "xor": (None, "xori", "xori"),
    "shl": (None, "shli", "shli"),
    "shr": (None, "shrsi", "shrui"),
    "less": ("cmpf olt,", "cmpi slt,", "cmpi ult,"),
    "at_most": ("cmpf ole,", "cmpi sle,", "cmpi ule,"),
    "equal": ("cmpf oeq,", "cmpi eq,", "cmpi eq,"),
}


class Writer:
    """Appends to `lines`. `names` has what is written already; `tensor` names what a load reads."""

    def __init__(
        self,
        lines: list[str],
        names: ChainMap[Scalar, str],
        tensor: Callable[[Scalar], str],
    ) -> None:
        self.lines, self.names, self.tensor = lines, names, tensor

    def write(self, scalar: Scalar) -> str:
        if scalar not in self.names:
            if scalar.dtype is F64 and not scope.program().style.float64:
                raise UnsupportedError("it computes in float64, which the device lacks")
            self.names[scalar] = self._value(scalar)
        return self.names[scalar]

    def _define(self, operation: str) -> str:
        return scope.define(self.lines, operation)

    def _value(self, scalar: Scalar) -> str:
        op, dtype = scalar.op, scalar.dtype
        if op == "known":
            if isinstance(scalar.data, Formula):
                return scope.kernel_integer(scalar.data, dtype.mlir)
            return self._define(f"arith.constant {literal(scalar.data, dtype)}")
        if op == "loop":
            return self._loop(scalar)
        if op == "rem" and dtype.kind == "i" and dtype is not INDEX:
            # For GPUs the compiler goes by absolute values, and the least integer has none.
            a, b = scalar.args
            return self.write(a - a / b * b)
        args = [self.write(it) for it in scalar.args]
        listed = ", ".join(args)
        if op == "result":
            return f"{args[0]}#{scalar.data}"
        if op == "load":
            kind = scope.tensor_type(scalar.data.shape, scalar.data.dtype)
            return self._define(f"tensor.extract {self.tensor(scalar)}[{listed}] : {kind}")
        source = scalar.args[-1].dtype
        if op in ("convert", "bitcast") and source.mlir == dtype.mlir:
            return listed
        if op == "convert":
            return self._convert(listed, source, dtype)
        if op == "bitcast":
            return self._define(f"arith.bitcast {listed} : {source.mlir} to {dtype.mlir}")
        if op == "select":
            return self._define(f"arith.select {listed} : {dtype.mlir}")
        name = f"math.{op}" + "f" * (op == "abs") if source.is_float else None
        if op in _ARITHMETIC:
            name = _ARITHMETIC[op][{"f": 0, "i": 1}.get(source.kind, 2)]
            name = name and f"arith.{name}"
        if name is None:
            raise UnsupportedError(f"it is not supported for {source}")
        return self._define(f"{name} {listed} : {source.mlir}")

    def _convert(self, name: str, source: DType, target: DType) -> str:
        if INDEX in (source, target) and (source.is_float or target.is_float or source is BOOL):
            middle = I64 if scope.program().style.int64 and source is not BOOL else I32
            return self._convert(self._convert(name, source, middle), middle, target)
        sign = "s" if (target if source.is_float else source).kind == "i" else "u"
        if INDEX in (source, target):
            op = "index_cast" + "ui" * (sign == "u")
        elif source.is_float != target.is_float:
            op = f"fpto{sign}i" if source.is_float else f"{sign}itofp"
        elif source.is_float:
            op = "extf" if target.bits > source.bits else "truncf"
        else:
            op = f"ext{sign}i" if target.bits > source.bits else "trunci"
        return self._define(f"arith.{op} {name} : {source.mlir} to {target.mlir}")

    def _loop(self, loop: Scalar) -> str:
        (index, *carried), width = loop.data, len(loop.data) - 1
        count, *first = (self.write(it) for it in loop.args[: 1 + width])
        zero, one = (self._define(f"arith.constant {it} : index") for it in (0, 1))
        names = self.names.new_child({it: scope.fresh() for it in loop.data})
        pairs = ", ".join(
            f"{names[it]} = {start}" for it, start in zip(carried, first, strict=True)
        )
        types, name = ", ".join(it.dtype.mlir for it in carried), scope.fresh()
        self.lines.append(
            f"{name}:{width} = scf.for {names[index]} = {zero} to {count} step {one} "
            f"iter_args({pairs}) -> ({types}) {{"
        )
        inner = Writer(self.lines, names, self.tensor)
        results = ", ".join([inner.write(it) for it in loop.args[1 + width :]])
        self.lines += [f"scf.yield {results} : {types}", "}"]
        return name


def literal(number: float, dtype: DType) -> str:
    """A number and its type. A float is written as its bits, which is exact."""
    if dtype is BOOL:
        return "true" if number else "false"
    if not dtype.is_float:
        return f"{number} : {dtype.mlir}"
    bits = np.array(number, dtype.numpy).view(f"uint{dtype.bits}").item()
    return f"0x{bits:0{dtype.bits // 4}X} : {dtype.mlir}"

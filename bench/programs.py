"""Small programs, each as its MLIR, its arguments and NumPy's answer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Program = tuple[str, list[NDArray[Any]], NDArray[Any]]


def multiply(random: np.random.Generator) -> Program:
    a, b = random.standard_normal((2, 4), np.float32)
    source = """
        func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
          %product = arith.mulf %a, %b : tensor<4xf32>
          return %product : tensor<4xf32>
        }"""
    return source, [a, b], a * b


def matmuls(count: int, side: int, random: np.random.Generator) -> Program:
    """Multiplies by one matrix again and again. It is orthogonal, so values keep their size."""
    x = random.standard_normal((side, side))
    w = np.linalg.qr(random.standard_normal((side, side))).Q
    t = f"tensor<{side}x{side}xf32>"
    lines = [
        f"func.func @main(%x0: {t}, %w: {t}) -> {t} {{",
        f"%zero = arith.constant dense<0.0> : {t}",
        *(
            f"%x{n + 1} = linalg.matmul ins(%x{n}, %w : {t}, {t}) outs(%zero : {t}) -> {t}"
            for n in range(count)
        ),
        f"return %x{count} : {t} }}",
    ]
    answer = x @ np.linalg.matrix_power(w, count)
    return "\n".join(lines), [x.astype(np.float32), w.astype(np.float32)], answer.astype(np.float32)


def softmax(side: int, random: np.random.Generator) -> Program:
    x, t = random.standard_normal((side, side), np.float32), f"tensor<{side}x{side}xf32>"
    source = f"""
        func.func @main(%x: {t}) -> {t} {{
          %empty = tensor.empty() : {t}
          %y = linalg.softmax dimension(1) ins(%x : {t}) outs(%empty : {t}) -> {t}
          return %y : {t}
        }}"""
    return source, [x], np.exp(x) / np.exp(x).sum(1, keepdims=True)


PROGRAMS: dict[str, Callable[[np.random.Generator], Program]] = {
    "multiply-4": multiply,
    "100-matmuls-16": partial(matmuls, 100, 16),
    "8-matmuls-64": partial(matmuls, 8, 64),
    "softmax-128": partial(softmax, 128),
    "24-matmuls-128": partial(matmuls, 24, 128),
    "4-matmuls-512": partial(matmuls, 4, 512),
}

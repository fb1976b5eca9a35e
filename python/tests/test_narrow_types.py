"""Types of 8 and 16 bits on the default Vulkan target, which the compiler often gets wrong."""

import re

import ml_dtypes
import numpy as np
import pytest

import halvik as rt
from support import same
from tests.e2e.harness.compiler import TARGETS, compile_text

DEVICES = ["local-task", "vulkan", "vulkan://0?shaders=naga", "gl"]
DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "i8": np.int8, "i16": np.int16}


def square(element, length):
    tensor, op = f"tensor<{length}x{element}>", "muli" if element.startswith("i") else "mulf"
    return f"%y = arith.{op} %x, %x : {tensor}", tensor, lambda x: x * x


def widen(element, length):
    result, op = f"tensor<{length}xf32>", "sitofp" if element.startswith("i") else "extf"
    return f"%y = arith.{op} %x : tensor<{length}x{element}> to {result}", result, np.float32


def pick(element, length):
    whole, result = f"tensor<{length}x{element}>", f"tensor<3x{element}>"
    return f"%y = tensor.extract_slice %x[0][3][2] : {whole} to {result}", result, lambda x: x[:6:2]


@pytest.mark.parametrize("element", DTYPES)
@pytest.mark.parametrize(
    ("make", "length"), [(square, 7), (square, 1024), (widen, 1024), (pick, 7)]
)
def test_it_is_right_or_is_refused_with_a_flag_that_works(element, make, length):
    body, result, reference = make(element, length)
    argument = f"%x: tensor<{length}x{element}>"
    text = f"func.func @main({argument}) -> {result} {{ {body} return %y : {result} }}"
    x = (np.arange(length) % 41 * 9.25 - 100).astype(np.int16).astype(DTYPES[element])
    for uri in DEVICES:
        try:
            model = rt.load(compile_text(text, *TARGETS["vulkan"]), uri)
        except RuntimeError as error:
            (advice,) = re.findall(r"--iree-\S+", str(error))
            model = rt.load(compile_text(text, *TARGETS["vulkan"], advice), uri)
        with np.errstate(over="ignore"):
            same(model.main(x), reference(x))

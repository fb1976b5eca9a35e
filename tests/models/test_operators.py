"""A sample of ONNX's own cases, and operators that those leave out or give only fixed shapes."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from halvik._compiler.importer import graph  # noqa: F401 (fills the table of operators)
from halvik._compiler.importer.node import MICROSOFT, OPERATORS
from tests.models import operators
from tests.models.graphs import CHANCE, assert_as_onnx_runtime, floats, one_node

SAMPLE = 50


def test_a_sample_of_onnxs_own_cases(device, compiler):
    names = operators.sample(SAMPLE, seed=len(device))
    verdicts = {it: operators.judge(operators.cases()[it], device, compiler) for it in names}
    assert {k: it for k, it in verdicts.items() if it[0] in ("wrong", "crashed")} == {}
    assert (
        sum(it[0] == "right" for it in verdicts.values()) >= operators.LEAST_RIGHT[device] * SAMPLE
    )


def test_the_manual_lists_the_operators_that_are_refused_and_the_fused_ones():
    page = (Path(__file__).parents[2] / "docs/onnx.md").read_text("utf-8")

    def listed(heading):
        paragraph = page.split(f"{heading}\n\n")[1].split("\n\n")[1]
        return set(re.findall(r"`(\w+)`", paragraph))

    schemas = [it for it in onnx.defs.get_all_schemas() if it.domain == ""]
    functions = {it.name for it in schemas if it.has_function or it.has_context_dependent_function}
    refused = {it.name for it in schemas} - functions - {name for own, name in OPERATORS if not own}
    assert listed("## What is refused") == refused | {"Bernoulli", "SequenceMap"}
    assert listed("## ONNX Runtime's operators") == {
        it for own, it in OPERATORS if own == MICROSOFT
    }


def integers(low, high, *shape, dtype=np.int32):
    return CHANCE.integers(low, high, shape).astype(dtype)


def case(op, inputs, outputs=1, tolerance=2e-4, **rest):
    """The names of constant inputs are in capitals."""
    constants = [name for name, it in inputs.items() if name.isupper() and it is not None]
    model, feeds = one_node(op.replace("ms.", f"{MICROSOFT}."), inputs, outputs, constants, **rest)
    return pytest.param(model, feeds, tolerance, id=op)


X, BIAS, STEP, ZERO = floats(2, 5, 32), floats(32), np.float32(0.05), np.uint8(120)
BYTES, MASK = integers(0, 256, 2, 4, 6, 6, dtype=np.uint8), np.int32([[1] * 5, [1, 1, 1, 0, 0]])
WEIGHTS, ANGLES = integers(-60, 60, 32, 96, dtype=np.int8), floats(40, 8)
PAST = {"past_k": floats(2, 2, 3, 16), "past_v": floats(2, 2, 3, 16)}
TABLES = {"COS": np.cos(ANGLES), "SIN": np.sin(ANGLES)}
QUANTISED = {"x": BYTES, "S": np.array(STEP), "Z": np.array(ZERO)}
REQUANTISED = {"T": np.array(STEP * 1.7), "U": np.array(ZERO)}
CASES = [
    case(
        "Conv",
        {"x": floats(2, 4, 9, 8), "W": floats(6, 2, 3, 2), "B": floats(6)},
        group=2,
        strides=[2, 1],
        pads=[1, 0, 2, 1],
        dilations=[1, 2],
    ),
    case(
        "Conv",
        {"x": floats(2, 4, 19), "W": floats(8, 1, 5)},
        group=4,
        auto_pad="SAME_LOWER",
        strides=[2],
    ),
    case(
        "ConvTranspose",
        {"x": floats(2, 4, 7), "W": floats(4, 3, 8)},
        group=2,
        strides=[4],
        pads=[2, 2],
    ),
    case("Resize", {"x": floats(2, 3, 5, 7), "roi": None, "S": np.float32([1, 1, 3, 0.6])}),
    case("CumSum", {"x": integers(-9, 9, 40_000), "A": np.array(0)}, reverse=1, exclusive=1),
    case("TopK", {"x": integers(0, 5, 3, 20), "K": np.array([7])}, 2),
    case("NonZero", {"x": integers(0, 2, 9, 13)}),
    case(
        "LSTM",
        {
            "x": floats(5, 2, 3),
            "W": floats(2, 16, 3),
            "R": floats(2, 16, 4),
            "B": floats(2, 32),
            "L": np.int32([5, 2]),
        },
        3,
        hidden_size=4,
        direction="bidirectional",
    ),
    case(
        "GRU",
        {"x": floats(5, 2, 3), "W": floats(1, 12, 3), "R": floats(1, 12, 4), "B": floats(1, 24)},
        2,
        hidden_size=4,
        linear_before_reset=1,
    ),
    case(
        "NonMaxSuppression",
        {
            "boxes": floats(2, 60, 4),
            "scores": floats(2, 3, 60),
            "K": np.array([20]),
            "O": np.float32([0.2]),
            "S": np.float32([0.1]),
        },
    ),
    case(
        "RoiAlign",
        {
            "x": floats(2, 3, 9, 7),
            "regions": np.sort(floats(5, 4) * 4 + 3),
            "at": integers(0, 2, 5, dtype=np.int64),
        },
        output_height=2,
        output_width=3,
    ),
    case("Softmax", {"x": X}, opset=11),
    case("ms.BiasGelu", {"x": X, "B": BIAS}),
    case("ms.FastGelu", {"x": X, "B": BIAS}),
    case("ms.FusedMatMul", {"x": X, "y": floats(2, 7, 32)}, transB=1, alpha=0.5),
    case(
        "ms.SkipLayerNormalization",
        {"x": X, "s": floats(2, 5, 32), "G": BIAS, "B": floats(32), "C": floats(32)},
    ),
    case(
        "ms.SkipSimplifiedLayerNormalization",
        {"x": X, "s": floats(2, 5, 32), "G": BIAS},
        epsilon=1e-5,
    ),
    case(
        "ms.EmbedLayerNormalization",
        {
            "ids": integers(0, 9, 2, 5),
            "kinds": MASK,
            "W": floats(9, 32),
            "P": floats(50, 32),
            "S": floats(2, 32),
            "G": BIAS,
            "B": BIAS,
            "mask": MASK,
        },
        2,
    ),
    case(
        "ms.Attention",
        {"x": X, "W": floats(32, 96) / 6, "B": floats(96), "mask": MASK},
        num_heads=2,
    ),
    case(
        "ms.Attention",
        {"x": X, "W": floats(32, 96) / 6, "B": floats(96), "ends": np.int32([5, 2])},
        num_heads=4,
        unidirectional=1,
    ),
    case(
        "ms.MultiHeadAttention",
        {
            "q": X,
            "k": floats(2, 5, 32),
            "v": floats(2, 5, 32),
            "B": floats(96),
            "mask": None,
            "bias": floats(2, 2, 5, 8),
            **PAST,
        },
        3,
        num_heads=2,
    ),
    case(
        "ms.RotaryEmbedding",
        {"x": X, "at": integers(0, 40, 2, 5, dtype=np.int64), **TABLES},
        interleaved=1,
    ),
    case(
        "ms.GroupQueryAttention",
        {
            "q": floats(2, 1, 64),
            "k": floats(2, 1, 32),
            "v": floats(2, 1, 32),
            **PAST,
            "last": np.int32([3, 3]),
            "total": np.array(4, np.int32),
            **TABLES,
        },
        3,
        num_heads=4,
        kv_num_heads=2,
        do_rotary=1,
    ),
    case(
        "ms.GroupQueryAttention",
        {
            "q": floats(1, 6, 128),
            "k": None,
            "v": None,
            "pk": floats(1, 2, 0, 16),
            "pv": floats(1, 2, 0, 16),
            "last": np.int32([5]),
            "total": np.array(6, np.int32),
        },
        3,
        num_heads=4,
        kv_num_heads=2,
        local_window_size=3,
    ),
    case(
        "ms.MatMulNBits",
        {
            "x": floats(2, 5, 40),
            "B": integers(0, 256, 6, 3, 8, dtype=np.uint8),
            "S": floats(18),
            "Z": integers(0, 256, 12, dtype=np.uint8),
        },
        K=40,
        N=6,
        bits=4,
        block_size=16,
    ),
    case(
        "ms.GatherBlockQuantized",
        {
            "B": integers(0, 256, 9, 16, dtype=np.uint8),
            "ids": integers(-9, 9, 2, 3),
            "S": floats(9, 2),
        },
        block_size=16,
    ),
    case(
        "ms.DynamicQuantizeMatMul",
        {"x": X, "W": WEIGHTS, "S": abs(floats(96)) / 99, "z": None, "B": floats(96)},
    ),
    case(
        "ms.QLinearAdd",
        {
            **QUANTISED,
            "y": BYTES[::-1].copy(),
            "V": np.array(STEP),
            "W": np.array(ZERO),
            **REQUANTISED,
        },
    ),
    case("ms.QLinearGlobalAveragePool", QUANTISED | REQUANTISED),
]


@pytest.mark.parametrize(("model", "inputs", "tolerance"), CASES)
def test_an_operator_gives_onnx_runtimes_answer(build, model, inputs, tolerance):
    assert_as_onnx_runtime(build(model, check=False)(**inputs), model, inputs, tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_elementary_functions_at_their_edges(build, dtype):
    functions = {"Exp": np.exp, "Log": np.log, "Sqrt": np.sqrt, "Tanh": np.tanh, "Sinh": np.sinh}
    functions |= {"Asinh": np.arcsinh, "Round": np.rint, "Softplus": lambda x: np.logaddexp(x, 0)}
    functions |= {"Sigmoid": lambda x: 1 / (1 + np.exp(-x)), "Relu": lambda x: np.maximum(x, 0)}
    functions |= {"Pow": lambda x: x ** x[::-1], "Floor": np.floor}
    x = np.array([0, 1e-9, 0.3, 0.5, 1, 2, 2.5, 3, 17.25, 80, 1e4, 1e30, np.inf], dtype)
    x = np.concatenate([x, -x, [np.nan], x[:5]], dtype=dtype)
    model, _ = one_node("Identity", {"x": x, "y": x})
    del model.graph.node[:], model.graph.output[:]
    for op in functions:
        model.graph.node.append(onnx.helper.make_node(op, ["x", "y"][: 1 + (op == "Pow")], [op]))
        model.graph.output.add().name = op
    found = build(model, check=False)(x, x[::-1])
    for op, function in functions.items():
        with np.errstate(all="ignore"):
            expected = function(x.astype(np.float64)).astype(dtype)
        tolerance = 2e-5 if dtype is np.float32 else 1e-13
        np.testing.assert_allclose(np.asarray(found[op]), expected, tolerance, 1e-37, err_msg=op)

"""ONNX Runtime's fusions of plain operators, which its optimiser leaves in published models."""

from halvik._compiler.errors import UnsupportedError
from halvik._compiler.importer.node import MICROSOFT, Node, operator
from halvik._compiler.importer.operators.convolution import conv
from halvik._compiler.importer.operators.elementwise import ACTIVATIONS
from halvik._compiler.importer.operators.indexing import take
from halvik._compiler.importer.operators.normalisation import layer_norm, rms_norm
from halvik._compiler.importer.operators.products import gemm
from halvik._compiler.importer.operators.quantisation import plus
from halvik._compiler.program import dims, scope
from halvik._compiler.program import elementary as fn
from halvik._compiler.program.dtypes import I32
from halvik._compiler.program.reductions import cast, matmul, reduce
from halvik._compiler.program.scalar import clamp
from halvik._compiler.program.shaping import elementwise, flatten, move_axis, part
from halvik._compiler.program.tensor import Tensor, full


@operator("BiasGelu", "FastGelu", domain=MICROSOFT)
def bias_gelu(node: Node, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return elementwise(fn.gelu if node.op == "BiasGelu" else fn.gelu_by_tanh, plus(x, bias))


@operator("QuickGelu", domain=MICROSOFT)
def quick_gelu(node: Node, x: Tensor) -> Tensor:
    return elementwise(lambda it: it * fn.sigmoid(it * node.get("alpha", 1.702)), x)


@operator("BiasAdd", domain=MICROSOFT)
def bias_add(node: Node, x: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
    return plus(plus(x, bias), skip)


@operator("FusedMatMul", domain=MICROSOFT)
def fused_matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    def turned(x: Tensor, side: str) -> Tensor:
        x = move_axis(x, 0, -2) if node.get(f"transBatch{side}") else x
        return move_axis(x, -1, -2) if node.get(f"trans{side}") and x.rank > 1 else x

    y = matmul(turned(a, "A"), turned(b, "B"))
    return elementwise(lambda it: it * node.get("alpha", 1), y, dtype=a.dtype)


def activated(x: Tensor, name: str | None, given: list[float]) -> Tensor:
    """After an activation, whose first attributes are given."""
    if name == "Clip":
        return elementwise(lambda it: clamp(it, *given), x)
    if name and name not in ACTIVATIONS:
        raise UnsupportedError(f"the activation {name} is not supported")
    formula, defaults = ACTIVATIONS[name] if name else (lambda it: it, {})
    values = [*given, *list(defaults.values())[len(given) :]][: len(defaults)]
    return elementwise(lambda it: formula(it, *values), x)


@operator("FusedConv", domain=MICROSOFT)
def fused_conv(
    node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None, z: Tensor | None = None
) -> Tensor:
    y = plus(conv(node, x, w, bias), z)
    return activated(y, node.get("activation"), node.get("activation_params", []))


@operator("FusedGemm", domain=MICROSOFT)
def fused_gemm(node: Node, *inputs: Tensor) -> Tensor:
    names = (f"activation_{it}" for it in ("alpha", "beta", "gamma"))
    given = [node[it] for it in names if it in node.attributes]
    return activated(gemm(node, *inputs), node.get("activation"), given)


@operator("SkipLayerNormalization", domain=MICROSOFT)
def skip_layer_norm(
    node: Node,
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
) -> tuple[Tensor, ...]:
    total = plus(plus(x, skip), bias)
    return *layer_norm(node, total, scale, shift, 1e-12), total


@operator("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_rms_norm(
    node: Node, x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None
) -> tuple[Tensor | None, ...]:
    total = plus(plus(x, skip), bias)
    y, factor = rms_norm(node, total, scale, 1e-12)
    return y, None, factor, total


@operator("EmbedLayerNormalization", domain=MICROSOFT)
def embed_layer_norm(
    node: Node,
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
) -> tuple[Tensor, ...]:
    batch, length = ids.shape
    if position_ids is None:
        problem = f"its {length} tokens are more than its table's {positions.shape[0]} positions"
        scope.require(dims.at_most(length, positions.shape[0]), problem, scope.OUT_OF_RANGE)
    placed = take(positions, position_ids, 0) if position_ids else part(positions, 0, 0, length)
    total = plus(take(words, ids, 0), placed)
    if segments is not None and segment_ids is not None:
        total = plus(total, take(segments, segment_ids, 0))
    y = layer_norm(node, total, scale, shift, 1e-12)[0]
    lengths = full([batch], 0, I32)
    if mask is not None:
        lengths = flatten(reduce("add", cast(elementwise(lambda it: it.equals(1), mask), I32), [1]))
    return y, lengths, total

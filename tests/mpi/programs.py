"""The programs that the ranks run, and their files."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

from tests.e2e.harness.compiler import TARGETS, compile_text

BATCH, WIDTH, HIDDEN = 96, 128, 256

# Each rank has some columns of the first layer and the same rows of the second.
MLP = """
util.global private @up = #flow.parameter.named<"model"::"up"> : UP
util.global private @down = #flow.parameter.named<"model"::"down"> : DOWN
func.func @main(%x: OUTER) -> OUTER {
  %up = util.global.load @up : UP
  %down = util.global.load @down : DOWN
  %inner = arith.constant dense<0.0> : INNER
  %outer = arith.constant dense<0.0> : OUTER
  %raised = linalg.matmul ins(%x, %up : OUTER, UP) outs(%inner : INNER) -> INNER
  %hidden = arith.maximumf %raised, %inner : INNER
  %part = linalg.matmul ins(%hidden, %down : INNER, DOWN) outs(%outer : OUTER) -> OUTER
  %all = flow.channel.default : !flow.channel
  %empty = tensor.empty() : OUTER
  %whole = flow.collective.all_reduce sum, f32, %empty, %part, %all
      : (OUTER, OUTER, !flow.channel) -> %empty as OUTER
  %y = arith.addf %whole, %x : OUTER
  return %y : OUTER
}"""

SUM = """
func.func @main(%x: TYPE) -> TYPE {
  %all = flow.channel.default : !flow.channel
  %empty = tensor.empty() : TYPE
  %sums = flow.collective.all_reduce sum, ELEMENT, %empty, %x, %all
      : (TYPE, TYPE, !flow.channel) -> %empty as TYPE
  return %sums : TYPE
}"""

# For 4 ranks. The pairs are the even ranks and the odd ones, each in reverse.
EVERY_OPERATION = """
func.func @main(%x: FOUR) -> (FOUR, tensor<16xf32>, tensor<1xf32>, FOUR, FOUR, FOUR, FOUR) {
  %all = flow.channel.default : !flow.channel
  %rank = flow.channel.rank %all : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %color = arith.remui %rank, %c2 : index
  %key = arith.subi %c4, %rank : index
  %pair = flow.channel.split %all, %color, %key : !flow.channel -> !flow.channel
  %after = arith.addi %rank, %c1 : index
  %before = arith.addi %rank, %c3 : index
  %next = arith.remui %after, %c4 : index
  %previous = arith.remui %before, %c4 : index
  %one = tensor.empty() : tensor<1xf32>
  %four = tensor.empty() : FOUR
  %sixteen = tensor.empty() : tensor<16xf32>
  %sums = flow.collective.all_reduce sum, f32, %four, %x, %pair
      : (FOUR, FOUR, !flow.channel) -> %four as FOUR
  %gathered = flow.collective.all_gather f32, %sixteen, %x, %all
      : (tensor<16xf32>, FOUR, !flow.channel) -> %sixteen as tensor<16xf32>
  %greatest = flow.collective.reduce_scatter maximum, f32, %one, %x, %all
      : (tensor<1xf32>, FOUR, !flow.channel) -> %one as tensor<1xf32>
  %column = flow.collective.all_to_all f32, %four, %x, %all
      : (FOUR, FOUR, !flow.channel) -> %four as FOUR
  %passed = flow.collective.send_recv f32, %four, %x, %all, %next, %previous
      : (FOUR, FOUR, !flow.channel, index, index) -> %four as FOUR
  %squares = arith.mulf %x, %x : FOUR
  %in_place = flow.collective.all_reduce sum, f32, %squares, %squares, %all
      : (FOUR, FOUR, !flow.channel) -> %squares as FOUR
  return %sums, %gathered, %greatest, %column, %passed, %in_place, %x
      : FOUR, tensor<16xf32>, tensor<1xf32>, FOUR, FOUR, FOUR, FOUR
}""".replace("FOUR", "tensor<4xf32>")

DOUBLE = """
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = arith.addf %x, %x : tensor<2xf32>
  return %y : tensor<2xf32>
}"""


def compiled(text: str, target: str = "cpu") -> Path:
    return compile_text(text, *TARGETS[target])


def sum_text(length: int = 2, element: str = "f32") -> str:
    """A collective's integers have a sign, and a tensor's have none."""
    tensor = f"tensor<{length}x{element.removeprefix('s')}>"
    return SUM.replace("TYPE", tensor).replace("ELEMENT", element)


def summing(length: int = 2, element: str = "f32") -> Path:
    return compiled(sum_text(length, element))


def mlp(ranks: int, folder: Path) -> tuple[list[str], NDArray[np.float32]]:
    """The flags that run it on this many ranks, and NumPy's answer.

    Its numbers are small and whole, so every sum is exact in any order.
    """
    rng, share = np.random.default_rng(0), HIDDEN // ranks
    shapes = [(BATCH, WIDTH), (WIDTH, HIDDEN), (HIDDEN, WIDTH)]
    x, up, down = (rng.integers(-4, 5, it).astype(np.float32) for it in shapes)
    np.save(folder / "x.npy", x)
    for rank in range(ranks):
        own = slice(rank * share, (rank + 1) * share)
        shard = {"up": up[:, own].copy(), "down": down[own]}
        save_file(shard, folder / f"shard{rank}.safetensors")
    types = {"OUTER": (BATCH, WIDTH), "INNER": (BATCH, share)}
    text = MLP
    for name, (rows, columns) in (types | {"UP": (WIDTH, share), "DOWN": (share, WIDTH)}).items():
        text = text.replace(name, f"tensor<{rows}x{columns}xf32>")
    flags = [f"--module={compiled(text)}", "--parameters=shard{rank}.safetensors", "--input=@x.npy"]
    return flags, np.maximum(x @ up, 0) @ down + x

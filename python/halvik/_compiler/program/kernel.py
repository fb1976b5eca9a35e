"""Puts a tensor in memory, with one kernel that has the formulas of its cheap inputs inside it.

Each kernel is a dispatch region of its own. The compiler's fusion, which fails on many dynamic
shapes, then has nothing left to do.
"""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from halvik._compiler.errors import RefusalError
from halvik._compiler.program import dims, narrow, scalar, scope, wide
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.dtypes import I32
from halvik._compiler.program.instructions import Writer, literal
from halvik._compiler.program.scalar import Scalar
from halvik._compiler.program.tensor import Tensor, constant, is_in_memory, load, loaded, pending

CHEAP = 8
"""A formula of this cost is computed again wherever it is read."""
MOST_INPUTS = 6
"""With its result and a long input's second window, a kernel fits WebGPU's eight bindings."""
_MOST_TEXT_BYTES = 1024
LONGEST_RUN = 8192
"""Floats are summed in runs of this many, since a total that is far larger than a term drops it."""
CONSTANTS = "constants"
"""The scope of the arrays that always end up inside the module."""


@dataclass(frozen=True)
class Reduction:
    """Combines a formula's values over some of its indices."""

    op: str
    first: Scalar
    indices: tuple[Scalar, ...]


def stored(tensor: Tensor) -> Tensor:
    """The tensor, which is read from memory from now on if it has a formula."""
    has_formula = tensor.element is not None and tensor.element.op != "known"
    if has_formula and not is_in_memory(tensor) and not write_pending(tensor):
        store(tensor)
    return tensor


def write_pending(tensor: Tensor, is_row_major: bool = False) -> bool:
    """Has the library compute a tensor along with its hot operators, and says whether it could."""
    result = scope.library().write(tensor, is_row_major) if pending(tensor) else None
    if result is None:
        return False
    if result.name is None:
        scope.block().views[tensor] = result
    else:
        scope.block().names[tensor] = result.name
    return True


def write_deferred() -> None:
    """Computes the hot operators that are still pending, which a loop would do at every step."""
    deferred, scope.block().deferred = scope.block().deferred, []
    for tensor in deferred:
        if tensor not in scope.program().absorbed:
            write_pending(tensor)


def store(tensor: Tensor) -> str:
    """The value in MLIR that holds it."""
    if tensor.name is not None:
        return tensor.name
    program, names = scope.program(), scope.block().names
    write_pending(tensor, is_row_major=True)
    if tensor not in names:
        if tensor.array is not None:
            program.blocks[0].names[tensor] = _constant(tensor, tensor.array)
        elif tensor.element is None or tensor in scope.block().views:
            indices = tuple(scalar.variable(it) for it in tensor.shape if it != 1)
            names[tensor] = write(tensor, indices, load(tensor, indices))
        else:
            names[tensor] = write(tensor, tensor.indices, tensor.element)
    return names[tensor]


def _constant(tensor: Tensor, array: np.ndarray) -> str:
    program, kind = scope.program(), scope.tensor_type(tensor.shape, tensor.dtype)
    if array.size == 0:
        return scope.define(program.constants, f"tensor.empty() : {kind}")
    storage = tensor.dtype.stored.numpy
    array = array.view(storage) if tensor.dtype.is_float else array.astype(storage, copy=False)
    if array.nbytes > _MOST_TEXT_BYTES:
        return parameter(CONSTANTS, str(len(program.weights)), array, kind)
    text = f'arith.constant dense<"0x{array.tobytes().hex()}"> : {kind}'
    return scope.define(program.constants, text)


def parameter(group: str, key: str, array: np.ndarray, kind: str) -> str:
    """The value that holds an array which goes in the file of the scope `group`."""
    program, name = scope.program(), f"@__weight{len(scope.program().weights)}"
    program.weights[group, key] = array
    source = f"#flow.parameter.named<{scope.quote(group)}::{scope.quote(key)}>"
    program.declarations.append(f"util.global private {name} = {source} : {kind}")
    return scope.define(program.constants, f"util.global.load immutable {name} : {kind}")


def reshaped(name: str, source: Tensor, shape: Sequence[Dim]) -> str:
    """The same memory, as a tensor of another shape."""
    before, after = (scope.sized_type(it, source.dtype) for it in (source.shape, shape))
    if before == after:
        return name
    return scope.define(scope.block().body, f"flow.tensor.reshape {name} : {before} -> {after}")


def opaque(element: Scalar) -> Scalar:
    """The same value, by way of an input that the compiler knows nothing of."""
    barrier = f"util.optimization_barrier {store(constant(0, I32))} : tensor<i32>"
    zero = Tensor((), I32, name=scope.define(scope.program().constants, barrier))
    # The element may be any constant, so none would do as the other choice. Nor would the input:
    # if the element is 0, the compiler sees that both choices are then a copy of it.
    return scalar.select(zero.at([]).equals(0), element, (zero.at([]) + 1).to(element.dtype))


def _inline(element: Scalar, indices: Sequence[Scalar]) -> Scalar:
    """The formula, with the formulas of the tensors that are better not read from memory."""
    done: dict[tuple[Tensor, tuple[Scalar, ...]], Scalar] = {}
    inputs, fused = set(loaded(element)), scope.program().style.fused

    def read(tensor: Tensor, at: tuple[Scalar, ...]) -> Scalar:
        if (tensor, at) not in done:
            write_pending(tensor)
            result = load(tensor, at)
            if tensor.element is not None and result.op == "load" and not is_in_memory(tensor):
                is_once = len(at) == len(indices) and set(at) == set(indices)
                wider = inputs - {tensor} | set(loaded(tensor.element))
                is_worth = tensor.cost <= CHEAP or is_once if fused else tensor.cost == 0
                if is_worth and len(wider) <= max(MOST_INPUTS, len(inputs)):
                    inputs.clear()
                    inputs.update(wider)
                    values = dict(zip(tensor.indices, at, strict=True))
                    result = scalar.rewrite(tensor.element, values, read)
            done[tensor, at] = result
        return done[tensor, at]

    return scalar.rewrite(element, {}, read)


def _offset(index: Scalar, indices: Sequence[Scalar]) -> tuple[Scalar | None, Dim] | None:
    """An index as one of the kernel's, or none, plus something that the host knows."""
    if index in indices:
        return index, 0
    if index.op == "known":
        return None, index.data
    if index.op in ("add", "sub") and index.args[1].op == "known":
        if inner := _offset(index.args[0], indices):
            return inner[0], inner[1] + index.args[1].data * (1 if index.op == "add" else -1)
    elif index.op == "add" and index.args[0].op == "known":
        return _offset(index.args[1] + index.args[0], indices)
    return None


def _operand(
    read: Scalar, indices: Sequence[Scalar], lines: list[str]
) -> tuple[str, str, list[Scalar]] | None:
    """A load as an operand, which the compiler can tile and vectorise: value, type and indices."""
    tensor: Tensor = read.data
    parts = [found for it in read.args if (found := _offset(it, indices))]
    used = [index for index, _ in parts if index is not None]
    if len(parts) < len(read.args) or len(set(used)) < len(used) or not scope.program().style.fused:
        return None
    name, kind = store(tensor), scope.tensor_type(tensor.shape, tensor.dtype)
    sizes = [1 if index is None else index.data for index, _ in parts]
    whole = zip(sizes, (it for it in tensor.shape if it != 1), strict=True)
    if len(used) == len(parts) and all(dims.same(*it) for it in whole):
        return name, kind, used
    if not used:
        return None
    part = scope.tensor_type(sizes, tensor.dtype)
    place = window([offset for _, offset in parts], sizes)
    return scope.define(lines, f"tensor.extract_slice {name}{place} : {kind} to {part}"), part, used


def window(offsets: Sequence[Dim], sizes: Sequence[Dim]) -> str:
    """A slice's offsets, sizes and strides."""
    lists = (offsets, sizes, [1] * len(sizes))
    return "".join(f"[{', '.join(map(scope.size, it))}]" for it in lists)


def write(
    result: Tensor, indices: Sequence[Scalar], element: Scalar, reduction: Reduction | None = None
) -> str:
    """Writes the kernel that computes `result`, whose other properties say nothing of its value."""
    try:
        return _write(result, indices, element, reduction)
    except RefusalError as error:
        # The kernel may be written long after its node was read.
        error.blame(scope.program().subjects[result.subject])
        raise


def _write(
    result: Tensor, indices: Sequence[Scalar], element: Scalar, reduction: Reduction | None
) -> str:
    kind, body = scope.tensor_type(result.shape, result.dtype), scope.block().body
    empty = f"tensor.empty({scope.dynamic_sizes(result.shape)}) : {kind}"
    if 0 in result.shape:
        return scope.define(body, empty)
    loops = [*indices, *(reduction.indices if reduction else ())]
    element = _inline(element, loops)
    if reduction is None and (original := _copied(element, indices, result)):
        return reshaped(store(original), original, result.shape)
    if reduction is None and (value := narrow.encode(element, result.dtype)).op == "known":
        # The compiler would let two updates in place share the result of a kernel with no inputs.
        pattern, sized = (
            Writer(body, ChainMap(), str).write(value),
            scope.sized_type(result.shape, result.dtype),
        )
        return scope.define(body, f"flow.tensor.splat {pattern} : {sized}")
    if reduction and not (scope.program().style.reductions and _spans(element, loops)):
        element, reduction, loops = _as_loops(element, reduction), None, [*indices]
    if reduction is None and not scope.program().style.fused:
        # The compiler may have found that it only copies, in a way that `_copied` doesn't see.
        element = opaque(element)

    def decoded(tensor: Tensor, at: tuple[Scalar, ...]) -> Scalar:
        store(tensor)
        return narrow.decode(Scalar("load", tensor.dtype.stored, at, tensor), tensor.dtype)

    element = scalar.rewrite(element, {}, decoded)
    storage, lines = result.dtype.stored, list[str]()
    previous, output = scalar.variable(None, storage), scope.define(lines, empty)
    if reduction:
        element = scalar.apply(reduction.op, previous, element)
        first = scope.define(lines, f"arith.constant {literal(reduction.first.data, storage)}")
        fill = f"linalg.fill ins({first} : {storage.mlir}) outs({output} : {kind}) -> {kind}"
        output = scope.define(lines, fill)
    else:
        element = narrow.encode(element, result.dtype)
    if not scope.program().style.int64:
        element = wide.emulate(element)

    reads = (it for it in reversed(scalar.walk(element)) if it.op == "load")
    operands = {it: found for it in reads if (found := _operand(it, loops, lines))}
    names = ChainMap({it: scope.fresh() for it in (*operands, previous)})
    axes = {index: f"d{number}" for number, index in enumerate(loops)}
    maps = [
        f"affine_map<({', '.join(axes.values())}) -> ({', '.join(axes[it] for it in used)})>"
        for used in (*(it[2] for it in operands.values()), indices)
    ]
    kinds = ['"parallel"' if it in indices else '"reduction"' for it in loops]
    values = ", ".join(it[0] for it in operands.values())
    types = ", ".join(it[1] for it in operands.values())
    name = scope.fresh()
    lines += [
        f"{name} = linalg.generic {{indexing_maps = [{', '.join(maps)}], "
        f"iterator_types = [{', '.join(kinds)}]}} "
        + f"ins({values} : {types}) " * bool(operands)
        + f"outs({output} : {kind}) {{",
        f"^bb0({', '.join(f'{value}: {it.dtype.mlir}' for it, value in names.items())}):",
    ]
    for number, index in enumerate(loops):
        names[index] = scope.define(lines, f"linalg.index {number} : index")
    last = Writer(lines, names, lambda read: store(read.data)).write(element)
    lines += [f"linalg.yield {last} : {storage.mlir}", f"}} -> {kind} {location(result)}"]
    return region(result, lines, name)


def location(tensor: Tensor) -> str:
    """Where the compiler will say that a kernel is from. No other file has this name."""
    return f'loc("halvik-subject":{tensor.subject}:0)'


def region(result: Tensor, lines: list[str], name: str) -> str:
    """Makes one dispatch of the lines, which compute `result` as `name`."""
    kind, body = scope.tensor_type(result.shape, result.dtype), scope.block().body
    sized = scope.sized_type(result.shape, result.dtype)
    value = scope.define(body, f"flow.dispatch.region -> ({sized}) {{")
    body += [*lines, f"flow.return {name} : {kind}", f"}} {location(result)}"]
    return value


def _copied(element: Scalar, indices: Sequence[Scalar], result: Tensor) -> Tensor | None:
    """The tensor whose bits a kernel would only copy, which a GPU's compiler refuses to do."""
    while element.op in ("convert", "bitcast") and element.args[0].dtype.mlir == element.dtype.mlir:
        element = element.args[0]
    if element.op != "load" or list(element.args) != list(indices):
        return None
    original: Tensor = element.data
    sizes = [it for it in original.shape if it != 1]
    is_whole = all(dims.same(it.data, size) for it, size in zip(indices, sizes, strict=True))
    return original if is_whole and original.dtype.mlir == result.dtype.mlir else None


def _spans(element: Scalar, loops: Sequence[Scalar]) -> bool:
    """Whether the formula only reads whole tensors, which between them have every loop's extent."""
    reads = [it for it in scalar.walk(element) if it.op == "load"]
    used = {index for it in reads for index in it.args}
    return used == set(loops) and all(
        len(set(it.args)) == len(it.args)
        and all(map(dims.same, (a.data for a in it.args), (d for d in it.data.shape if d != 1)))
        for it in reads
    )


def _as_loops(element: Scalar, reduction: Reduction) -> Scalar:
    extents, first = [it.data for it in reduction.indices], [reduction.first]

    def step(at: tuple[Scalar, ...], so_far: Scalar) -> list[Scalar]:
        values = dict(zip(reduction.indices, at, strict=True))
        return [scalar.apply(reduction.op, so_far, scalar.rewrite(element, values, load))]

    def run(number: Scalar, so_far: Scalar) -> list[Scalar]:
        start = number * LONGEST_RUN
        count = scalar.minimum(extents[0] - start, LONGEST_RUN)
        return [so_far + scalar.loop(count, first, lambda at, it: step((start + at,), it))[0]]

    is_rounded = reduction.op == "add" and element.dtype.is_float and len(extents) == 1
    if is_rounded and not dims.is_at_most(extents[0], LONGEST_RUN):
        return scalar.loop(dims.ceiling_quotient(extents[0], LONGEST_RUN), first, run)[0]
    return scalar.fold(extents, first, step)[0]

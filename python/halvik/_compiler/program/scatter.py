"""Writes rows to places that a tensor names, and finds the places where a tensor is true."""

from collections import ChainMap
from collections.abc import Callable
from functools import partial

from halvik._compiler.program import dims, host, kernel, narrow, scalar, scope
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.dtypes import I32
from halvik._compiler.program.instructions import Writer
from halvik._compiler.program.reductions import cast, cumulative, reduce
from halvik._compiler.program.scalar import Scalar, known, select
from halvik._compiler.program.shaping import anchored, flatten, reshape
from halvik._compiler.program.tensor import Tensor, compute, constant, sources_of


def scatter(
    target: Tensor,
    rows: Tensor,
    updates: Tensor,
    op: str | Callable[[Scalar, Scalar], Scalar] | None,
    is_ordered: bool = True,
) -> Tensor:
    """A matrix, with each row of `updates` put in, or combined with, the one that `rows` names.

    The caller has kept the rows in range. They are written in order, if that is asked for.
    """
    if 0 in (*target.shape, *updates.shape):
        return target
    # The compiler wants each dimension fixed in both of its tensors, or in neither.
    count, width = (
        scope.agree(rows.shape[0], updates.shape[0]),
        scope.agree(target.shape[1], updates.shape[1]),
    )
    rows, updates = reshape(rows, [count]), reshape(updates, [count, width])
    target = reshape(target, [target.shape[0], width])
    dtype, storage = target.dtype, target.dtype.stored
    if not target.sources and target.array is None:
        target = anchored(target)
    new, old = (scalar.variable(None, storage) for _ in range(2))
    values = (narrow.decode(it, dtype) for it in (old, new))
    combine = partial(scalar.apply, op) if isinstance(op, str) else op
    result = new if combine is None else narrow.encode(combine(*values), dtype)

    def operand(x: Tensor) -> tuple[str, str]:
        # Its first axis has to be there even if it is 1.
        name, kind = kernel.store(x), scope.tensor_type(x.shape, x.dtype)
        return (name, kind) if x.shape[0] != 1 else _retyped(name, x, True)

    (updated, updates_type), (places, places_type) = map(operand, (updates, cast(rows, I32)))
    name, kind = operand(target)
    sizes = f"{{{scope.dynamic_sizes(target.shape)}}}".replace("{}", "")
    # A kernel can only write to a tensor that it doesn't also read as another operand.
    name = scope.define(scope.block().body, f"flow.tensor.clone {name} : {kind}{sizes}")
    names, value = ChainMap({new: scope.fresh(), old: scope.fresh()}), scope.fresh()
    lines = [
        f"{value} = iree_linalg_ext.scatter dimension_map = [0] "
        f"unique_indices({str(not is_ordered).lower()}) "
        f"ins({updated}, {places} : {updates_type}, {places_type}) outs({name} : {kind}) {{",
        f"^bb0({names[new]}: {storage.mlir}, {names[old]}: {storage.mlir}):",
    ]
    element = Writer(lines, names, lambda read: kernel.store(read.data)).write(result)
    where = kernel.location(Tensor((), dtype))
    lines += [f"iree_linalg_ext.yield {element} : {storage.mlir}", f"}} -> {kind} {where}"]
    name = scope.define(scope.block().body, f"flow.dispatch.region -> ({kind}{sizes}) {{")
    scope.block().body += [*lines, f"flow.return {value} : {kind}", f"}} {where}"]
    name = name if target.shape[0] != 1 else _retyped(name, target, False)[0]
    return Tensor(target.shape, dtype, name=name, sources=sources_of((target, updates)))


def _retyped(name: str, x: Tensor, adds_axis: bool) -> tuple[str, str]:
    plain = scope.sized_type(x.shape, x.dtype)
    types = (plain, plain.replace("<", "<1x"))[:: 1 if adds_axis else -1]
    text = f"flow.tensor.reshape {name} : {types[0]} -> {types[1]}"
    return scope.define(scope.block().body, text), types[1].split("{")[0]


def true_positions(mask: Tensor) -> Tensor:
    """The positions of its elements that aren't zero, in row-major order."""
    if mask.array is not None:
        return constant(mask.array.ravel().nonzero()[0], I32)
    flat = flatten(compute(mask.shape, lambda *at: ~mask[at].equals(0), I32))
    length = flat.shape[0]
    counts = kernel.stored(cumulative("add", kernel.stored(flat), 0))
    count: Dim = host.integer(reshape(reduce("add", flat, [0]), []), (0, dims.LARGEST))

    def search(wanted: Scalar) -> Scalar:
        def halve(_: Scalar, low: Scalar, high: Scalar) -> list[Scalar]:
            middle = low + (high - low) / 2
            is_later = counts.at([middle]) <= wanted.to(I32)
            return [select(is_later, middle + 1, low), select(is_later, high, middle)]

        steps = min(dims.bounds(length)[1], dims.LARGEST).bit_length()
        return scalar.loop(steps, [known(0), known(length - 1)], halve)[0]

    return kernel.stored(compute([count], search, I32))

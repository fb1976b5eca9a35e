"""Branches and loops."""

import math
from collections.abc import Sequence

from halvik._compiler.hlo import arrays, syntax
from halvik._compiler.hlo.arrays import Array
from halvik._compiler.hlo.interpreter import Interpreter, rule
from halvik._compiler.hlo.operations.indexing import FEW_ELEMENTS
from halvik._compiler.hlo.syntax import Operation, Region, Value
from halvik._compiler.program import control, dims, host, kernel
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.dtypes import I32, I64
from halvik._compiler.program.tensor import Tensor, of_values


@rule("case", "if")
def case(machine: Interpreter, op: Operation, choice: Array) -> Sequence[Array]:
    """The last branch is for any index that is out of range."""
    if not op.results:
        return []
    index, like = host.integer(choice[0]), [range(1 + it.type.is_complex) for it in op.results]
    index = 1 - index if op.name == "if" else index

    def from_on(number: int) -> Sequence[Tensor]:
        def own() -> list[Tensor]:
            return arrays.flat(machine.call(op.regions[number], []))

        is_it = 1 if number == len(op.regions) - 1 else dims.equal(index, number)
        if isinstance(is_it, int):
            return own() if is_it else from_on(number + 1)
        return control.branch(is_it, own, lambda: from_on(number + 1))

    return arrays.grouped(from_on(0), like)


def _number(value: Value) -> int | None:
    if value.source is None or value.source.name != "constant":
        return None
    return int(syntax.elements(value.source.attributes["value"]))


def _counter(test: Region, body: Region, operands: Sequence[Array]) -> tuple[int, Dim] | None:
    """Which value goes up by 1 until it reaches a limit that doesn't change, and that limit."""
    compare = test.results[0].source
    if compare is None or compare.word("comparison_direction") != "LT":
        return None
    counter, limit = compare.operands
    if counter not in test.arguments or counter.type.dtype not in (I32, I64):
        return None
    at = test.arguments.index(counter)
    step = body.results[at].source
    if step is None or step.name != "add" or step.operands[0] is not body.arguments[at]:
        return None
    if _number(step.operands[1]) != 1:
        return None
    if (
        limit in test.arguments
        and body.results[n := test.arguments.index(limit)] is body.arguments[n]
    ):
        return at, host.integer(operands[n][0], counter.type.dtype.limits)
    return None if (number := _number(limit)) is None else (at, number)


def _updates(body: Region, at: int) -> list[Operation]:
    """Those of a large array that a step may make in place, if they are all that it does with it.

    The compiler doesn't always finish reading an array before it writes there. So whatever reads
    one of these must go into its next update, and nowhere else.
    """
    value, chain = body.results[at], list[Operation]()
    if value.readers or value.result_count > 1 or math.prod(value.type.shape) <= FEW_ELEMENTS:
        return []
    while (op := value.source) and op.name in ("dynamic_update_slice", "scatter"):
        value, update = op.operands[0], op.operands[1 if op.name == "dynamic_update_slice" else -1]
        is_part = math.prod(update.type.shape) < math.prod(op.type.shape)
        if len(op.results) > 1 or not is_part or not _goes_only_into(value, op):
            return []
        chain.append(op)
    return chain if value is body.arguments[at] else []


def _goes_only_into(value: Value, end: Operation) -> bool:
    seen, waiting = {end}, [value]
    while waiting:
        if (value := waiting.pop()).result_count:
            return False
        waiting += [result for it in {*value.readers} - seen for result in it.results]
        seen.update(value.readers)
    return True


@rule("while")
def loop(machine: Interpreter, op: Operation, *operands: Array) -> Sequence[Array]:
    """The host counts a loop's steps where it can, and otherwise reads its condition after each."""
    (test, body), values = op.regions, list(operands)
    counted = _counter(test, body, operands)
    pairs = enumerate(zip(body.arguments, body.results, strict=True))
    carried = [
        at for at, (old, new) in pairs if old is not new and not (counted and counted[0] == at)
    ]
    for it in arrays.flat(x for at, x in enumerate(operands) if at not in carried):
        if it.cost:
            kernel.stored(it)

    def goes_on(values: Sequence[Array]) -> Dim:
        return host.integer(machine.call(test, values)[0][0])

    if counted:
        dtype = operands[counted[0]][0].dtype
        start = host.integer(operands[counted[0]][0], dtype.limits)
    count = dims.maximum(counted[1] - start, 0) if counted else goes_on(operands) * dims.ANY[1]

    def after(steps: Dim, parts: Sequence[Tensor]) -> list[Array]:
        changed = dict(
            zip(carried, arrays.grouped(parts, (operands[it] for it in carried)), strict=True)
        )
        if counted:
            changed[counted[0]] = (of_values(start + steps, dtype),)
        return [changed.get(at, it) for at, it in enumerate(values)]

    def step(index: Dim, parts: list[Tensor]) -> tuple[Dim, list[Tensor]]:
        results = machine.call(body, after(index, parts))
        following = arrays.flat(results[it] for it in carried)
        if counted:
            return 1, following
        return goes_on(after(index, [kernel.stored(it) for it in following])), following

    parts = arrays.flat(operands[it] for it in carried)
    if count in (0, 1):
        return after(count, step(0, parts)[1] if count else parts)
    places = [at for at in carried for _ in operands[at]]
    updates = {at: _updates(body, at) for at in carried}
    owned = [number for number, at in enumerate(places) if updates[at]]
    machine.in_place.update(arrays.flat(updates.values()))
    return after(count, control.repeat(count, parts, step, owned))

"""Branches, loops, and the sequences and optional values whose structure is known beforehand."""

import functools
from collections.abc import Callable, Sequence

from halvik._compiler.errors import InvalidError, UnsupportedError
from halvik._compiler.importer.node import Node, Value, fixed, fixed_axis, operator
from halvik._compiler.importer.operators.reduction import flip
from halvik._compiler.importer.operators.shapes import pieces
from halvik._compiler.program import control, dims, host, kernel, scope, shaping
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.dtypes import BOOL
from halvik._compiler.program.tensor import Tensor, of_values

Body = Callable[[Dim, list[Tensor]], tuple[Dim, list[Tensor]]]
"""From a step's number and the carried tensors to whether to go on, and the body's results."""


def _tensors(values: Sequence[Value]) -> list[Tensor]:
    tensors = [it for it in values if isinstance(it, Tensor)]
    if len(tensors) < len(values):
        raise UnsupportedError(
            "a sequence can't pass through a loop, or a branch that a call chooses"
        )
    return tensors


@operator("If")
def choose(node: Node, test: Tensor) -> tuple[Value, ...]:
    condition, graphs = host.integer(test), (node["then_branch"], node["else_branch"])
    if not isinstance(condition, int):
        failed: dict[int, str] = {}

        def arm(number: int) -> list[Tensor]:
            try:
                return _tensors(node.run(graphs[number], []))
            except InvalidError as error:
                failed[number] = f"it takes a branch that can't run on these shapes: {error}"
                raise

        try:
            return tuple(control.branch(condition, *(functools.partial(arm, it) for it in (0, 1))))
        except control.ShapesDifferError:
            # PyTorch writes this for `squeeze`, whose dimension is seldom really 1.
            if not test.is_known:
                raise
            failed[0] = f"its result would have another rank, since {scope.describe(condition)}"
        except InvalidError:
            if not failed:
                raise
        ((number, problem),) = failed.items()
        scope.require(condition if number else 1 - condition, problem)
        condition = number
    return tuple(node.run(graphs[0 if condition else 1], []))


def _iterate(count: Dim, first: list[Tensor], body: Body, has_rows: bool) -> list[Tensor]:
    """The last carried tensors, and then each other result with a row for each step."""
    rows: list[Tensor] = []
    if has_rows:
        # Only the shapes of this trial are kept.
        began = dims.now()
        with scope.nested():
            trial = dims.symbol("the step")
            scope.bind(trial, "%unused")
            goes_on, results = body(trial, first)
        shapes = [(it.shape, it.dtype) for it in results[len(first) :]]
        if goes_on != 1 or any(dims.has_symbol_since(it, began) for s, _ in shapes for it in s):
            raise UnsupportedError(
                "it collects results, so their number and shape must be known first"
            )
        rows = [
            shaping.uninitialised(scope.checked_shape([count, *s]), dtype) for s, dtype in shapes
        ]

    def step(number: Dim, values: list[Tensor]) -> tuple[Dim, list[Tensor]]:
        goes_on, results = body(number, values[: len(first)])
        pairs = zip(values[len(first) :], results[len(first) :], strict=True)
        filled = [_with_row(table, number, row) for table, row in pairs]
        return goes_on, [*results[: len(first)], *filled]

    return control.repeat(count, [*first, *rows], step)


def _with_row(table: Tensor, number: Dim, row: Tensor) -> Tensor:
    shape = [scope.agree(*it) for it in zip(table.shape[1:], row.shape, strict=True)]
    return shaping.insert(table, shaping.reshape(row, [1, *shape]), [number, *[0] * row.rank])


@operator("Loop")
def loop(
    node: Node, most: Tensor | None, test: Tensor | None = None, *first: Value
) -> tuple[Tensor, ...]:
    count = dims.ANY[1] if most is None else dims.maximum(host.integer(most), 0)
    count = count if test is None else dims.select(host.integer(test), count, 0)

    def body(number: Dim, values: list[Tensor]) -> tuple[Dim, list[Tensor]]:
        inputs = [of_values(number), of_values(1, BOOL), *values]
        goes_on, *results = _tensors(node.run(node["body"], inputs))
        return 1 if test is None else host.integer(goes_on), results

    return tuple(_iterate(count, _tensors(first), body, len(node["body"].output) > 1 + len(first)))


@operator("Scan")
def scan(node: Node, *inputs: Tensor) -> tuple[Tensor, ...]:
    node.refuse(opset_8=node.opset < 9)
    split = len(inputs) - node["num_scan_inputs"]

    def setting(name: str, at: int) -> int:
        return int(node[f"scan_{name}"][at]) if node.get(f"scan_{name}") else 0

    tables = []
    for at, x in enumerate(inputs[split:]):
        x = shaping.move_axis(x, fixed_axis(setting("input_axes", at), x.rank), 0)
        tables.append(kernel.stored(flip(x, 0) if setting("input_directions", at) else x))
    count = functools.reduce(scope.agree, (it.shape[0] for it in tables))

    def body(number: Dim, values: list[Tensor]) -> tuple[Dim, list[Tensor]]:
        rows = [shaping.item(it, number) for it in tables]
        return 1, _tensors(node.run(node["body"], [*values, *rows]))

    results = _iterate(count, list(inputs[:split]), body, len(node["body"].output) > split)
    for at, y in enumerate(results[split:]):
        y = flip(y, 0) if setting("output_directions", at) else y
        results[split + at] = shaping.move_axis(
            y, 0, fixed_axis(setting("output_axes", at), y.rank)
        )
    return tuple(results)


def _position(given: Tensor | None, length: int, default: int = -1) -> int:
    position = default if given is None else fixed(host.integer(given), "position")
    if not -length <= position <= max(default, length - 1):
        raise InvalidError(f"the position {position} is outside a sequence of {length}")
    return position + length if position < 0 else position


@operator("SequenceConstruct", "SequenceEmpty")
def construct(node: Node, *items: Tensor) -> list[Tensor]:
    return list(items)


@operator("SequenceAt")
def sequence_at(node: Node, items: list[Tensor], position: Tensor) -> Tensor:
    return items[_position(position, len(items))]


@operator("SequenceLength")
def sequence_length(node: Node, items: list[Tensor]) -> Tensor:
    return of_values(len(items))


@operator("SequenceInsert")
def insert(node: Node, items: list[Tensor], x: Tensor, given: Tensor | None = None) -> list[Tensor]:
    position = _position(given, len(items), len(items))
    return [*items[:position], x, *items[position:]]


@operator("SequenceErase")
def erase(node: Node, items: list[Tensor], given: Tensor | None = None) -> list[Tensor]:
    return shaping.replaced(items, _position(given, len(items)))


@operator("SplitToSequence")
def split_to_sequence(node: Node, x: Tensor, given: Tensor | None = None) -> list[Tensor]:
    axis = node.axis(x.rank, 0)
    if given is not None and given.rank:
        return pieces(x, axis, host.integers(given))
    length, each = x.shape[axis], 1 if given is None else host.integer(given)
    count = fixed(dims.ceiling_quotient(length, each), "number of parts")
    parts = pieces(x, axis, [dims.minimum(each, length - it * each) for it in range(count)])
    is_dropped = given is None and not node.get("keepdims", 1)
    return [shaping.item(it, 0, axis) for it in parts] if is_dropped else parts


@operator("ConcatFromSequence")
def concat_from_sequence(node: Node, items: list[Tensor]) -> Tensor:
    adds = node.get("new_axis", 0)
    return (shaping.stack if adds else shaping.concatenate)(items, node.axis(items[0].rank + adds))


@operator("Optional", "OptionalGetElement")
def optional(node: Node, value: Value = None) -> Value:
    return value


@operator("OptionalHasElement")
def has_element(node: Node, value: Value = None) -> Tensor:
    return of_values(int(value is not None), BOOL)

"""Recurrent networks. The inputs' products are made at once, and the host loops over the steps."""

from collections.abc import Callable, Iterator

from halvik._compiler.errors import UnsupportedError
from halvik._compiler.importer.node import Node, operator
from halvik._compiler.importer.operators.elementwise import ACTIVATIONS
from halvik._compiler.importer.operators.quantisation import plus
from halvik._compiler.importer.operators.shapes import pieces
from halvik._compiler.program import control, dims, host, kernel, scope
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.reductions import cast, matmul
from halvik._compiler.program.scalar import Scalar, clamp, known, select
from halvik._compiler.program.shaping import (
    elementwise,
    insert,
    item,
    move_axis,
    part,
    reshape,
    stack,
    transpose,
    uninitialised,
)
from halvik._compiler.program.tensor import Tensor, full

Activation = Callable[[Scalar], Scalar]
Cell = Callable[[Tensor, list[Tensor]], list[Tensor]]
"""From a step's projected input and the states to the next states."""

_DEFAULTS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}


def _activations(node: Node, directions: int) -> Iterator[Activation]:
    given = {it: iter(node.get(f"activation_{it}", ())) for it in ("alpha", "beta")}
    table, limit = {name.lower(): it for name, it in ACTIVATIONS.items()}, node.get("clip")

    def bound(name: str, is_clipped: bool) -> Activation:
        if name.lower() not in table:
            raise UnsupportedError(f"the activation {name} is not supported")
        formula, defaults = table[name.lower()]
        values = [next(given.get(key, iter(())), it) for key, it in defaults.items()]
        return lambda x: formula(clamp(x, -limit, limit) if limit and is_clipped else x, *values)

    names = node.get("activations") or _DEFAULTS[node.op] * directions
    return (bound(it, at % len(_DEFAULTS[node.op]) < 2) for at, it in enumerate(names))


def _cell(node: Node, r: Tensor, bias: Tensor, peepholes: Tensor, acts: list[Activation]) -> Cell:
    size, f = r.shape[0], acts[0]
    kernel.stored(r)

    def simple(x: Tensor, states: list[Tensor]) -> list[Tensor]:
        return [elementwise(lambda a, b, c: f(a + b + c), x, matmul(states[0], r), bias)]

    def gru(x: Tensor, states: list[Tensor]) -> list[Tensor]:
        (h,), sizes = states, [2 * size, size]
        (x_gates, x_new), (b_gates, b_new) = pieces(x, 1, sizes), pieces(bias, 0, sizes)
        gates = elementwise(lambda a, b, c: f(a + b + c), x_gates, matmul(h, r_gates), b_gates)
        update, reset = pieces(gates, 1, [size] * 2)
        if node.get("linear_before_reset"):
            old = elementwise(lambda a, b, c: (a + b) * c, matmul(h, r_new), b_new, reset)
        else:
            old = plus(matmul(elementwise(Scalar.__mul__, h, reset), r_new), b_new)
        return [
            elementwise(
                lambda z, a, b, it: (1 - z) * acts[1](a + b) + z * it, update, x_new, old, h
            )
        ]

    def lstm(x: Tensor, states: list[Tensor]) -> list[Tensor]:
        h, c = states
        gates = kernel.stored(elementwise(lambda a, b, d: a + b + d, x, matmul(h, r), bias))
        (i, o, forget, new), looks = pieces(gates, 1, [size] * 4), pieces(peepholes, 0, [size] * 3)

        def memory(
            c: Scalar, i: Scalar, forget: Scalar, new: Scalar, p: Scalar, q: Scalar
        ) -> Scalar:
            admitted = f(i + p * c)
            kept = 1 - admitted if node.get("input_forget") else f(forget + q * c)
            return kept * c + admitted * acts[1](new)

        c = kernel.stored(elementwise(memory, c, i, forget, new, looks[0], looks[2]))
        return [elementwise(lambda c, o, p: f(o + p * c) * acts[2](c), c, o, looks[1]), c]

    if node.op == "GRU":
        r_gates, r_new = (kernel.stored(it) for it in pieces(r, 1, [2 * size, size]))
    return {"RNN": simple, "GRU": gru, "LSTM": lstm}[node.op]


def _run(
    cell: Cell, inputs: Tensor, first: list[Tensor], lengths: Tensor | None, is_reversed: bool
) -> list[Tensor]:
    """The output of every step, and the last states."""
    count = inputs.shape[0]

    def step(number: Dim, values: list[Tensor]) -> tuple[Dim, list[Tensor]]:
        time, (outputs, *states) = count - 1 - number if is_reversed else number, values
        new = [kernel.stored(it) for it in cell(item(inputs, time), states)]
        output = new[0]
        if lengths is not None:
            ends = reshape(lengths, [output.shape[0], 1])

            def while_running(a: Tensor, b: Tensor) -> Tensor:
                return elementwise(lambda x, y, end: select(end > time, x, y), a, b, ends)

            output = while_running(output, full([], 0, output.dtype))
            new = [while_running(*it) for it in zip(new, states, strict=True)]
        return 1, [insert(outputs, reshape(output, [1, *output.shape]), [time, 0, 0]), *new]

    outputs = uninitialised([count, *first[0].shape], first[0].dtype)
    return control.repeat(count, [outputs, *first], step)


@operator(*_DEFAULTS)
def recurrent(
    node: Node,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    *rest: Tensor | None,
) -> tuple[Tensor, ...]:
    reversals = node.choice(
        "direction", {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    )
    dtype, wide, by_batch = x.dtype, x.dtype.computed, node.get("layout")
    x, (count, width, size) = move_axis(x, 0, 1) if by_batch else x, r.shape
    scope.agree(count, len(reversals), "numbers of weights and of directions,")
    scope.agree(width, size * {"RNN": 1, "GRU": 3, "LSTM": 4}[node.op], "gates' sizes")
    *given, peepholes = [*rest, None, None, None][:3]
    states = [
        full([count, x.shape[1], size], 0, wide)
        if it is None
        else move_axis(it, 0, 1 if by_batch else 0)
        for it in given[: 1 + (node.op == "LSTM")]
    ]
    for state in states:
        for pair in zip(state.shape, [count, x.shape[1], size], strict=True):
            scope.agree(*pair, "state's dimensions")
    if lengths is not None:
        steps = known(dims.minimum(x.shape[0], dims.LARGEST)).to(lengths.dtype)
        host.require_all(
            lambda it: (it >= 0) & (it <= steps), lengths, problem="a length is out of range"
        )
    bias, peepholes = (
        bias or full([count, 2 * width], 0, wide),
        peepholes or full([count, 3 * size], 0, wide),
    )
    activations, runs = _activations(node, len(reversals)), []
    for at, is_reversed in enumerate(reversals):
        w_at, r_at, bias_at, looks, *first = (
            cast(item(it, at), wide) for it in (w, r, bias, peepholes, *states)
        )
        inputs = plus(matmul(cast(x, wide), transpose(w_at, [1, 0])), part(bias_at, 0, 0, width))
        acts = [next(activations) for _ in _DEFAULTS[node.op]]
        cell = _cell(node, transpose(r_at, [1, 0]), part(bias_at, 0, width, width), looks, acts)
        runs.append(_run(cell, kernel.stored(inputs), first, lengths, is_reversed))
    outputs, *last = (list(it) for it in zip(*runs, strict=True))
    y = move_axis(stack(outputs, 1), 2, 0 if by_batch else 2)
    return tuple(cast(it, dtype) for it in (y, *(stack(it, 1 if by_batch else 0) for it in last)))

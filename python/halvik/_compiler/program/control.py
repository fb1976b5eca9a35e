"""Branches and loops that the host runs."""

from collections.abc import Callable, Collection, Sequence

from halvik._compiler.errors import UnsupportedError
from halvik._compiler.program import dims, host, kernel, scope
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.shaping import anchored, strided
from halvik._compiler.program.tensor import Tensor, sources_of

Step = Callable[[Dim, list[Tensor]], tuple[Dim, Sequence[Tensor]]]
"""From a loop's index and values to whether it goes on, and its next values."""
_BUFFER = "!hal.buffer"


class ShapesDifferError(UnsupportedError):
    """Tensors that take each other's place have different ranks or types."""


class _Joint:
    """Tensors that come from one of several places, with a symbol for each size that varies."""

    def __init__(self, first: Sequence[Tensor], owned: Collection[int] = ()) -> None:
        self.owned = owned
        self.dtypes = [it.dtype for it in first]
        self.shapes: list[list[Dim | None]] = [list(it.shape) for it in first]
        self.sources = [it.sources for it in first]

    def admit(self, others: Sequence[Tensor], start: int) -> bool:
        """Lets the sizes that differ vary, and says whether any more do. So do those made of
        symbols since `start`, which are out of reach afterwards."""
        before = [list(it) for it in self.shapes]
        if [(it.dtype, it.rank) for it in others] != [
            (dtype, len(shape)) for dtype, shape in zip(self.dtypes, self.shapes, strict=True)
        ]:
            raise ShapesDifferError("the rank or the type of a result depends on the path taken")
        for number, (shape, other) in enumerate(zip(self.shapes, others, strict=True)):
            self.sources[number] |= sources_of([other])
            for axis, (dim, size) in enumerate(zip(shape, other.shape, strict=True)):
                if dim is None or dims.has_symbol_since(dim, start) or not dims.same(dim, size):
                    shape[axis] = None
        return before != self.shapes

    def _templates(self) -> list[list[Dim]]:
        label = f"a length in {scope.program().subjects[scope.program().subject]}"
        return [[dims.symbol(label) if it is None else it for it in s] for s in self.shapes]

    def types(self) -> list[str]:
        pairs = zip(self._templates(), self.dtypes, strict=True)
        sizes = sum(shape.count(None) for shape in self.shapes)
        kinds = (scope.tensor_type(*it) for it in pairs)
        return [_BUFFER if at in self.owned else it for at, it in enumerate(kinds)] + [
            "i64"
        ] * sizes

    def pack(self, tensors: Sequence[Tensor]) -> list[str]:
        values, sizes = [], []
        for x, shape, template in zip(tensors, self.shapes, self._templates(), strict=True):
            varying = [it[1:] for it in zip(shape, template, x.shape, strict=True) if it[0] is None]
            for symbol, size in varying:
                hidden = f"util.optimization_barrier {scope.integer(size)} : i64"
                is_fixed = isinstance(size, int)
                sizes.append(
                    scope.define(scope.block().head, hidden) if is_fixed else scope.integer(size)
                )
                scope.bind(symbol, sizes[-1])
            if any(isinstance(size, int) for _, size in varying):
                # The compiler would take a fixed size for that of whichever tensor arrives.
                x = strided(x, [0] * x.rank, template, [1] * x.rank)
            values.append(kernel.reshaped(kernel.store(x), x, template))
        for at in self.owned:
            kind = scope.sized_type(tensors[at].shape, tensors[at].dtype)
            export = f"hal.tensor.export {values[at]} : {kind} -> {_BUFFER}"
            values[at] = scope.define(scope.block().body, export)
        return values + sizes

    def unpack(self, names: Sequence[str]) -> list[Tensor]:
        templates, sizes = self._templates(), iter(names[len(self.shapes) :])
        for shape, template in zip(self.shapes, templates, strict=True):
            for dim, symbol in zip(shape, template, strict=True):
                if dim is None:
                    scope.bind(symbol, next(sizes))
        names = list(names)
        for at in self.owned:
            kind = scope.sized_type(templates[at], self.dtypes[at])
            taken = f"hal.tensor.import consume {names[at]} : {_BUFFER} -> {kind}"
            names[at] = scope.define(scope.block().head, taken)
        parts = zip(templates, self.dtypes, names, self.sources, strict=False)
        return [Tensor(tuple(s), dtype, name=name, sources=by) for s, dtype, name, by in parts]


def branch(condition: Dim, *arms: Callable[[], Sequence[Tensor]]) -> list[Tensor]:
    """The results of the first arm if the condition holds, and otherwise those of the second."""
    kernel.write_deferred()
    program, began, blocks, results = scope.program(), dims.now(), [], []
    holds = scope.truth(condition)
    for arm, fact in zip(arms, (condition, 1 - condition), strict=True):
        with scope.nested() as block:
            dims.learn(fact)
            results.append(arm())
            host.settle()
            blocks.append(block)
    joint = _Joint(results[0])
    joint.admit(results[1], began)
    types, (*starts, end) = joint.types(), (scope.label() for _ in range(3))
    lines, names = [f"cf.cond_br {holds}, {', '.join(starts)}"], [scope.fresh() for _ in types]
    for start, block, tensors in zip(starts, blocks, results, strict=True):
        program.blocks.append(block)
        values = joint.pack(tensors)
        lines += [f"{start}:", *program.blocks.pop().cut(), _jump(end, values, types)]
    scope.block().body += [*lines, _entry(end, names, types)]
    scope.block().cut()
    return joint.unpack(names)


def repeat(
    count: Dim, first: Sequence[Tensor], step: Step, owned: Collection[int] = ()
) -> list[Tensor]:
    """The last values, after up to `count` steps.

    The compiler copies a loop's tensor before each update. Those that are `owned` go from step to
    step as buffers, which it updates in place, though the host then waits for each step. Their
    shapes must be fixed, and a step must give for each an update of it that is nothing else too.
    """
    kernel.write_deferred()
    first = [anchored(it) if at in owned else it for at, it in enumerate(first)]
    joint, began = _Joint(first, owned), dims.now()
    while True:
        with scope.nested() as block:
            index, names = dims.symbol("the step", (0, dims.ANY[1] - 1)), [scope.fresh()]
            scope.bind(index, names[0])
            dims.learn(dims.less(index, count))
            names += [scope.fresh() for _ in joint.types()]
            goes_on, results = step(index, joint.unpack(names[1:]))
            host.settle()
            if not joint.admit(results, began):
                values = [scope.integer(goes_on), scope.integer(index + 1), *joint.pack(results)]
                body = block.cut()
                break
    types, wanted = ["i64", "i64", *joint.types()], scope.fresh()
    starts = [scope.integer(1), scope.integer(0), *joint.pack(first)]
    test, inside, end = (scope.label() for _ in range(3))
    lines = [_jump(test, starts, types), _entry(test, [wanted, *names], types)]
    is_early = scope.define(lines, f"arith.cmpi slt, {names[0]}, {scope.integer(count)} : i64")
    is_wanted = scope.define(lines, f"arith.cmpi ne, {wanted}, {scope.integer(0)} : i64")
    again = scope.define(lines, f"arith.andi {is_early}, {is_wanted} : i1")
    lines += [f"cf.cond_br {again}, {inside}, {end}", f"{inside}:", *body]
    scope.block().body += [*lines, _jump(test, values, types), f"{end}:"]
    scope.block().cut()
    return joint.unpack(names[1:])


def _jump(label: str, values: Sequence[str], types: Sequence[str]) -> str:
    return f"cf.br {label}({', '.join(values)} : {', '.join(types)})"


def _entry(label: str, names: Sequence[str], types: Sequence[str]) -> str:
    return f"{label}({', '.join(map(': '.join, zip(names, types, strict=True)))}):"

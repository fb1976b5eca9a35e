"""Operations whose places come from arrays. A read is clamped, and a scatter outside is dropped."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from halvik._compiler.hlo import arrays
from halvik._compiler.hlo.arrays import Array, clamped, shape_of
from halvik._compiler.hlo.interpreter import Interpreter, rearranges, rule
from halvik._compiler.hlo.syntax import Operation
from halvik._compiler.program import host, kernel, scalar, scope, shaping
from halvik._compiler.program.dims import Dim
from halvik._compiler.program.dtypes import BOOL, I32
from halvik._compiler.program.scalar import Scalar, known, select
from halvik._compiler.program.scatter import scatter
from halvik._compiler.program.tensor import Tensor, compute, full

FEW_ELEMENTS = 1 << 14
"""A kernel goes over this many in about the time that it takes to wait for one, or to start two."""


@rearranges("dynamic_slice")
def dynamic_slice(op: Operation, x: Tensor, *starts: Tensor) -> Tensor:
    sizes = op.type.shape

    def element(*at: Scalar) -> Scalar:
        parts = zip(at, starts, shape_of(x), sizes, strict=True)
        return x.at([it + clamped(start.at([]), a - b)[0] for it, start, a, b in parts])

    return compute(sizes, element, x.dtype)


@rule("dynamic_update_slice")
def dynamic_update_slice(
    machine: Interpreter, op: Operation, target: Array, parts: Array, *given: Array
) -> list[Array]:
    limits = [a - b for a, b in zip(shape_of(target[0]), shape_of(parts[0]), strict=True)]
    starts = [clamped(it[0].at([]), most)[0] for it, most in zip(given, limits, strict=True)]

    def updated(x: Tensor, part: Tensor) -> Tensor:
        def element(*at: Scalar) -> Scalar:
            inner = [
                it - start if most else it
                for it, start, most in zip(at, starts, limits, strict=True)
            ]
            cut = [at for at, most in enumerate(limits) if most]
            is_new = shaping.is_inside([inner[it] for it in cut], [part.shape[it] for it in cut])
            return select(is_new, part.near(inner), x.at(at))

        return compute(x.shape, element, x.dtype)

    if 0 in parts[0].shape:
        return [target]
    if op in machine.in_place:
        return [tuple(_insert(op, target, parts, _on_host(starts, limits)))]
    return [tuple(map(updated, target, parts))]


def _on_host(starts: Sequence[Scalar], limits: Sequence[int]) -> list[Dim]:
    """It waits for the device, unless they are made of the loop's counter."""

    def read(start: Scalar) -> Dim:
        return start.data if start.op == "known" else host.integer(compute([], lambda: start, I32))

    return [most and read(it) for it, most in zip(starts, limits, strict=True)]


def _insert(
    op: Operation, targets: Sequence[Tensor], parts: Sequence[Tensor], offsets: Sequence[Dim]
) -> list[Tensor]:
    if len(op.operands[0].readers) > 1 or op.name == "scatter":
        # Else a part's kernel would write straight to the array that it is still reading.
        kinds = [scope.tensor_type(it.shape, it.dtype) for it in parts]
        texts = (
            f"util.optimization_barrier {kernel.store(x)} : {it}"
            for x, it in zip(parts, kinds, strict=True)
        )
        names = [scope.define(scope.block().body, it) for it in [*texts]]
        parts = [Tensor(x.shape, x.dtype, name=it) for x, it in zip(parts, names, strict=True)]
    return [shaping.insert(*it, offsets) for it in zip(targets, parts, strict=True)]


@dataclass(frozen=True)
class _Windows:
    """The windows of an operand that a gather or a scatter names."""

    shape: Sequence[int]
    sizes: Sequence[int]
    indices: Tensor
    vector_axis: int
    indexed: Sequence[int]
    """The operand's axis for each place in a vector of indices."""
    batches: dict[int, int]
    """For each batching axis of the operand, that of the windows."""

    def start(self, window: Sequence[Scalar]) -> tuple[list[Scalar], Scalar]:
        """Where a window begins once it is moved inside, and whether it was inside."""
        starts, is_inside = [known(0)] * len(self.shape), known(1, BOOL)
        for number, axis in enumerate(self.indexed):
            at = [*window[: self.vector_axis], known(number), *window[self.vector_axis :]]
            index = self.indices.at(at[: self.indices.rank])
            starts[axis], fits = clamped(index, max(self.shape[axis] - self.sizes[axis], 0))
            is_inside &= fits
        for axis, own in self.batches.items():
            starts[axis] = window[own]
        return starts, is_inside


def _windows(
    op: Operation, attribute: str, fields: Sequence[str], sizes: Sequence[int], indices: Tensor
) -> _Windows:
    (axis,), (indexed, own, theirs) = (
        op.field(attribute, "index_vector_dim") or [0],
        (op.field(attribute, it) for it in fields),
    )
    batches = {a: b - (b > axis) for a, b in zip(own, theirs, strict=True)}
    return _Windows(op.operands[0].type.shape, sizes, indices, axis, indexed, batches)


@rearranges("gather")
def gather(op: Operation, x: Tensor, indices: Tensor) -> Tensor:
    numbers = "dimension_numbers"
    fields = "start_index_map", "operand_batching_dims", "start_indices_batching_dims"
    windows = _windows(op, numbers, fields, op.integers("slice_sizes"), indices)
    offsets, single = op.field(numbers, "offset_dims"), op.field(numbers, "collapsed_slice_dims")
    kept = [it for it in range(x.rank) if it not in single and it not in windows.batches]

    def element(*at: Scalar) -> Scalar:
        places, _ = windows.start([it for axis, it in enumerate(at) if axis not in offsets])
        for axis, offset in zip(kept, offsets, strict=True):
            places[axis] += at[offset]
        return x.at(places)

    return compute(op.type.shape, element, x.dtype)


@rule("scatter")
def scatter_(machine: Interpreter, op: Operation, *operands: Array) -> Sequence[Array]:
    numbers, count, (region,) = "scatter_dimension_numbers", len(op.results), op.regions
    given, (indices,) = operands[:count], operands[count]
    targets, updates = arrays.flat(given), arrays.flat(operands[count + 1 :])
    if 0 in (*targets[0].shape, *updates[0].shape):
        return given
    inner, own = op.field(numbers, "update_window_dims"), shape_of(updates[0])
    outer = [it for it in range(len(own)) if it not in inner]
    single = op.field(numbers, "inserted_window_dims") + op.field(numbers, "input_batching_dims")
    lengths, counts = iter(own[it] for it in inner), [own[it] for it in outer]
    sizes = [1 if it in single else next(lengths) for it in range(targets[0].rank)]
    updates = [
        shaping.reshape(shaping.transpose(it, outer + inner), counts + sizes) for it in updates
    ]
    fields = "scatter_dims_to_operand_dims", "input_batching_dims", "scatter_indices_batching_dims"
    windows, combine = _windows(op, numbers, fields, sizes, indices), machine.formula(region)

    searched = math.prod(it for at, it in enumerate(counts) if at not in windows.batches.values())
    if math.prod(counts) == 1 and op in machine.in_place:
        return [tuple(_insert(op, targets, *_only_window(windows, targets, updates, combine)))]
    is_few = searched <= 2 or searched * math.prod(windows.shape) <= FEW_ELEMENTS
    each = None if is_few else _by_parts(combine, targets)
    if each is None:
        return arrays.grouped(_search(windows, counts, targets, updates, combine), given)
    is_ordered = op.word("unique_indices") != "true"
    parts = zip(targets, updates, each, strict=True)
    return arrays.grouped((_write_rows(windows, counts, *it, is_ordered) for it in parts), given)


def _by_parts(
    combine: Callable[..., list[Scalar]], targets: Sequence[Tensor]
) -> list[Callable[[Scalar, Scalar], Scalar]] | None:
    """A function for each target, unless one's new element depends on another's."""
    old, new = ([scalar.variable(None, it.dtype.computed) for it in targets] for _ in range(2))
    for at, result in enumerate(combine(*old, *new)):
        if {*old, *new} & {*scalar.walk(result)} - {old[at], new[at]}:
            return None

    def one(at: int) -> Callable[[Scalar, Scalar], Scalar]:
        return lambda a, b: combine(*shaping.replaced(old, at, a), *shaping.replaced(new, at, b))[
            at
        ]

    return [one(at) for at in range(len(targets))]


def _only_window(
    windows: _Windows,
    targets: Sequence[Tensor],
    updates: Sequence[Tensor],
    combine: Callable[..., list[Scalar]],
) -> tuple[list[Tensor], list[Dim]]:
    """Its new elements, and its place."""
    only = [known(0)] * (updates[0].rank - targets[0].rank)
    starts, is_inside = windows.start(only)
    offsets = _on_host(starts, [a - b for a, b in zip(windows.shape, windows.sizes, strict=True)])

    def element(*at: Scalar) -> list[Scalar]:
        old = [it.at([a + b for a, b in zip(at, offsets, strict=True)]) for it in targets]
        new = combine(*old, *(it.at([*only, *at]) for it in updates))
        return [select(is_inside, *pair) for pair in zip(new, old, strict=True)]

    return arrays.tensors(windows.sizes, (it.dtype for it in targets), element), offsets


def _search(
    windows: _Windows,
    counts: Sequence[int],
    targets: Sequence[Tensor],
    updates: Sequence[Tensor],
    combine: Callable[..., list[Scalar]],
) -> list[Tensor]:
    """Each element looks through all the windows for those that it is in."""
    batches = {own: axis for axis, own in windows.batches.items()}

    def element(*at: Scalar) -> Sequence[Scalar]:
        def step(window: Sequence[Scalar], *so_far: Scalar) -> list[Scalar]:
            window = [at[batches[n]] if n in batches else it for n, it in enumerate(window)]
            starts, is_inside = windows.start(window)
            inner = [a - b for a, b in zip(at, starts, strict=True)]
            is_hit = is_inside & shaping.is_inside(inner, windows.sizes)
            inner = [
                scalar.clamp(it, 0, size - 1) for it, size in zip(inner, windows.sizes, strict=True)
            ]
            new = combine(*so_far, *(it.at([*window, *inner]) for it in updates))
            return [select(is_hit, *pair) for pair in zip(new, so_far, strict=True)]

        extents = [1 if n in batches else it for n, it in enumerate(counts)]
        return scalar.fold(extents, [it.at(at) for it in targets], step)

    return arrays.tensors(windows.shape, (it.dtype for it in targets), element)


def _write_rows(
    windows: _Windows,
    counts: Sequence[int],
    target: Tensor,
    updates: Tensor,
    combine: Callable[[Scalar, Scalar], Scalar],
    is_ordered: bool,
) -> Tensor:
    """A row is the last axes that a window covers whole. One more takes what is dropped."""
    shape, sizes = windows.shape, windows.sizes
    lead = max((at + 1 for at, size in enumerate(sizes) if size != shape[at]), default=0)
    height, width = math.prod(shape[:lead]), math.prod(shape[lead:])

    def row(*at: Scalar) -> Scalar:
        starts, is_inside = windows.start(at[: len(counts)])
        places = [a + b for a, b in zip(starts, at[len(counts) :], strict=False)]
        return select(is_inside, shaping.ravel(places, shape[:lead]), height)

    rows = shaping.flatten(kernel.stored(compute([*counts, *sizes[:lead]], row, I32)))
    if target.element is not None and target.element.op == "known":
        matrix = full([height + 1, width], target.element, target.dtype)
    else:
        spare = full([1, width], 0, target.dtype)
        matrix = shaping.concatenate([shaping.reshape(target, [height, width]), spare], 0)
    matrix = scatter(
        matrix, rows, shaping.reshape(updates, [rows.count, width]), combine, is_ordered
    )
    return shaping.reshape(shaping.part(matrix, 0, 0, height), shape)

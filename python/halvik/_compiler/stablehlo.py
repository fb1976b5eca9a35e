"""Gives StableHLO's indices the meaning that its specification does. The compiler checks none.

A gather clamps an index that is out of range, and a scatter drops its update.
"""

import re
from collections.abc import Sequence
from typing import Any

from iree.compiler import ir

from halvik._compiler.errors import UnsupportedError


def keep_indices_in_range(module: Any) -> None:
    found: list[Any] = []

    def note(operation: Any) -> Any:
        if operation.name in ("stablehlo.gather", "stablehlo.scatter"):
            found.append(operation)
        return ir.WalkResult.ADVANCE

    module.operation.walk(note)
    for operation in found:
        if not all(it.type.has_static_shape for it in operation.operands):
            raise UnsupportedError(
                f"the indices of a {operation.name} of dynamic shape can't be checked"
            )
        with ir.InsertionPoint(operation), operation.location:
            (_clamp if operation.name == "stablehlo.gather" else _drop)(operation)


def _numbers(attribute: Any, field: str) -> list[int]:
    found = re.search(rf"\b{field} = (\[.*?\]|\d+)", str(attribute))
    return [int(it) for it in re.findall(r"\d+", found[1])] if found else []


def _make(name: str, kind: Any, *operands: Any, **attributes: Any) -> Any:
    return ir.Operation.create(f"stablehlo.{name}", [kind], operands, attributes).result


def _array(numbers: Sequence[int]) -> Any:
    return ir.DenseI64ArrayAttr.get(list(numbers))


def _widened(indices: Any) -> Any:
    """With a type that holds any dimension."""
    if indices.type.element_type.width >= 32:
        return indices
    kind = ir.RankedTensorType.get(indices.type.shape, ir.IntegerType.get_signless(32))
    return _make("convert", kind, indices)


def _beside(indices: Any, numbers: Any, values: Sequence[int]) -> Any:
    """A tensor like the indices, with one of the values for each place in their vectors."""
    (axis,), kind = _numbers(numbers, "index_vector_dim") or [0], indices.type
    is_implicit = axis == kind.rank
    small = f"tensor<{f'{len(values)}x' * (not is_implicit)}{kind.element_type}>"
    value = ir.Attribute.parse(f"dense<{values[0] if is_implicit else list(values)}> : {small}")
    vector = _make("constant", ir.Type.parse(small), value=value)
    return _make(
        "broadcast_in_dim", kind, vector, broadcast_dimensions=_array([axis] * (not is_implicit))
    )


def _clamped(indices: Any, numbers: Any, limits: Sequence[int]) -> Any:
    least, most = (_beside(indices, numbers, it) for it in ([0] * len(limits), limits))
    return _make("clamp", indices.type, least, indices, most)


def _clamp(gather: Any) -> None:
    numbers, sizes = gather.attributes["dimension_numbers"], list(gather.attributes["slice_sizes"])
    shape = gather.operands[0].type.shape
    if limits := [shape[it] - sizes[it] for it in _numbers(numbers, "start_index_map")]:
        gather.operands[1] = _clamped(_widened(gather.operands[1]), numbers, limits)


def _drop(scatter: Any) -> None:
    """Updates that are out of range go to a margin, which is cut off afterwards."""
    numbers, count = scatter.attributes["scatter_dimension_numbers"], len(scatter.results)
    shape, axes = scatter.operands[0].type.shape, _numbers(numbers, "scatter_dims_to_operand_dims")
    if not axes:
        return
    single = _numbers(numbers, "inserted_window_dims") + _numbers(numbers, "input_batching_dims")
    sizes = (
        scatter.operands[count + 1].type.shape[it] for it in _numbers(numbers, "update_window_dims")
    )
    window = [1 if it in single else next(sizes) for it in range(len(shape))]
    margins, zeros = (
        [size * (at in axes) for at, size in enumerate(window)],
        _array([0] * len(shape)),
    )

    indices = _widened(scatter.operands[count])
    clamped = _clamped(indices, numbers, [shape[it] - window[it] for it in axes])
    equal = ir.Attribute.parse("#stablehlo<comparison_direction EQ>")
    truths = ir.RankedTensorType.get(indices.type.shape, ir.IntegerType.get_signless(1))
    is_inside = _make("compare", truths, clamped, indices, comparison_direction=equal)
    outside = _beside(indices, numbers, [shape[it] for it in axes])
    scatter.operands[count] = _make("select", indices.type, is_inside, indices, outside)
    scatter.attributes["indices_are_sorted"] = ir.BoolAttr.get(False)

    for at, result in enumerate(scatter.results):
        kind, element = result.type, result.type.element_type
        wider = ir.RankedTensorType.get(
            [a + b for a, b in zip(shape, margins, strict=True)], element
        )
        zero = _make(
            "constant",
            ir.Type.parse("tensor<i32>"),
            value=ir.Attribute.parse("dense<0> : tensor<i32>"),
        )
        filler = _make("convert", ir.RankedTensorType.get([], element), zero)
        scatter.operands[at] = _make(
            "pad",
            wider,
            scatter.operands[at],
            filler,
            edge_padding_low=zeros,
            edge_padding_high=_array(margins),
            interior_padding=zeros,
        )
        result.set_type(wider)
        ones = _array([1] * len(shape))
        cut = _make(
            "slice", kind, result, start_indices=zeros, limit_indices=_array(shape), strides=ones
        )
        cut.owner.move_after(scatter)
        result.replace_all_uses_except(cut, cut.owner.operation)

"""Writes a JAX function as StableHLO, and notes its answers for the examples."""

from typing import Any

import numpy as np

from halvik import _compile
from halvik._compile import Settings
from halvik._frameworks.arguments import bound, leaf_name


def export(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], path: str, settings: Settings
) -> None:
    try:
        import jax
    except ImportError as error:
        raise TypeError("a function is traced with JAX, which is not installed") from error

    given = bound(function, args, kwargs)
    parts = [jax.tree_util.tree_flatten_with_path({k: it}) for k, it in given.arguments.items()]
    inputs = [(leaf_name(at, "input"), jax.numpy.asarray(it)) for p in parts for at, it in p[0]]
    for (name, array), (_, original) in zip(
        inputs, (it for p in parts for it in p[0]), strict=True
    ):
        if getattr(original, "dtype", None) == np.float64 and array.dtype != np.float64:
            raise ValueError(
                f"the example for `{name}` is float64, which JAX would compute as float32; give it "
                "as float32, or set `jax_enable_x64`"
            )

    def flat(*leaves: Any) -> Any:
        rest = iter(leaves)
        for _, tree in parts:
            given.arguments.update(tree.unflatten([next(rest) for _ in range(tree.num_leaves)]))
        return function(*given.args, **given.kwargs)

    traced, arrays = jax.jit(flat, keep_unused=True), [it for _, it in inputs]
    outputs = jax.tree_util.tree_flatten_with_path(traced(*arrays))[0]
    # For a TPU, JAX writes linear algebra out, where for a CPU it calls LAPACK.
    lowered = traced.trace(*arrays).lower(lowering_platforms=("tpu",))
    with open(path, "wb") as file:
        lowered.compiler_ir().operation.write_bytecode(file)
    settings.inputs = _compile.examples(inputs)
    settings.expected = _compile.examples((leaf_name(at, "output"), it) for at, it in outputs)

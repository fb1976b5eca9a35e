"""The calls that StableHLO leaves to a back end."""

from collections.abc import Sequence

from halvik._compiler.errors import UnsupportedError
from halvik._compiler.hlo.interpreter import Held, Interpreter, rule
from halvik._compiler.hlo.syntax import Operation
from halvik._compiler.program import scope
from halvik._compiler.program.tensor import full

_UNCHANGING = ("annotate_device_placement", "LayoutConstraint")
_CALLBACK = "halvik.pure_callback"
"""What `_jax/backend.py` lowers `jax.pure_callback` to."""
_NO_CALLBACK = (
    "jax.pure_callback is not supported on Halvik, whose programs can't call back into Python. "
    "If the call is a library's, one of its checks may have failed: JAX's CPU will say which."
)


@rule("custom_call", takes_shards=True)
def custom_call(_: Interpreter, op: Operation, *operands: Held) -> Sequence[Held]:
    if (target := op.word("call_target_name")) == _CALLBACK:
        return _refuse_callback(op)
    if target not in _UNCHANGING:
        raise UnsupportedError(f"its target `{target}` is not supported")
    return operands


def _refuse_callback(op: Operation) -> Sequence[Held]:
    """One in a branch or a loop fails only the calls that reach it, since libraries such as Equinox
    raise their errors that way."""
    if len(scope.program().blocks) == 1:
        raise UnsupportedError(_NO_CALLBACK)
    scope.fail_unless(scope.truth(0), _NO_CALLBACK, scope.UNIMPLEMENTED)
    kinds = (it.type for it in op.results)
    return [(full(it.shape, 0, it.dtype),) * (1 + it.is_complex) for it in kinds]

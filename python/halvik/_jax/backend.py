"""Makes JAX's client of the PJRT plugin.

PJRT is only part of what a back end needs. JAX keeps lists of the platforms that may donate, keep
executables or use DLPack, and this adds Halvik to them. It changes nothing for another platform.
"""

import atexit
import functools
from collections.abc import Callable
from typing import Any, NoReturn

import jax
from jax._src import callback, compilation_cache, debugging, xla_bridge
from jax._src.interpreters import mlir
from jax._src.lax import ann, fft, linalg
from jax._src.lib import xla_client

from halvik import _native
from halvik._compile import interpreter
from halvik._jax import PLATFORM, decompositions, exchange, fourier, jacobi


def make_client(is_wanted: bool) -> Any:
    _install()
    _native.pjrt_configure(interpreter(), not is_wanted)
    return xla_bridge.make_pjrt_c_api_client(PLATFORM)


@functools.cache
def _install() -> None:
    xla_client.load_pjrt_plugin_with_c_api(PLATFORM, _native.pjrt_table())
    atexit.register(_native.pjrt_finish)
    mlir._platforms_with_donation.append(PLATFORM)
    _keep_executables()
    _add_lowerings()
    exchange.install()


def _keep_executables() -> None:
    """Lets the persistent cache take ours wherever it would take the CPU's."""
    is_used = compilation_cache.is_cache_used

    def is_used_here(backend: Any) -> Any:
        return is_used(xla_bridge.get_backend("cpu") if backend.platform == PLATFORM else backend)

    compilation_cache.is_cache_used = is_used_here


def _exact_top_k(
    context: Any, x: Any, *, reduction_dimension: int, is_max_k: bool, **_: Any
) -> Any:
    count = context.avals_out[0].shape[reduction_dimension]

    def top(x: Any) -> Any:
        values, places = jax.lax.top_k(x if is_max_k else -x, count, axis=reduction_dimension)
        return values if is_max_k else -values, places

    return mlir.lower_fun(top)(context, x)


def _pure_callback(context: Any, *operands: Any, **_: Any) -> Any:
    """`hlo/operations/custom_calls.py` refuses it, where a call would reach it."""
    return jax.ffi.ffi_lowering("halvik.pure_callback")(context, *operands)


def _add_lowerings() -> None:
    functions: dict[Any, Callable[..., Any]] = {
        fft.fft_p: fourier.fft,
        linalg.cholesky_p: decompositions.cholesky,
        linalg.eigh_p: jacobi.eigh,
        linalg.geqrf_p: decompositions.geqrf,
        linalg.householder_product_p: decompositions.householder_product,
        linalg.lu_p: decompositions.lu,
        linalg.svd_p: jacobi.svd,
        linalg.triangular_solve_p: decompositions.triangular_solve,
    }
    for primitive, function in functions.items():
        rule = mlir.lower_fun(function, multiple_results=primitive.multiple_results)
        mlir.register_lowering(primitive, rule, platform=PLATFORM)
    mlir.register_lowering(ann.approx_top_k_p, _exact_top_k, platform=PLATFORM)
    mlir.register_lowering(callback.pure_callback_p, _pure_callback, platform=PLATFORM)
    refused = {
        callback.io_callback_p: "jax.experimental.io_callback",
        debugging.debug_callback_p: "jax.debug.callback",
        debugging.debug_print_p: "jax.debug.print",
    }
    for primitive, name in refused.items():

        def refuse(*_: Any, _name: str = name, **__: Any) -> NoReturn:
            raise NotImplementedError(
                f"{_name} is not supported on Halvik, whose programs can't call back into Python. "
                "Return the values from the compiled function instead."
            )

        mlir.register_lowering(primitive, refuse, platform=PLATFORM)

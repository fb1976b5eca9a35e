"""DLPack for arrays on Halvik's devices, whose platform JAX's own code would refuse.

An array goes by way of JAX's CPU back end. Both share host memory that is aligned, so where that
back end makes no copy, none is made.
"""

import threading
from typing import Any

import jax
import numpy as np
from jax._src import array, dlpack, xla_bridge

from halvik._jax import PLATFORM

_CPU = (dlpack.DLDeviceType.kDLCPU, 0)


def _moved(x: Any, device: Any) -> Any:
    return jax.device_put(np.asarray(x), device, may_alias=True)


def install() -> None:
    export, place, check = array.ArrayImpl.__dlpack__, dlpack._place_array, dlpack._check_device
    device_of, asked = array.ArrayImpl.__dlpack_device__, threading.local()

    def is_ours(x: Any) -> bool:
        return len(devices := x.devices()) == 1 and next(iter(devices)).platform == PLATFORM

    def export_ours(x: Any, *, copy: bool | None = None, **options: Any) -> Any:
        if is_ours(x):
            source, x = x, _moved(x, xla_bridge.local_devices(backend="cpu")[0])
            _refuse_copy(copy, source, x)
        return export(x, copy=copy, **options)

    def target_of(device: Any, source: Any) -> Any:
        """Ours, if it is asked for, or if it is the default and the array is the host's."""
        if device is None and source.platform == "cpu" and jax.default_backend() == PLATFORM:
            return jax.local_devices()[0]
        return device if device is not None and device.platform == PLATFORM else None

    def check_ours(device: Any, source: Any, copy: bool | None) -> None:
        asked.copy = copy
        check(None if target_of(device, source) else device, source, copy)

    def place_ours(x: Any, device: Any, source: Any, copy: bool | None, *format_: Any) -> Any:
        if target := target_of(device, source):
            original, x, device, source = x, _moved(x, target), target, target
            _refuse_copy(copy, original, x)
            # JAX takes the copy to have been made, but its CPU shares what is aligned even so.
            x = jax.device_put(x, target, may_alias=False).block_until_ready() if asked.copy else x
        return place(x, device, source, copy, *format_)

    array.ArrayImpl.__dlpack__ = export_ours
    array.ArrayImpl.__dlpack_device__ = lambda x: _CPU if is_ours(x) else device_of(x)
    dlpack._check_device, dlpack._place_array = check_ours, place_ours


def _address(x: Any) -> int | None:
    """None if the host can't reach its memory."""
    try:
        return int(x.unsafe_buffer_pointer())
    except jax.errors.JaxRuntimeError:
        x.block_until_ready()
        return None


def _refuse_copy(copy: bool | None, source: Any, result: Any) -> None:
    if copy is False and source.size and _address(source) != _address(result):
        raise ValueError(
            f"moving the array from {source.device} to {result.device} requires a copy, "
            "however copy=False. Set copy=True or copy=None."
        )

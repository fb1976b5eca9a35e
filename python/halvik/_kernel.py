"""The user's own WGSL, dispatched on arrays."""

import numbers
import operator
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from halvik._native import HalDevice, HalFence, KernelBase
from halvik.array_interop import DeviceArray
from halvik.system_setup import as_device


class Kernel:
    """A WGSL entry point, compiled for a device. `overrides` sets its `override`s, by name.

    With an `entry_point` of None, the source must have only one.
    """

    def __init__(
        self,
        device: HalDevice | str,
        wgsl: str,
        entry_point: str | None = "main",
        *,
        overrides: Mapping[str, float] | None = None,
    ) -> None:
        settings = [(name, str(value).lower()) for name, value in (overrides or {}).items()]
        self._device = as_device(device)
        self._kernel = KernelBase(self._device, wgsl, entry_point, settings)

    @property
    def device(self) -> HalDevice:
        """The device that it runs on."""
        return self._device

    @property
    def workgroup_size(self) -> tuple[int, int, int]:
        """The invocations of one workgroup, in x, y and z."""
        return self._kernel.workgroup_size

    def __call__(
        self,
        *device_arrays: DeviceArray,
        workgroups: int | Sequence[int],
        constants: Sequence[float] | bytes | np.ndarray[Any, Any] | float | None = None,
    ) -> HalFence:
        """Queues a run, and returns at once with the fence of its end.

        The arrays are its bindings, in the order of group and then binding. It runs after earlier
        work on them, and later work on them, `to_host` included, waits for it.

        `constants` fill its `var<immediate>`: 32 bits for each int or float, or else the bytes of
        an array.
        """
        for index, array in enumerate(device_arrays):
            if not isinstance(array, DeviceArray):
                found = type(array).__name__
                raise TypeError(f"binding {index} is a {found}; make it with asdevicearray")
        counts = [operator.index(count) for count in np.atleast_1d(workgroups)]
        if not 1 <= len(counts) <= 3 or not all(0 <= count < 1 << 32 for count in counts):
            raise ValueError(f"workgroups are 1 to 3 counts of 32 bits, not {workgroups}")
        return self._kernel.dispatch(device_arrays, [*counts, 1, 1][:3], _words(constants))

    def __repr__(self) -> str:
        return f"<Kernel {self._kernel.name} on {self._device.uri}>"


def _words(constants: Any) -> list[int]:
    if constants is None:
        return []
    if isinstance(constants, np.ndarray | bytes | bytearray | memoryview):
        data = constants.tobytes() if isinstance(constants, np.ndarray) else bytes(constants)
        if len(data) % 4:
            raise ValueError(f"constants are words of 4 bytes, but there are {len(data)} bytes")
        return [word for (word,) in struct.iter_unpack("<I", data)]
    return [_word(it) for it in ([constants] if np.isscalar(constants) else constants)]


def _word(number: Any) -> int:
    if not isinstance(number, numbers.Integral | np.bool_):
        return int.from_bytes(struct.pack("<f", number), "little")
    if not -(1 << 31) <= int(number) < 1 << 32:
        raise ValueError(f"the constant {number} doesn't fit in 32 bits")
    return int(number) & 0xFFFFFFFF

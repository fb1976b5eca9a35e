"""The user's own WGSL, dispatched on arrays."""

import operator
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any

import numpy as np

from halvik._native import HalDevice, HalFence, KernelBase
from halvik._sending.envelope import envelope, opens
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
        self._source = wgsl, entry_point, settings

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
        constants: Sequence[Any] | bytes | np.ndarray[Any, Any] | float | None = None,
    ) -> HalFence:
        """Queues a run, and returns at once with the fence of its end.

        The arrays are its bindings, in the order of group and then binding. It runs after earlier
        work on them, and later work on them, `to_host` included, waits for it.

        `constants` fill its `var<immediate>`. Give a number for each scalar in it, in sequences or
        arrays of any shape, and each is converted to that scalar's type. Bytes, and an array of
        `uint8` or of records, are passed as they are.
        """
        for index, array in enumerate(device_arrays):
            if not isinstance(array, DeviceArray):
                found = type(array).__name__
                raise TypeError(f"binding {index} is a {found}; make it with asdevicearray")
        counts = [operator.index(count) for count in np.atleast_1d(workgroups)]
        if not 1 <= len(counts) <= 3 or not all(0 <= count < 1 << 32 for count in counts):
            raise ValueError(f"workgroups are 1 to 3 counts of 32 bits, not {workgroups}")
        words = self._words(constants)
        return self._kernel.dispatch(device_arrays, [*counts, 1, 1][:3], words)

    def _words(self, constants: Any) -> list[int]:
        if constants is None:
            return []
        is_array = isinstance(constants, np.ndarray | np.void)
        if is_array and (constants.dtype == np.uint8 or constants.dtype.type is np.void):
            constants = constants.tobytes()
        if not isinstance(constants, bytes | bytearray | memoryview):
            return self._kernel.pack(list(_numbers(constants)))
        data = bytes(constants)
        if len(data) % 4:
            raise ValueError(f"constants are words of 4 bytes, but there are {len(data)} bytes")
        return [word for (word,) in struct.iter_unpack("<I", data)]

    def __reduce__(self) -> tuple[Any, ...]:
        own = ("_device", "_kernel", "_source")
        others = {name: it for name, it in vars(self).items() if name not in own}
        return *envelope("kernel", type(self), self._device, *self._source), others

    def __repr__(self) -> str:
        return f"<Kernel {self._kernel.name} on {self._device.uri}>"


@opens("kernel")
def _open(cls: type[Kernel], device: HalDevice, wgsl: str, entry: str | None, settings: Any) -> Any:
    kernel = cls.__new__(cls)
    Kernel.__init__(kernel, device, wgsl, entry, overrides=dict(settings))
    return kernel


def _numbers(value: Any) -> Iterator[tuple[str, bool]]:
    """Each number's text, and whether it is from an array of 32-bit integers."""
    if isinstance(value, float):
        yield float.__repr__(value), False
    elif isinstance(value, int):
        yield int.__repr__(value), False
    elif isinstance(value, np.ndarray | np.generic | DeviceArray):
        array = value.to_host() if isinstance(value, DeviceArray) else value
        is_word = array.ndim > 0 and array.dtype.kind in "iu" and array.dtype.itemsize == 4
        for item in array.ravel().tolist():
            # A long double has no Python type to become.
            number = float(item) if isinstance(item, np.floating) else item
            yield from ((text, is_word) for text, _ in _numbers(number))
    elif isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | Set):
        for item in value:
            yield from _numbers(item)
    elif hasattr(value, "__float__"):
        yield repr(float(value)), False
    else:
        raise TypeError(f"a constant must be a real number, not a {type(value).__name__}")

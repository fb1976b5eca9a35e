"""A device is sent as its kind: its driver, its options, and whether it is a real GPU."""

from collections.abc import Sequence
from typing import Any

from halvik import _drivers, _native
from halvik._native import HalDevice
from halvik._sending.envelope import envelope, opens
from halvik.system_setup import as_device

_SOFTWARE = "SoftwareGpu"


def _split(device: HalDevice) -> tuple[str, int]:
    driver, _, number = device.uri.partition("?")[0].partition("://")
    return driver, int(number)


def reduce(device: HalDevice, number: int | None = None) -> tuple[Any, ...]:
    # The options that were asked for, without the count of threads that this process has added.
    known = [*_drivers.devices.items(), *_drivers.inherited]
    asked = next((uri for uri, it in known if it is device), device.uri)
    options = asked.partition("?")[2].partition("#")[0]
    return envelope("device", _split(device)[0], options, device._kind, number)


class _Numbered:
    def __init__(self, device: HalDevice) -> None:
        self.device = device

    def __deepcopy__(self, memo: object) -> HalDevice:
        return self.device

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce(self.device, _split(self.device)[1])


def together(devices: Sequence[HalDevice]) -> list[object]:
    """Devices to send as one set. Several of one driver keep their numbers, and so stay apart."""
    places = {_split(it) for it in devices}
    drivers = [driver for driver, _ in places]
    return [_Numbered(it) if drivers.count(_split(it)[0]) > 1 else it for it in devices]


def resolved(devices: Sequence[Any]) -> list[HalDevice]:
    """What `together` gave, which a shallow copy has not replaced."""
    return [it.device if isinstance(it, _Numbered) else it for it in devices]


@opens("device")
def _open(driver: str, options: str, kind: str, number: int | None) -> HalDevice:
    try:
        if driver not in _native.driver_names():
            raise ValueError("it has no such driver; call `halvik.load_plugin` before unpickling")
        here = [it for _, it in _native.list_devices(driver, start=True)]
        numbers = [it for it in range(len(here)) if number in (None, it)]
        if not numbers:
            raise ValueError(f"the driver has {len(here)} device{'s' * (len(here) != 1)} here")
        numbers = [it for it in numbers if kind == _SOFTWARE or here[it] != _SOFTWARE]
        if not numbers:
            raise ValueError("that was a real device, and here there is only a software one")
        best = min(numbers, key=lambda it: here[it] != kind)
        return as_device(f"{driver}://{best}{'?' * bool(options)}{options}")
    except (ValueError, RuntimeError) as error:
        name = driver if number is None else f"{driver}://{number}"
        raise RuntimeError(
            f"UNAVAILABLE: this was pickled on a `{name}` device, which this process can't open: "
            f"{error}"
        ) from None

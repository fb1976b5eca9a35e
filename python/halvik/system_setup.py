"""Finds drivers and devices by name."""

import os
from collections.abc import Sequence

from halvik import _drivers, _workers
from halvik._drivers import HalDriver
from halvik._native import HalDevice

DEFAULT_DRIVER_NAMES = "local-task,vulkan"


def query_available_drivers() -> list[str]:
    """The names of all drivers."""
    return HalDriver.query()


def get_driver(device_uri: str) -> HalDriver:
    """The driver with this name, or of this device."""
    return _drivers.get_cached_hal_driver(device_uri)


def get_device(device_uri: str, cache: bool = True) -> HalDevice:
    """The device that a URI names, such as `local-task` or `vulkan://1`.

    It is the same one each time in a process, unless `cache` is false. Programs for `iree.runtime`
    begin here and expect `np.dtype("bfloat16")` to work, so this imports `ml_dtypes`.
    """
    import ml_dtypes  # noqa: F401

    if cache:
        return as_device(device_uri)
    return get_driver(device_uri).create_device_by_uri(device_uri)


def as_device(device: HalDevice | str) -> HalDevice:
    """The device itself, or the process's one device for a URI."""
    if not isinstance(device, str):
        return device
    name, _, options = device.partition("?")
    key = f"{name.strip().lower().removesuffix('://').removesuffix('://0')}?{options}"
    if key.startswith("local-task") and (threads := _workers.threads()):
        # Ray gives one worker tasks that have different shares of the cores.
        key += f"#{threads}"
    if (known := _drivers.devices.get(key)) is not None:
        return known
    # With no lock for a fork to inherit: of two that were opened at once, the first stays.
    return _drivers.devices.setdefault(key, get_driver(device).create_device_by_uri(device))


def get_first_device(device_uris: Sequence[str] | None = None, cache: bool = True) -> HalDevice:
    """The first of these devices that opens.

    By default they are those in `IREE_DEFAULT_DEVICE`, with commas between them, or else
    `DEFAULT_DRIVER_NAMES`.
    """
    if device_uris is None:
        device_uris = os.environ.get("IREE_DEFAULT_DEVICE", DEFAULT_DRIVER_NAMES).split(",")
    errors: list[Exception] = []
    for uri in device_uris:
        try:
            return get_device(uri, cache)
        except (ValueError, RuntimeError) as error:
            errors.append(error)
    reasons = "".join(f"\n  {uri}: {error}" for uri, error in zip(device_uris, errors, strict=True))
    if all(isinstance(error, ValueError) for error in errors):
        raise ValueError(f"No device found from list {list(device_uris)}{reasons}")
    raise RuntimeError(f"Could not create device{reasons}")

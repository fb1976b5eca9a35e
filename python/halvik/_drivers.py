"""Drivers, plugins, and the process-wide flags that change how devices are opened."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from halvik import _native, _workers
from halvik._native import HalDevice

# The flags whose value is the number of `local-task`'s workers.
_WORKER_FLAGS = ("task_topology_group_count", "task_topology_max_group_count")
# IREE's flags that only tune or debug its own drivers.
_TUNING_PREFIXES = ("task_", "vulkan_", "cuda_", "hip_", "device_allocator")
_HELP = """\
--task_topology_group_count=N      local-task has N workers
--task_topology_cpu_ids=A,B,...    local-task has a worker for each
--task_topology_max_group_count=N  local-task has at most N workers
IREE's other task_, vulkan_, cuda_ and hip_ flags, and device_allocator, have no effect."""

_counts: dict[str, int] = {}
_drivers: dict[str, "HalDriver"] = {}
# The devices of `get_device`, by URI.
devices: dict[str, HalDevice] = {}
# Those of a parent. They are kept, as closing one would take its locks.
inherited: list[tuple[str, HalDevice]] = []


def _forget_devices() -> None:
    """A thread that a fork leaves behind may hold a device's locks, so a child opens its own."""
    inherited.extend(devices.items())
    devices.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_devices)


def parse_flags(*flags: str) -> None:
    """Sets flags for the devices that are opened from now on. `--help` lists them."""
    for flag in (flag for flag in flags if flag.startswith("--")):
        name, _, value = flag[2:].partition("=")
        if name == "help":
            print(_HELP)
        elif name == "task_topology_cpu_ids":
            _counts[_WORKER_FLAGS[0]] = len([cpu for cpu in value.split(",") if cpu])
        elif name in _WORKER_FLAGS:
            if not value.isdecimal():
                raise ValueError(f"flag '{name}' takes a count, not {value!r}")
            _counts[name] = int(value)
        elif not name.startswith(_TUNING_PREFIXES):
            raise ValueError(f"flag '{name}' not recognized; --help lists the flags")


def _driver_of(uri: str) -> str:
    return uri.partition("?")[0].partition(":")[0].strip().lower()


def _with_flags(uri: str) -> str:
    workers, most = (_counts.get(name) for name in _WORKER_FLAGS)
    # Each of several workers that took every core would only get in the others' way.
    most = most or _workers.threads()
    if most and not workers:
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        workers = most if most < (cpus or 1) else None
    if not workers or _driver_of(uri) != "local-task" or "workers=" in uri.lower():
        return uri
    return f"{uri}{'&' if '?' in uri else '?'}workers={workers}"


class HalDriver:
    """Lists and opens the devices of one kind. `get_driver` gives one.

    Every device pools its memory, so `allocators` has no effect anywhere.
    """

    def __init__(self, name: str) -> None:
        _native.list_devices(name, start=False)
        self._name = name

    @staticmethod
    def query() -> list[str]:
        """The names of all drivers."""
        return _native.driver_names()

    def query_available_devices(self) -> list[dict[str, Any]]:
        """The `device_id`, `path` and `name` of each device, the best first."""
        names = [name for name, _ in _native.list_devices(self._name, start=True)]
        if self._name in ("local-sync", "local-task"):
            return [{"device_id": 0, "path": "", "name": "default"}]
        return [{"device_id": at, "path": str(at), "name": name} for at, name in enumerate(names)]

    def dump_device_info(self, device_id: int) -> str:
        """A device's name and kind."""
        name, kind = _native.list_devices(self._name, start=True)[self._check(device_id)]
        return f"{self._name}://{device_id}: {name} ({kind})\n"

    def create_default_device(self, allocators: Sequence[str] | None = None) -> HalDevice:
        """Opens the best device anew."""
        return self.create_device_by_uri(self._name)

    def create_device(
        self,
        device_id: int | Mapping[str, Any] | None = None,
        params: Mapping[str, Any] | None = None,
        allocators: Sequence[str] | None = None,
        *,
        device_info: Mapping[str, Any] | None = None,
    ) -> HalDevice:
        """Opens a device by its id, or by its record from `query_available_devices`."""
        chosen = device_info if device_id is None else device_id
        if chosen is None:
            raise TypeError("create_device needs a device_id or a device_info")
        number = self._check(chosen["device_id"] if isinstance(chosen, Mapping) else chosen)
        options = "&".join(f"{key}={value}" for key, value in (params or {}).items())
        return self.create_device_by_uri(f"{self._name}://{number}?{options}")

    def create_device_by_uri(
        self, device_uri: str, allocators: Sequence[str] | None = None
    ) -> HalDevice:
        """Opens the device that a URI such as `vulkan://1` names, anew."""
        if _driver_of(device_uri) != self._name:
            raise ValueError(f"{device_uri!r} is not a device of the driver {self._name}")
        return _native.open_device(_with_flags(device_uri))

    def _check(self, device_id: int) -> int:
        known = self.query_available_devices()
        if device_id not in range(len(known)):
            raise ValueError(f"Device id {device_id} not found. Available devices: {known}")
        return device_id

    def __repr__(self) -> str:
        return f"<HalDriver {self._name}>"


def create_hal_driver(device_uri: str) -> HalDriver:
    """A new object for the driver of a URI."""
    return HalDriver(_driver_of(device_uri))


def get_cached_hal_driver(device_uri: str) -> HalDriver:
    """The one object for the driver of a URI."""
    name = _driver_of(device_uri)
    return _drivers.get(name) or _drivers.setdefault(name, HalDriver(name))


def clear_hal_driver_cache() -> None:
    """Forgets those objects."""
    _drivers.clear()


def load_plugin(path: str | os.PathLike[str]) -> list[str]:
    """Adds the drivers of a shared library, in place of any of their names, and returns the names.

    This runs the library's code, which is as trusted as the program's own.
    """
    names = _native.add_plugin(path)
    for uri in [uri for uri in devices if _driver_of(uri) in names]:
        del devices[uri]
    return names

"""Contexts whose modules and functions are attributes."""

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from halvik._modules import create_hal_module
from halvik._native import FunctionInvoker, HalDevice, VmContext, VmInstance, VmModule, save_module
from halvik.system_setup import get_first_device

__all__ = [
    "TARGET_BACKEND_TO_DRIVER",
    "Config",
    "SystemContext",
    "load_vm_flatbuffer",
    "load_vm_flatbuffer_file",
    "load_vm_module",
    "load_vm_modules",
    "normalize_value",
]

TARGET_BACKEND_TO_DRIVER = {
    "llvm-cpu": "local-task",
    "vmvx": "local-task",
    "vulkan-spirv": "vulkan",
}


class Config:
    """A device and its `hal` module. `driver_name` may list several, of which the first that opens
    is used."""

    def __init__(self, driver_name: str | None = None, *, device: HalDevice | None = None) -> None:
        if device is None:
            device = get_first_device(None if driver_name is None else driver_name.split(","))
        elif driver_name is not None:
            raise ValueError("Either 'device' or 'driver_name' can be specified (not both)")
        self.device: HalDevice = device
        self.vm_instance = VmInstance()
        self.default_vm_modules: tuple[VmModule, ...] = (
            create_hal_module(self.vm_instance, device),
        )


class BoundModule:
    """A module in a context. Its functions are its attributes, and its items.

    One that has a single function can be called itself.
    """

    def __init__(self, context: VmContext, device: HalDevice, vm_module: VmModule) -> None:
        self._vm_context = context
        self._device = device
        self._vm_module = vm_module
        self._functions: dict[str, FunctionInvoker] = {}
        self._only: FunctionInvoker | None = None

    @property
    def name(self) -> str:
        """The module's name."""
        return self._vm_module.name

    @property
    def vm_module(self) -> VmModule:
        """The module."""
        return self._vm_module

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return (self._only or self._only_function())(*args, **kwargs)

    def _only_function(self) -> FunctionInvoker:
        names = self._names()
        names = [it for it in names if it.removesuffix("$async") not in set(names) - {it}]
        if len(names) != 1:
            raise TypeError(
                f"the module has {len(names)} functions, so name one: {', '.join(names)}"
            )
        self._only = self[names[0]]
        return self._only

    @property
    def save(self) -> Callable[..., Any]:
        """`save(path)` writes the module to a `.vmfb` file, unless a function has that name."""
        if "save" in self._names():
            return self["save"]
        return functools.partial(save_module, self._vm_module)

    def __getitem__(self, name: str) -> FunctionInvoker:
        if name not in self._functions:
            function = self._vm_module.lookup_function(name)
            if function is None:
                known = ", ".join(self._names()) or "none"
                raise KeyError(
                    f"Function '{name}' not found in module '{self.name}'; it has {known}"
                )
            self._functions[name] = FunctionInvoker(self._vm_context, self._device, function)
        return self._functions[name]

    def __getattr__(self, name: str) -> FunctionInvoker:
        # `copy` and `pickle` ask an object that has no attributes yet.
        if "_functions" not in vars(self):
            raise AttributeError(name)
        try:
            function = self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None
        # The next call finds it without running any Python.
        vars(self)[name] = function
        return function

    def _names(self) -> list[str]:
        return [name for name in self._vm_module.function_names if not name.startswith("__")]

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._names()})

    def __repr__(self) -> str:
        return f"<BoundModule {self._vm_module!r}>"


class BoundModules(dict[str, BoundModule]):
    """Modules by name, as items and as attributes."""

    def __getattr__(self, name: str) -> BoundModule:
        if name not in self:
            raise AttributeError(f"there is no module '{name}'; there is {', '.join(self)}")
        return self[name]


class SystemContext:
    """A context with a config's modules and then `vm_modules`. Without those, more can be added."""

    def __init__(
        self, vm_modules: Sequence[VmModule] | None = None, config: Config | None = None
    ) -> None:
        self._config = config or Config()
        self._is_dynamic = vm_modules is None
        self._vm_context = VmContext(self._config.vm_instance)
        self._modules = BoundModules()
        for module in (*self._config.default_vm_modules, *(vm_modules or ())):
            self._add(module)

    @property
    def vm_context(self) -> VmContext:
        """The context itself."""
        return self._vm_context

    @property
    def is_dynamic(self) -> bool:
        """Whether modules can be added."""
        return self._is_dynamic

    @property
    def config(self) -> Config:
        """Its config."""
        return self._config

    @property
    def instance(self) -> VmInstance:
        """Its config's instance."""
        return self._config.vm_instance

    @property
    def modules(self) -> BoundModules:
        """Its modules, by name."""
        return self._modules

    def add_module_dependency(self, name: str, minimum_version: int = 0) -> None:
        """Adds one of the runtime's own modules."""
        module = VmModule.resolve_module_dependency(self.instance, name, minimum_version)
        self._vm_context.register_modules([module])

    def add_vm_modules(self, vm_modules: Iterable[VmModule]) -> None:
        """Adds modules, whose names must be new."""
        if not self._is_dynamic:
            raise AssertionError("Cannot 'add_module' on a static context")
        for module in vm_modules:
            if module.name in self._modules:
                raise ValueError(f"Attempt to register duplicate VmModule: '{module.name}'")
            self._add(module)

    def add_vm_module(self, vm_module: VmModule) -> None:
        """Adds a module, whose name must be new."""
        self.add_vm_modules([vm_module])

    def _add(self, module: VmModule) -> BoundModule:
        self._vm_context.register_modules([module])
        self._modules[module.name] = BoundModule(self._vm_context, self._config.device, module)
        return self._modules[module.name]


def load_vm_modules(*vm_modules: VmModule, config: Config | None = None) -> list[BoundModule]:
    """Sets modules up in one new context."""
    context = SystemContext((), config)
    return [context._add(module) for module in vm_modules]


def load_vm_module(vm_module: VmModule, config: Config | None = None) -> BoundModule:
    """Sets a module up in a new context."""
    return load_vm_modules(vm_module, config=config)[0]


def _config_for(driver: str | None, backend: str | None) -> Config:
    if (driver is None) == (backend is None):
        raise ValueError("Either 'driver' or 'backend' must be specified, and not both")
    return Config(driver if backend is None else TARGET_BACKEND_TO_DRIVER[backend])


def load_vm_flatbuffer(
    vm_flatbuffer: bytes, *, driver: str | None = None, backend: str | None = None
) -> BoundModule:
    """Sets up a copy of a module's bytes, on a driver or on that of a compiler's backend."""
    config = _config_for(driver, backend)
    return load_vm_module(VmModule.copy_buffer(config.vm_instance, vm_flatbuffer), config)


def load_vm_flatbuffer_file(
    path: str | os.PathLike[str],
    *,
    driver: str | None = None,
    backend: str | None = None,
    destroy_callback: Callable[[], object] | None = None,
) -> BoundModule:
    """Does the same with a file, which `VmModule.open` reads."""
    config = _config_for(driver, backend)
    return load_vm_module(VmModule.open(config.vm_instance, path, destroy_callback), config)


def normalize_value(value: Any) -> Any:
    """An array of a value, with 32 bits for Python's numbers. None and containers stay."""
    if value is None or isinstance(value, list | tuple | dict):
        return value
    array = np.asarray(value)
    narrower = {"float64": np.float32, "int64": np.int32}.get(array.dtype.name)
    return array.astype(narrower) if narrower and isinstance(value, int | float) else array

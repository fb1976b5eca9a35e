"""The modules that programs import: `hal`, `io_parameters`, and those written in Python."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from halvik import _native
from halvik._native import HalBufferView, HalDevice, ParameterProvider, VmInstance, VmModule
from halvik.typing import HalModuleBufferViewTraceCallback


class HalModuleDebugSink:
    """Receives a program's `flow.tensor.trace`s, in place of standard error.

    The callback may refer to its own context: the garbage collector sees through both.
    """

    def __init__(self, buffer_view_trace_callback: HalModuleBufferViewTraceCallback | None) -> None:
        self._callback = buffer_view_trace_callback

    @property
    def buffer_view_trace_callback(self) -> HalModuleBufferViewTraceCallback | None:
        """What gets each trace's key and tensors. With None, they are dropped."""
        return self._callback

    def _trace(self, key: str, views: list[HalBufferView]) -> None:
        if self._callback is not None:
            self._callback(key, views)


def create_hal_module(
    instance: VmInstance,
    device: HalDevice | None = None,
    devices: Sequence[HalDevice] | None = None,
    debug_sink: HalModuleDebugSink | None = None,
) -> VmModule:
    """The module that gives the programs after it a device, or several."""
    if device is not None and devices is not None:
        raise ValueError('"device" and "devices" are mutually exclusive arguments')
    chosen = list(devices or []) if device is None else [device]
    if not chosen:
        raise ValueError('one of "device" or "devices" is required')
    return _native.hal_module(chosen, None if debug_sink is None else debug_sink._trace)


def create_io_parameters_module(instance: VmInstance, *providers: ParameterProvider) -> VmModule:
    """The module that gives the programs after it their parameters."""
    return _native.parameters_module(providers)


class PyModuleInterface:
    """Builds a module whose functions are written in Python.

    Each context that it is in calls `ctor(interface)` once. What that returns is the first
    argument of every function.
    """

    def __init__(self, module_name: str, ctor: Callable[["PyModuleInterface"], Any]) -> None:
        self._name = module_name
        self._ctor = ctor
        self._exports: dict[str, tuple[str, Callable[..., Any]]] = {}
        self._module: weakref.ref[VmModule] | None = None

    def export(self, name: str, cconv: str, callable: Callable[..., Any]) -> None:
        """Adds a function. A `cconv` of `0rI_f` takes an object and an i64, and returns an f32."""
        self._check_is_open()
        if name in self._exports:
            raise ValueError(f"PyModule function already defined: {name}")
        # A mistake is reported at the line that made it.
        _native.python_module(self._name, [(name, cconv)], list)
        self._exports[name] = cconv, callable

    def create(self) -> VmModule:
        """The module. Nothing can be added afterwards."""
        self._check_is_open()
        exports = [(name, cconv) for name, (cconv, _) in self._exports.items()]
        module = _native.python_module(self._name, exports, self._bind)
        self._module = weakref.ref(module)
        return module

    @property
    def initialized(self) -> bool:
        """Whether `create` has been called."""
        return self._module is not None

    @property
    def destroyed(self) -> bool:
        """Whether the module, and every context with it, has gone."""
        return self._module is not None and self._module() is None

    def _bind(self) -> list[Callable[..., Any]]:
        state = self._ctor(self)
        bound: list[Callable[..., Any]] = [
            functools.partial(function, state) for _, function in self._exports.values()
        ]
        # The context keeps the state even if there is no function.
        return [*bound, lambda: state]

    def _check_is_open(self) -> None:
        if self.initialized:
            raise RuntimeError("Attempt to mutate a frozen PyModuleInterface")

    def __str__(self) -> str:
        state = " destroyed" if self.destroyed else " initialized" if self.initialized else ""
        return f"<halvik.PyModuleInterface '{self._name}'{state}>"

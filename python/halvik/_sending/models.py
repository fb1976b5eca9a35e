"""The parts that modules, contexts, models and their functions are sent as.

The context is the unit, so a model and its functions that are sent together still share one.
"""

import copyreg
import pickle
from collections.abc import Sequence
from typing import Any, NamedTuple

from halvik import _native
from halvik._native import FunctionInvoker, HalDevice, VmContext, VmInstance, VmModule
from halvik._sending import devices
from halvik._sending.buffers import Buffers, is_immutable
from halvik._sending.envelope import envelope, opens
from halvik.system_api import BoundModule

_PROGRAMS = ("program", "untrusted")
_STAYS = {
    "python": "is written in Python, and its state stays in this process",
    "traced": "has a debug sink, whose callback stays in this process",
    "parameters": "holds weights, which travel only inside a model that has loaded them",
}


def register() -> None:
    copyreg.pickle(HalDevice, devices.reduce)
    copyreg.pickle(VmInstance, lambda _: (VmInstance, ()))
    copyreg.pickle(VmModule, _reduce_module)
    copyreg.pickle(VmContext, _reduce_context)
    copyreg.pickle(BoundModule, _reduce_model)
    copyreg.pickle(FunctionInvoker, _reduce_function)


def _reduce_module(module: VmModule) -> tuple[Any, ...]:
    kind, its_devices = _native.kind_of(module)
    if kind in _STAYS:
        raise pickle.PicklingError(f"can't pickle the module `{module.name}`: it {_STAYS[kind]}")
    if (code := module.stashed_flatbuffer_blob) is not None:
        return envelope("program", Buffers([code]), kind == "untrusted")
    return envelope("hal", devices.together(its_devices)) if kind == "hal" else envelope("check")


@opens("program")
def _open_program(buffers: Buffers, is_untrusted: bool) -> VmModule:
    (code,) = buffers
    module = _native.open_program(code, is_immutable(code))
    return module.untrusted() if is_untrusted else module


@opens("hal")
def _open_hal(its_devices: Sequence[Any]) -> VmModule:
    return _native.hal_module(devices.resolved(its_devices), None)


@opens("check")
def _open_check() -> VmModule:
    return VmModule.resolve_module_dependency(VmInstance(), "check", 0)


def _reduce_context(context: VmContext) -> tuple[Any, ...]:
    try:
        found = _native.links_of(context)
    except RuntimeError as error:
        cause = str(error).partition(": ")[2] or error
        raise pickle.PicklingError(f"can't pickle or copy this model: {cause}") from None
    links = []
    for module, its_devices, weights in found:
        kind, _ = _native.kind_of(module)
        # Each program has those of its weights that it uses.
        if kind == "parameters":
            continue
        if kind in _STAYS:
            raise pickle.PicklingError(
                f"can't pickle or copy this model: its module `{module.name}` {_STAYS[kind]}"
            )
        table = [(*about, pattern) for *about, _, pattern in weights]
        data = Buffers([it for *_, it, _ in weights if it is not None])
        links.append((module, devices.together(its_devices), table, data))
    return envelope("context", links)


class _Weight(NamedTuple):
    scope: str | None
    key: str
    length: int
    tensor: tuple[str, list[int]] | None
    data: Any
    is_splat: bool
    is_immutable: bool


@opens("context")
def _open_context(links: Sequence[Any]) -> VmContext:
    context = VmContext(VmInstance())
    for module, its_devices, table, buffers in links:
        if _native.kind_of(module)[0] not in _PROGRAMS:
            context.register_modules([module])
            continue
        weights, rest = [], iter(buffers)
        for scope, key, length, tensor, pattern in table:
            data, is_splat = pattern or next(rest), pattern is not None
            weights.append(_Weight(scope, key, length, tensor, data, is_splat, is_immutable(data)))
        try:
            _native.link_again(context, module, devices.resolved(its_devices), weights)
        except RuntimeError as error:
            if str(error).startswith("INCOMPATIBLE"):
                error.add_note(
                    "This model was pickled on another machine. One that is compiled with "
                    "`halvik.compile(..., portable=True)` runs on any of that kind."
                )
            raise
    return context


def _reduce_model(model: BoundModule) -> tuple[Any, ...]:
    own = ("_vm_context", "_device", "_vm_module", "_functions", "_only")
    others = {name: it for name, it in vars(model).items() if name not in (*own, *model._functions)}
    return *envelope("model", model._vm_context, model._device, model._vm_module), others


opens("model")(BoundModule)


def _reduce_function(invoker: FunctionInvoker) -> tuple[Any, ...]:
    context, function = invoker._vm_context, invoker.vm_function
    module = _native.module_of(context, function) if isinstance(context, VmContext) else None
    if module is None:
        raise pickle.PicklingError(f"can't pickle {function!r}: it is not in a `VmContext`")
    return envelope("function", context, invoker._device, module, function.name)


@opens("function")
def _open_function(context: VmContext, device: HalDevice, module: VmModule, name: str) -> Any:
    return BoundModule(context, device, module)[name]

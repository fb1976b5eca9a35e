"""From a file to functions, in one call."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from halvik import _native
from halvik._enums import HalElementType
from halvik._modules import create_hal_module, create_io_parameters_module
from halvik._native import (
    HalDevice,
    ParameterIndex,
    ParameterProvider,
    VmContext,
    VmInstance,
    VmModule,
)
from halvik.array_interop import asdevicearray
from halvik.io import parameter_index_add_numpy_ndarray
from halvik.system_api import BoundModule
from halvik.system_setup import as_device, get_device

Path: TypeAlias = str | os.PathLike[str]
Parameters: TypeAlias = (
    "Path | ParameterIndex | ParameterProvider | Sequence[Parameters] | Mapping[str, Any]"
)


def load(
    module: Path | bytes | bytearray | memoryview | VmModule,
    device: HalDevice | str | Sequence[HalDevice | str] | None = None,
    parameters: "Parameters | None" = None,
    *,
    mmap: bool = False,
    untrusted: bool = False,
) -> BoundModule:
    """Sets a compiled module up, and returns it with its functions as attributes.

    Args:
      module: A `.vmfb` file, or its bytes.
      device: A device or its URI, or several. By default, the best that can run the module.
      parameters: Its weights, for whichever scopes it asks for: an IRPA, GGUF or safetensors file,
        a `ParameterIndex`, a dict of arrays by name, or a list of these. A dict of these by scope
        gives each to that scope only. The model keeps what it is given, whatever happens to the
        files and arrays afterwards.
      mmap: Maps the files in place of copying them, which starts sooner. This trusts that nothing
        changes or shortens them while the model lives.
      untrusted: Runs no native code and no unchecked SPIR-V, or else refuses the module.
    """
    instance = VmInstance()
    if isinstance(module, str | os.PathLike):
        module = (VmModule.mmap if mmap else VmModule.open)(instance, module)
    elif not isinstance(module, VmModule):
        module = VmModule.copy_buffer(instance, module)
    if untrusted:
        module = module.untrusted()

    if device is None:
        devices = [get_device(uri) for uri in _native.best_device_uris(module)]
    else:
        devices = [
            as_device(it) for it in ([device] if isinstance(device, str | HalDevice) else device)
        ]

    providers = [] if parameters is None else _providers(parameters, None, "mmap" if mmap else "copy")
    own = (
        create_hal_module(instance, devices=devices),
        create_io_parameters_module(instance, *providers),
    )
    return BoundModule(VmContext(instance, [*own, module]), devices[0], module)


def _add_array(index: ParameterIndex, name: str, array: NDArray[Any]) -> None:
    """Adds its elements as a program reads them: in this machine's byte order, and packed."""
    element_type = _native.element_type_of(array.dtype.newbyteorder("="))
    if element_type is not None and HalElementType.is_byte_aligned(element_type):
        parameter_index_add_numpy_ndarray(index, name, array)
    else:
        index.add_buffer(name, asdevicearray("local-sync", array)._buffer_view.map())


def _providers(source: Any, scope: str | None, mode: str) -> list[ParameterProvider]:
    if isinstance(source, ParameterProvider):
        return [source]
    if isinstance(source, ParameterIndex):
        return [source.create_provider(scope)]

    # Files that share an index are checked for keys that they share.
    index, providers = ParameterIndex(), []
    if isinstance(source, Mapping):
        for name, value in source.items():
            if hasattr(value, "__array__"):
                _add_array(index, name, np.asarray(value))
            elif scope is None:
                providers += _providers(value, name, mode)
            else:
                raise TypeError(f"the parameter {name!r} is a {type(value).__name__}, not an array")
    elif isinstance(source, str | os.PathLike | list | tuple):
        for item in source if isinstance(source, list | tuple) else [source]:
            if isinstance(item, str | os.PathLike):
                index.load(item, mode=mode)
            else:
                providers += _providers(item, scope, mode)
    else:
        raise TypeError(f"parameters come from a file, an index or a dict, not from {source!r}")
    return ([index.create_provider(scope)] if len(index) or not providers else []) + providers

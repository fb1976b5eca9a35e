"""Runs models, the modules that `iree-compile` emits, and WGSL kernels, on any device.

    model = halvik.load("model.onnx")
    y = model(x).to_host()

It has the API of `iree.runtime`, so `import halvik as rt` stands in for that package.
"""

from halvik import _binding, _process, _sending, flags
from halvik._binding import *  # noqa: F403
from halvik._drivers import load_plugin
from halvik._errors import DLPackError
from halvik._frameworks import compile as compile
from halvik._kernel import Kernel
from halvik._load import load
from halvik._names import Results
from halvik._native import VERSION as __version__
from halvik.array_interop import DeviceArray, asdevicearray, from_dlpack
from halvik.benchmark import benchmark_exe, benchmark_module
from halvik.function import FunctionInvoker
from halvik.io import (
    SplatValue,
    parameter_index_add_numpy_ndarray,
    parameter_index_entry_as_numpy_flat_ndarray,
    parameter_index_entry_as_numpy_ndarray,
    save_archive_file,
)
from halvik.system_api import (
    TARGET_BACKEND_TO_DRIVER,
    Config,
    SystemContext,
    load_vm_flatbuffer,
    load_vm_flatbuffer_file,
    load_vm_module,
    load_vm_modules,
    normalize_value,
)
from halvik.system_setup import get_device, get_driver, get_first_device, query_available_drivers
from halvik.typing import HalModuleBufferViewTraceCallback

# `compile` is left out, so that a star import doesn't hide the built-in function.
__all__ = [
    "TARGET_BACKEND_TO_DRIVER",
    "Config",
    "DLPackError",
    "DeviceArray",
    "FunctionInvoker",
    "HalModuleBufferViewTraceCallback",
    "Kernel",
    "Results",
    "SplatValue",
    "SystemContext",
    "__version__",
    "asdevicearray",
    "benchmark_exe",
    "benchmark_module",
    "flags",
    "from_dlpack",
    "get_device",
    "get_driver",
    "get_first_device",
    "load",
    "load_plugin",
    "load_vm_flatbuffer",
    "load_vm_flatbuffer_file",
    "load_vm_module",
    "load_vm_modules",
    "normalize_value",
    "parameter_index_add_numpy_ndarray",
    "parameter_index_entry_as_numpy_flat_ndarray",
    "parameter_index_entry_as_numpy_ndarray",
    "query_available_drivers",
    "save_archive_file",
]
__all__ += _binding.__all__

_process.join()
_sending.register()

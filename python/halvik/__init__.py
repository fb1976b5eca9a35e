"""Runs the modules that `iree-compile` emits, and WGSL kernels, on any device.

    model = halvik.load("model.vmfb")
    y = model.main(x).to_host()

It has the API of `iree.runtime`, so `import halvik as rt` stands in for that package.
"""

from halvik import _process, flags
from halvik._binding import (
    BufferCompatibility,
    BufferUsage,
    ExternalTimepointFlags,
    ExternalTimepointType,
    FileHandle,
    HalAllocator,
    HalBuffer,
    HalBufferView,
    HalCommandBuffer,
    HalDevice,
    HalDeviceLoopBridge,
    HalDriver,
    HalElementType,
    HalExternalTimepoint,
    HalFence,
    HalModuleDebugSink,
    HalSemaphore,
    Linkage,
    MappedMemory,
    MemoryAccess,
    MemoryType,
    ParameterIndex,
    ParameterIndexEntry,
    ParameterProvider,
    PyModuleInterface,
    SemaphoreCompatibility,
    Shape,
    VmBuffer,
    VmContext,
    VmFunction,
    VmInstance,
    VmModule,
    VmRef,
    VmVariantList,
    create_hal_module,
    create_io_parameters_module,
)
from halvik._drivers import load_plugin
from halvik._errors import DLPackError
from halvik._kernel import Kernel
from halvik._load import load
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

__all__ = [
    "TARGET_BACKEND_TO_DRIVER",
    "BufferCompatibility",
    "BufferUsage",
    "Config",
    "DLPackError",
    "DeviceArray",
    "ExternalTimepointFlags",
    "ExternalTimepointType",
    "FileHandle",
    "FunctionInvoker",
    "HalAllocator",
    "HalBuffer",
    "HalBufferView",
    "HalCommandBuffer",
    "HalDevice",
    "HalDeviceLoopBridge",
    "HalDriver",
    "HalElementType",
    "HalExternalTimepoint",
    "HalFence",
    "HalModuleBufferViewTraceCallback",
    "HalModuleDebugSink",
    "HalSemaphore",
    "Kernel",
    "Linkage",
    "MappedMemory",
    "MemoryAccess",
    "MemoryType",
    "ParameterIndex",
    "ParameterIndexEntry",
    "ParameterProvider",
    "PyModuleInterface",
    "SemaphoreCompatibility",
    "Shape",
    "SplatValue",
    "SystemContext",
    "VmBuffer",
    "VmContext",
    "VmFunction",
    "VmInstance",
    "VmModule",
    "VmRef",
    "VmVariantList",
    "__version__",
    "asdevicearray",
    "benchmark_exe",
    "benchmark_module",
    "create_hal_module",
    "create_io_parameters_module",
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

_process.join()

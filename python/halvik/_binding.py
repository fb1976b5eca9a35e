"""The low-level names, where `iree.runtime` has them. Import them from `halvik`."""

from collections.abc import Iterable

from halvik._drivers import (  # noqa: F401
    HalDriver,
    clear_hal_driver_cache,
    create_hal_driver,
    get_cached_hal_driver,
    parse_flags,
)
from halvik._enums import (
    BufferCompatibility,
    BufferUsage,
    ExternalTimepointFlags,
    ExternalTimepointType,
    HalElementType,
    Linkage,
    MemoryAccess,
    MemoryType,
    SemaphoreCompatibility,
)
from halvik._loop import HalDeviceLoopBridge
from halvik._modules import (
    HalModuleDebugSink,
    PyModuleInterface,
    create_hal_module,
    create_io_parameters_module,
)
from halvik._native import (
    FileHandle,
    HalAllocator,
    HalBuffer,
    HalBufferView,
    HalCommandBuffer,
    HalDevice,
    HalFence,
    HalSemaphore,
    MappedMemory,
    ParameterIndex,
    ParameterIndexEntry,
    ParameterProvider,
    VmBuffer,
    VmContext,
    VmFunction,
    VmInstance,
    VmModule,
    VmRef,
    VmVariantList,
)

# Those that the package itself has too.
__all__ = [
    "BufferCompatibility",
    "BufferUsage",
    "ExternalTimepointFlags",
    "ExternalTimepointType",
    "FileHandle",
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
    "HalModuleDebugSink",
    "HalSemaphore",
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
    "VmBuffer",
    "VmContext",
    "VmFunction",
    "VmInstance",
    "VmModule",
    "VmRef",
    "VmVariantList",
    "create_hal_module",
    "create_io_parameters_module",
]


class Shape(tuple[int, ...]):
    """Dimensions, for `HalBuffer.create_view`."""

    def __new__(cls, indices: Iterable[int]) -> "Shape":
        return super().__new__(cls, indices)


class HalExternalTimepoint:
    """Describes a CUDA or HIP event. No driver imports or exports one."""

    type: int = ExternalTimepointType.NONE
    flags: int = ExternalTimepointFlags.NONE
    compatibility: int = SemaphoreCompatibility.NONE
    cuda_event: int = 0
    hip_event: int = 0


def disable_leak_checker() -> None:
    """Has no effect: Halvik reports no leaks at exit."""

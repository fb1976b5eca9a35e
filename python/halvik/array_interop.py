"""Arrays on a device, as NumPy and DLPack see them."""

import math
import operator
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from halvik import _cuda_array, _native
from halvik._enums import BufferUsage, HalElementType, MemoryType
from halvik._native import HalDevice
from halvik.dtypes import map_dtype_to_hal_element_type
from halvik.system_setup import as_device

__all__ = ["DeviceArray", "asdevicearray", "from_dlpack"]

_METADATA: dict[Callable[..., Any], str] = {np.shape: "shape", np.ndim: "ndim", np.size: "size"}


class DeviceArray(_native.DeviceArrayBase, NDArrayOperatorsMixin):
    """A dense, row-major array on a device.

    `to_host` gives its elements. NumPy's functions and operators take them by themselves only if
    `implicit_host_transfer` is set, as it is for a function's results. With `override_dtype`, the
    host gets them converted to that. A model's only result is also its own item by its name.
    """

    _output_name: str | None = None

    @property
    def device(self) -> HalDevice:
        """The device that holds it."""
        return self._device

    @property
    def ndim(self) -> int:
        """The number of its dimensions."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of its elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes that its elements take in NumPy."""
        return self.size * self.dtype.itemsize

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return _cuda_array.write(self)

    def astype(self, dtype: DTypeLike, casting: Any = "unsafe", copy: bool = True) -> Any:
        """Its elements on the host, converted; itself if it has that dtype and `copy` is false."""
        if not copy and self.dtype == dtype:
            return self
        return self.to_host().astype(dtype, casting=casting, copy=copy)

    def reshape(self, *args: Any, **kwargs: Any) -> NDArray[Any]:
        """Its elements on the host, in another shape."""
        reshaped: NDArray[Any] = self.to_host().reshape(*args, **kwargs)
        return reshaped

    def item(self, *args: Any) -> Any:
        """One element, as a Python number."""
        return self.to_host().item(*args)

    def tolist(self) -> Any:
        """Its elements, as nested lists."""
        return self.to_host().tolist()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a 0-d array")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.to_host())

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, str) or self._output_name is None:
            return self.to_host()[index]
        if index != self._output_name:
            raise KeyError(f"no output is named {index!r}; there is {self._output_name}")
        return self

    def __bool__(self) -> bool:
        # IREE's arrays are always true, so `if result:` must not raise.
        return self.size != 1 or bool(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __format__(self, spec: str) -> str:
        return format(self.to_host(), spec) if spec else str(self)

    def __index__(self) -> int:
        if self.shape:
            raise TypeError("only a 0-d array is an index")
        return operator.index(self.item())

    def __array_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        if func in _METADATA and len(args) == 1 and not kwargs:
            return getattr(self, _METADATA[func])
        if func is np.reshape and args:
            return np.reshape(self.to_host(), *args[1:], **kwargs)
        return _on_host(func, args, kwargs, may_write=True)

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **kwargs: Any) -> Any:
        may_write = method == "at" or "out" in kwargs
        return _on_host(getattr(ufunc, method), inputs, kwargs, may_write)

    def __deepcopy__(self, memo: object) -> NDArray[Any]:
        return self._copy_to_host()

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self._copy_to_host(),)

    def __repr__(self) -> str:
        return f"<IREE DeviceArray: shape={self.shape}, dtype={self.dtype}>"


def _on_host(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], may_write: bool
) -> Any:
    """Calls NumPy on host arrays. What it writes to those goes back to their devices."""
    pairs: list[tuple[DeviceArray, NDArray[Any]]] = []
    args, kwargs = _transfer(args, pairs), {key: _transfer(it, pairs) for key, it in kwargs.items()}
    # NumPy doesn't say which arguments a function writes, so only a comparison can tell.
    copies = [(it, host, host.tobytes()) for it, host in pairs if may_write and not it._is_shared]
    result = function(*args, **kwargs)
    for array, host, before in copies:
        if host.tobytes() != before:
            array._write_back(host)
    return result


def _transfer(value: Any, pairs: list[tuple[DeviceArray, NDArray[Any]]]) -> Any:
    """The value with a host array for each `DeviceArray` in it. Both are added to `pairs`."""
    if isinstance(value, list | tuple | deque):
        items = [_transfer(item, pairs) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    if not isinstance(value, DeviceArray):
        return value
    host = value.__array__()
    pairs.append((value, host))
    return host


def asdevicearray(
    device: HalDevice | str,
    a: Any,
    dtype: DTypeLike | None = None,
    *,
    implicit_host_transfer: bool = False,
    memory_type: int = MemoryType.DEVICE_LOCAL,
    allowed_usage: int = BufferUsage.DEFAULT,
    element_type: HalElementType | None = None,
) -> DeviceArray:
    """A copy, on a device, of anything that `np.asarray` takes.

    A `DeviceArray` that is on that device already, and has that dtype, is returned as it is. The
    dtype decides the element type; `element_type` has no effect. On `cuda`, the `memory_type`
    `HOST_LOCAL` gives pinned host memory.
    """
    device = as_device(device)
    if isinstance(a, DeviceArray):
        if a.device is device and (dtype is None or a.dtype == dtype):
            return a
        a = a.to_host()
    if dtype is not None:
        a = np.asarray(a, dtype, order="C")
    return _native.copy_to_device(device, a, implicit_host_transfer, memory_type, allowed_usage)


def from_dlpack(
    x: Any, device: HalDevice | str | None = None, copy: bool | None = None
) -> DeviceArray:
    """An array of any object that has `__dlpack__` or `__cuda_array_interface__`, or of a capsule.

    It shares the object's memory if the device works on that memory, as a CPU does on the host's
    and `cuda` on CUDA's, and the elements are dense, row-major and at an address that 64 divides.
    Otherwise it is a copy, or with `copy=False` a `DLPackError`. With `copy=True` it is always a
    copy.

    By default the device is that of a `DeviceArray`, and for any other object `local-task`.
    """
    if device is None:
        device = x.device if isinstance(x, DeviceArray) else "local-task"
    return _native.import_dlpack(as_device(device), x, copy)


def map_dtype_to_element_type(dtype: Any) -> HalElementType | None:
    """The element type of a dtype, or None."""
    return map_dtype_to_hal_element_type(dtype)

"""The types of callbacks."""

from collections.abc import Callable
from typing import TypeAlias

from halvik._native import HalBufferView

TraceKey: TypeAlias = str
# Gets the key and the tensors of a `flow.tensor.trace`.
HalModuleBufferViewTraceCallback: TypeAlias = Callable[[TraceKey, list[HalBufferView]], None]

"""Calling functions."""

from halvik._enums import BufferUsage, MemoryType
from halvik._errors import ArgumentError, ReturnError
from halvik._native import FunctionInvoker

__all__ = ["ArgumentError", "FunctionInvoker", "ReturnError"]

# A buffer of this sort can stand in for the one that a call makes of a NumPy array.
IMPLICIT_BUFFER_ARG_MEMORY_TYPE = MemoryType.DEVICE_LOCAL
IMPLICIT_BUFFER_ARG_USAGE = BufferUsage.DEFAULT

"""The exceptions that are Halvik's own. All others are Python's."""


class ArgumentError(ValueError):
    """A function can't take this value."""


class ReturnError(ValueError):
    """A function's results are not what its reflection says."""


class DLPackError(BufferError, ValueError):
    """A tensor can't be exchanged as asked: it requires a copy, or its device is foreign."""

"""Names the arrays among a function's arguments and results."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def bound(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    try:
        return inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(f"the model can't take these example inputs: {error}") from None


def leaf_name(path: Sequence[Any], default: str) -> str:
    """`past.0.key`, from the keys of a tree."""
    fields = ("key", "name", "idx")
    keys = [next((getattr(it, f) for f in fields if hasattr(it, f)), it) for it in path]
    keys = keys if keys and isinstance(keys[0], str) else [default, *keys]
    return ".".join(map(str, keys))

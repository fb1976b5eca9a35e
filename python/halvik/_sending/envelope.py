"""The form that every pickled object has: a format, a release, a kind and that kind's parts."""

import pickle
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from halvik import _native, _workers

FORMAT = 1
"""Goes up with any change to a kind's parts. Users store pickles, so earlier formats must open."""

_Opener = TypeVar("_Opener", bound=Callable[..., Any])
_openers: dict[str, Callable[..., Any]] = {}


def opens(kind: str) -> Callable[[_Opener], _Opener]:
    """Has a function make the objects of a kind from their parts."""

    def register(opener: _Opener) -> _Opener:
        _openers[kind] = opener
        return opener

    return register


def envelope(kind: str, *parts: object) -> tuple[Any, ...]:
    """What `__reduce__` gives."""
    return arrive, (FORMAT, _native.VERSION, kind, *parts)


def arrive(format: int, release: str, kind: str, *parts: Any) -> Any:
    if (unopened := _find_unopened(parts)) is not None:
        return unopened
    try:
        if format != FORMAT or kind not in _openers:
            raise pickle.UnpicklingError(
                f"this was pickled by Halvik {release}, in a form that Halvik {_native.VERSION} "
                "doesn't read; install the same release on both sides"
            )
        return _openers[kind](*parts)
    except Exception as error:
        if not _workers.in_pool():
            raise
        return Unopened(error)


arrive.__module__ = "halvik._sending"


class Unopened:
    """Stands for what a pool's worker couldn't open, and raises the cause when it is used.

    A worker that raises while it unpickles dies, and its pool then waits for ever.
    """

    def __init__(self, error: Exception) -> None:
        self.__error = error

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise self.__error

    __getitem__ = __reduce__ = __call__

    def __getattr__(self, name: str) -> NoReturn:
        # `pickle` asks for `__setstate__`.
        raise AttributeError(name) if name.startswith("__") else self.__error


def _find_unopened(value: object) -> Unopened | None:
    if isinstance(value, list | tuple):
        return next((it for it in map(_find_unopened, value) if it is not None), None)
    return value if isinstance(value, Unopened) else None

"""The results of a function whose outputs have names."""

from collections.abc import Iterator, Sequence
from typing import Any, Self


class Results(tuple[Any, ...]):
    """A tuple in the order of a model's outputs, whose items and attributes are their names too."""

    _names: Sequence[str]

    def __new__(cls, values: Sequence[Any], names: Sequence[str] = ()) -> Self:
        self = super().__new__(cls, values)
        self._names = names
        return self

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if key not in self._names:
            raise KeyError(f"no output is named {key!r}; there are {', '.join(self._names)}")
        return super().__getitem__(self._names.index(key))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._names:
            raise AttributeError(f"no output is named {name!r}")
        return self[name]

    def keys(self) -> Sequence[str]:
        """The names."""
        return self._names

    def items(self) -> Iterator[tuple[str, Any]]:
        """Each name, with its result."""
        return zip(self._names, self, strict=True)


def named(results: Any, names: Sequence[str]) -> Any:
    """Several results as `Results`. A lone array stays one, and answers to its name."""
    if len(names) > 1:
        return Results(results, names)
    if hasattr(results, "_output_name"):
        results._output_name = names[0]
    return results

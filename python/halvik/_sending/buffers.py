"""Sends the bytes of modules and weights, so that workers share one copy where they can."""

import pickle
import sys
from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex

from halvik import _native, _workers
from halvik._sending.envelope import opens

# Below this, a copy for each worker costs less than a file and a descriptor.
_SHARED_FROM = 1 << 20


class Buffers:
    """Read-only bytes that are pickled as a list of buffers, and deep-copied as themselves."""

    def __init__(self, views: Sequence[memoryview]) -> None:
        self._views = views

    def __iter__(self) -> Iterator[memoryview]:
        return iter(self._views)

    def __deepcopy__(self, memo: object) -> "Buffers":
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        # Only a process that is being started can be handed a descriptor. One that is sent through
        # a queue must be fetched from its sender, which may have ended, or be on another machine.
        context = sys.modules.get("multiprocessing.context")
        child = context and context.get_spawning_popen()
        if child and sys.platform == "linux" and sum(map(len, self._views)) >= _SHARED_FROM:
            from halvik._sending import shared_memory

            if shared_memory.IS_AVAILABLE:
                return shared_memory.reduce(self._views, child)
        wrap = pickle.PickleBuffer if int(protocol) >= 5 else bytes
        return list, ([wrap(it) for it in self._views],)


@opens("shared")
def _open_shared(*parts: Any) -> list[memoryview]:
    from halvik._sending import shared_memory

    return shared_memory.receive(*parts)


def is_immutable(buffer: Any) -> bool:
    """Whether a buffer that has arrived is known never to change, so that it needs no copy.

    Being read-only doesn't tell, since `pickle` makes a read-only view of a `bytearray` too.
    """
    view = owner = memoryview(buffer)
    while isinstance(owner, memoryview):
        owner = owner.obj  # type: ignore[assignment]
    kind = type(owner)
    if (kind.__module__, kind.__name__) == ("ray._raylet", "SubBuffer"):
        # Ray may reuse the memory once a program has left its cluster, which a worker never does.
        return _workers.in_ray()
    is_sealed = (kind.__module__, kind.__name__) == ("halvik._sending.shared_memory", "Mapping")
    return view.readonly and (is_sealed or kind in (bytes, _native.Memory))

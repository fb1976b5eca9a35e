"""One copy of some bytes for the processes that `multiprocessing` starts, on Linux.

The copy is a sealed file in memory. It has no name to clean up, and nothing can change it.
"""

import fcntl
import itertools
import mmap
import os
import pickle
import sys
import weakref
from collections.abc import Sequence
from multiprocessing import reduction
from typing import Any

from halvik._sending.envelope import envelope

assert sys.platform == "linux"

# A Python that was built for an old C library has neither.
IS_AVAILABLE = hasattr(os, "memfd_create") and hasattr(fcntl, "F_ADD_SEALS")
# What a CPU needs to use weights where they lie, and how far a kernel may load past their end.
_ALIGNMENT = 64
# Memory views compare a byte at a time, so pieces that stay in the cache are compared as `bytes`.
_PIECE = 64 << 10


class Mapping(mmap.mmap):
    """All of a sealed file."""


def _offsets(lengths: Sequence[int]) -> list[int]:
    """Where each buffer begins, and then where the last ends."""
    return [0, *itertools.accumulate(it + -it % _ALIGNMENT for it in lengths)]


def _views(descriptor: int, lengths: Sequence[int]) -> list[memoryview]:
    # Private, since a kernel before Linux 6.7 won't share a mapping of a sealed file. Pages that
    # are only read are shared all the same.
    whole = memoryview(Mapping(descriptor, 0, mmap.MAP_PRIVATE, mmap.PROT_READ))
    return [whole[at : at + it] for at, it in zip(_offsets(lengths), lengths, strict=False)]


def _identity(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino


class _File:
    def __init__(self, views: Sequence[memoryview]) -> None:
        self.lengths = [len(it) for it in views]
        self.descriptor = os.memfd_create("halvik", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        weakref.finalize(self, os.close, self.descriptor)
        *starts, end = _offsets(self.lengths)
        with open(self.descriptor, "wb", closefd=False) as file:
            file.truncate(end + _ALIGNMENT)
            for start, view in zip(starts, views, strict=True):
                file.seek(start)
                file.write(view)
        seals = fcntl.F_SEAL_WRITE | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL
        fcntl.fcntl(self.descriptor, fcntl.F_ADD_SEALS, seals)

    def holds(self, views: Sequence[memoryview]) -> bool:
        return self.lengths == [len(it) for it in views] and all(
            bytes(held[at : at + _PIECE]) == bytes(view[at : at + _PIECE])
            for held, view in zip(_views(self.descriptor, self.lengths), views, strict=True)
            for at in range(0, len(view), _PIECE)
        )


# A file stays for the next worker for as long as the parent remembers one that has it.
_files: weakref.WeakKeyDictionary[object, list[_File]] = weakref.WeakKeyDictionary()


def reduce(views: Sequence[memoryview], child: object) -> tuple[Any, ...]:
    """The pickled form of `views` for `child`, the `Popen` that is being started."""
    known = {file for files in list(_files.values()) for file in files}
    file = next((it for it in known if it.holds(views)), None) or _File(views)
    # `multiprocessing` refuses to pass one descriptor twice, as two equal models would have it.
    is_repeated = file in _files.setdefault(child, [])
    _files[child].append(file)
    descriptor = os.dup(file.descriptor) if is_repeated else file.descriptor
    if is_repeated:
        weakref.finalize(child, os.close, descriptor)
    return envelope("shared", reduction.DupFd(descriptor), _identity(descriptor), file.lengths)


def receive(handle: Any, identity: tuple[int, int], lengths: Sequence[int]) -> list[memoryview]:
    try:
        descriptor = handle.detach()
        is_ours = _identity(descriptor) == identity
    # The last two are a fork server's, in a process that it didn't hand the descriptor to.
    except (OSError, IndexError, TypeError):
        is_ours = False
    if not is_ours:
        raise pickle.UnpicklingError(
            "this model was pickled for one process as that started, and only that one can open "
            "it, once"
        )
    try:
        return _views(descriptor, lengths)
    finally:
        os.close(descriptor)

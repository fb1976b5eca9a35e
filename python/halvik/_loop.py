"""Fences as asyncio futures.

One thread, started when it is first needed, carries the news from the devices to every loop.
"""

import contextlib
import itertools
import os
import threading
from typing import TYPE_CHECKING, Any, TypeVar

from halvik._native import HalDevice, HalFence, HalSemaphore, Notifier, Watch

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")


class _Messenger:
    def __init__(self) -> None:
        self._notifier = Notifier()
        self._tokens = itertools.count()
        self._waiting: dict[int, tuple[asyncio.Future[Any], HalFence, Any, list[Watch]]] = {}
        threading.Thread(target=self._carry, name="halvik-await", daemon=True).start()

    def watch(self, future: "asyncio.Future[T]", fence: HalFence, value: T) -> None:
        # The news may come before `watch` returns, so the entry is made first.
        token, watches = next(self._tokens), list[Watch]()
        self._waiting[token] = future, fence, value, watches
        future.add_done_callback(lambda _: self._waiting.pop(token, None))
        watches.append(self._notifier.watch(fence, token))

    def _carry(self) -> None:
        while True:
            self._tell(self._notifier.next())

    def _tell(self, token: int) -> None:
        if entry := self._waiting.pop(token, None):
            future, fence, value, _ = entry
            # A loop that has been closed has nobody left to tell.
            with contextlib.suppress(RuntimeError):
                future.get_loop().call_soon_threadsafe(_resolve, future, fence, value)


def _resolve(future: "asyncio.Future[T]", fence: HalFence, value: T) -> None:
    if future.done():
        return
    try:
        fence.wait(timeout=0)
    except RuntimeError as failure:
        future.set_exception(failure)
    else:
        future.set_result(value)


# By process, since a fork has none of its parent's threads. Of two that are made at once, either
# will do.
_messengers: dict[int, _Messenger] = {}


def _future(loop: "asyncio.AbstractEventLoop", fence: HalFence, value: T) -> "asyncio.Future[T]":
    messenger = _messengers.get(os.getpid()) or _messengers.setdefault(os.getpid(), _Messenger())
    future: asyncio.Future[T] = loop.create_future()
    messenger.watch(future, HalFence.join([fence]), value)
    return future


def when_reached(fence: HalFence) -> "asyncio.Future[None]":
    """What `await fence` awaits."""
    import asyncio

    return _future(asyncio.get_running_loop(), fence, None)


class HalDeviceLoopBridge:
    """Makes futures of an event loop from semaphores. A fence can also be awaited directly."""

    def __init__(self, device: HalDevice, loop: "asyncio.AbstractEventLoop") -> None:
        self._device = device
        self._loop = loop
        self._pending: set[asyncio.Future[Any]] = set()
        self._stopped = False

    def on_semaphore(self, semaphore: HalSemaphore, payload: int, value: T) -> "asyncio.Future[T]":
        """A future that gets `value` when the semaphore reaches `payload`, or else its failure."""
        if self._stopped:
            raise RuntimeError("the bridge has been stopped")
        future = _future(self._loop, HalFence.create_at(semaphore, payload), value)
        self._pending.add(future)
        future.add_done_callback(self._pending.discard)
        return future

    def stop(self) -> None:
        """Cancels the futures that are still pending."""
        self._stopped = True
        for future in list(self._pending):
            if self._loop.is_running():
                self._loop.call_soon_threadsafe(future.cancel)
            else:
                with contextlib.suppress(RuntimeError):
                    future.cancel()

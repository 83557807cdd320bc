"""Waiting for what a sandbox sends, in a thread or in an event loop.

A Source never waits: it says which descriptors to wait for. So one serves both kinds of caller, the
first kind can be interrupted by Ctrl-C, and the second needs no thread.
"""

import asyncio
import math
import select
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T")


class Source(Protocol[T]):
    has_ended: bool

    def take(self) -> list[T]:
        """What has come, which may be nothing."""

    def descriptors(self) -> tuple[Sequence[int], Sequence[int]]:
        """Those to wait for until they can be read, and until they can be written."""

    def close(self) -> None:
        """It has ended afterwards. A second call does nothing."""


def wait(readable: Sequence[int], writable: Sequence[int], seconds: float | None = None) -> None:
    poller = select.poll()
    for fd in readable:
        poller.register(fd, select.POLLIN)
    for fd in writable:
        poller.register(fd, select.POLLOUT)
    poller.poll(None if seconds is None else math.ceil(seconds * 1000))


async def wait_async(
    readable: Sequence[int], writable: Sequence[int], ready: asyncio.Event
) -> None:
    """Or until `ready` is set. Its own epoll stays valid even if another task closes the others."""
    loop = asyncio.get_running_loop()
    ready.clear()
    with select.epoll() as poller:
        for fd in readable:
            poller.register(fd, select.EPOLLIN)
        for fd in writable:
            poller.register(fd, select.EPOLLOUT)
        loop.add_reader(poller, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(poller)


SelfStream = TypeVar("SelfStream", bound="Stream[Any]")
SelfAsyncStream = TypeVar("SelfAsyncStream", bound="AsyncStream[Any]")


class Stream(Generic[T]):
    """An iterator over what a sandbox sends, for one thread at a time. Close it when done."""

    def __init__(self, source: Source[T]):
        self._source = source
        self._items: deque[T] = deque()

    def next(self, timeout: float | None = None) -> T | None:
        """The next item, or None at the end. Raises TimeoutError after `timeout` seconds."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while not self._items and not self._source.has_ended:
            self._items.extend(self._source.take())
            if not self._items and not self._source.has_ended:
                left = None if deadline is None else deadline - time.monotonic()
                if left is not None and left <= 0:
                    raise TimeoutError(f"nothing came in {timeout} seconds")
                wait(*self._source.descriptors(), left)
        return self._items.popleft() if self._items else None

    def close(self) -> None:
        self._source.close()

    def __iter__(self) -> "Stream[T]":
        return self

    def __next__(self) -> T:
        if (item := self.next()) is None:
            raise StopIteration
        return item

    def __enter__(self: SelfStream) -> SelfStream:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncStream(Generic[T]):
    """The same for asyncio, and for one task at a time."""

    def __init__(self, stream: Stream[T]):
        self._stream = stream
        self._ready = asyncio.Event()

    async def next(self) -> T | None:
        """The next item, or None at the end."""
        await asyncio.sleep(0)  # a guest that never stops sending must not hold up the loop
        while True:
            try:
                return self._stream.next(timeout=0)
            except TimeoutError:
                pass
            await wait_async(*self._stream._source.descriptors(), self._ready)

    def close(self) -> None:
        self._stream.close()
        self._ready.set()

    def __aiter__(self) -> "AsyncStream[T]":
        return self

    async def __anext__(self) -> T:
        if (item := await self.next()) is None:
            raise StopAsyncIteration
        return item

    async def __aenter__(self: SelfAsyncStream) -> SelfAsyncStream:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

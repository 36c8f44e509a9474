"""Work on a few threads whose results are taken in order, with little held in memory."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import cache, partial
from typing import Generic, TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")

_THREADS = min(pa.cpu_count(), 6)
# With fewer rows, handing a column to a thread costs more than it saves.
_THREADED_ROWS = 8192


@cache
def _pool() -> ThreadPoolExecutor:
    """One for all files, since a folder may have very many open."""
    return ThreadPoolExecutor(_THREADS, "outfall-work")


os.register_at_fork(after_in_child=_pool.cache_clear)


class InOrder(Generic[R]):
    """Tasks must not touch a file or wait on each other, so an abandoned queue needs no care."""

    def __init__(self, spare: int = 2) -> None:
        """`spare` tasks wait for a thread, so that none idles while the caller reads or writes."""
        self._spare = spare
        self._pending: deque[Future[R]] = deque()

    def add(self, task: Callable[[], R]) -> Iterator[R]:
        """Start `task`, and give the earlier results that are due."""
        self._pending.append(_pool().submit(task))
        return self.results(leaving=_THREADS + self._spare)

    def results(self, leaving: int = 0) -> Iterator[R]:
        while self._pending and (len(self._pending) > leaving or self._pending[0].done()):
            yield self._pending.popleft().result()


def map_in_order(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    queue: InOrder[R] = InOrder()
    for item in items:
        yield from queue.add(partial(work, item))
    yield from queue.results()


def ahead(items: Iterable[T]) -> Generator[T, None, None]:
    """`items`, each made on another thread while the one before it is being used."""
    with ThreadPoolExecutor(1, "outfall-ahead") as thread:
        yield from ahead_on(thread, items)


def ahead_on(threads: Executor, items: Iterable[T]) -> Iterator[T]:
    """As `ahead`, for a caller that waits for the threads even if it leaves the items unread."""
    iterator = iter(items)
    coming = threads.submit(next, iterator, None)
    while (item := coming.result()) is not None:
        coming = threads.submit(next, iterator, None)
        yield item


class ColumnWork(Generic[R]):
    """A task for each column of a batch. They start at once, if the columns are long enough."""

    def __init__(self, tasks: Sequence[Callable[[], R]], rows: int) -> None:
        is_threaded = rows >= _THREADED_ROWS and len(tasks) > 1
        self._tasks = [(task, _pool().submit(task) if is_threaded else None) for task in tasks]

    def results(self) -> list[R]:
        """What no thread has started is done here, so this never waits behind other work."""
        own = {
            number: task()
            for number, (task, future) in enumerate(self._tasks)
            if future is None or future.cancel()
        }
        return [
            future.result() if future and number not in own else own[number]
            for number, (_, future) in enumerate(self._tasks)
        ]

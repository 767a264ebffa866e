"""A bounded thread-pool map. Image codecs release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_THREAD_COUNT = min(4, os.cpu_count() or 1)


def map_parallel(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, in threads, with bounded read-ahead so that memory use is constant."""
    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > _THREAD_COUNT:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

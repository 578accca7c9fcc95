"""One pool of threads for the blocks of every local source."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import ThreadpoolController

_PREFIX = "ogive"


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(pl.thread_pool_size(), _PREFIX)


@cache
def _libraries() -> Any:
    return ThreadpoolController()


def single_blas_thread() -> AbstractContextManager[object]:
    """BLAS's own threads would fight the pool's, and they cost more than they save on small matrices."""
    limit: AbstractContextManager[object] = _libraries().limit(limits=1, user_api="blas")
    return limit


def _quietly[B, T](function: Callable[[B], T], item: B) -> T:
    # A trial step may overflow; the solver looks at the result and steps back.
    with np.errstate(all="ignore"):
        return function(item)


def in_order[B, T](function: Callable[[B], T], items: Iterable[B]) -> Iterator[T]:
    """Map on the pool, a few items ahead of the reader. A call from one of its threads runs in place."""
    if (isinstance(items, list | range) and len(items) < 2) or threading.current_thread().name.startswith(
        _PREFIX
    ):
        yield from (_quietly(function, item) for item in items)
        return
    pending: deque[Future[T]] = deque()
    with single_blas_thread():
        try:
            for item in items:
                pending.append(_pool(os.getpid()).submit(_quietly, function, item))
                if len(pending) > 2 * pl.thread_pool_size():
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()

"""Spreads work over cores with threads, which suits calls that let go of the GIL, as NumPy's do."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

MAX_WORKERS = 8
ARRAY_THREADS = 4
"""More than these only wait for memory and the GIL."""
_POLL_SECONDS = 0.05

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count(most: int = MAX_WORKERS) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, most)


def in_order(
    pool: ThreadPoolExecutor,
    function: Callable[[Item], Result],
    items: Iterable[Item],
    ahead: int,
    poll: Callable[[], None] = lambda: None,
) -> Iterator[Result]:
    """`pool.map`, but only `ahead` items are taken early, and `poll` is called while it waits."""
    pending: deque[Future[Result]] = deque()

    def oldest() -> Result:
        while True:
            poll()
            with suppress(TimeoutError):
                pending[0].exception(_POLL_SECONDS)
                return pending.popleft().result()

    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > ahead:
            yield oldest()
    while pending:
        yield oldest()


def side_by_side(
    function: Callable[[Item], Result], items: Sequence[Item], large: bool = True
) -> list[Result]:
    """`map`. Unless each item is `large`, threads would spend their time handing the GIL around."""
    count = core_count(min(len(items), ARRAY_THREADS)) if large else 1
    if count < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(function, items))

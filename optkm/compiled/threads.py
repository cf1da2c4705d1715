"""A parallel map that nests, survives a fork, and stops at Ctrl-C."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

from numba import config

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS: int = config.NUMBA_NUM_THREADS
"""The cores that this process may use. joblib lowers it in its worker processes."""

_WORTH_A_THREAD = 2e5  # nanoseconds; waking one takes about a quarter of this
_LONGEST_CALL = 2e7  # nanoseconds; compiled code is deaf to Ctrl-C until it returns

_failures: ContextVar[tuple[list[BaseException], ...]] = ContextVar("failures", default=())
"""The errors so far of each map that encloses the running code."""


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked child inherits no threads."""
    return ThreadPoolExecutor(THREADS - 1, thread_name_prefix="optkm")


def stop_if_abandoned() -> None:
    """Raise the error that ended an enclosing map, if there is one. Only the main thread hears Ctrl-C itself."""
    for errors in _failures.get():
        if errors:
            raise errors[0]


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[function(item) for item in items]`, shared between the caller and whichever threads are idle."""
    if len(items) == 1:
        return [function(items[0])]
    results: list[Any] = [None] * len(items)
    queue, errors = enumerate(items), list[BaseException]()

    def drain() -> None:
        _failures.set((*_failures.get(), errors))
        try:
            for position, item in queue:
                stop_if_abandoned()
                results[position] = function(item)
        except BaseException as error:
            errors.append(error)
            raise

    helpers = [_pool(os.getpid()).submit(copy_context().run, drain) for _ in range(min(THREADS, len(items)) - 1)]
    try:
        copy_context().run(drain)
        for helper in helpers:
            if not helper.cancel():  # Never wait for one that has not begun: the pool may be busy with our caller.
                helper.result()
    except BaseException as error:
        errors.append(error)
        raise
    return results


def parallel_range(function: Callable[[int, int], object], count: int, nanoseconds: float) -> None:
    """Call `function(start, stop)` on slices that cover `range(count)`, a job of about this duration."""
    if nanoseconds < _WORTH_A_THREAD:
        function(0, count)
        return
    # Several slices for each thread even out their loads, once the job is long enough to pay for the calls.
    slices = THREADS * min(4, 1 + int(nanoseconds / (10 * _WORTH_A_THREAD)))
    slices = max(1, min(count, max(slices, int(nanoseconds / _LONGEST_CALL))))
    parallel_map(lambda ends: function(*ends), list(pairwise(count * k // slices for k in range(slices + 1))))

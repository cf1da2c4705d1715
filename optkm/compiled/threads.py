"""A parallel map that nests, survives a fork, and stops at Ctrl-C."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from functools import cache
from itertools import pairwise
from threading import Lock, get_ident, local
from typing import Any, TypeVar
from weakref import ref

from numba import config

from optkm.compiled.blas import BlasLimit, users_limit

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES: int = config.NUMBA_NUM_THREADS
"""The cores that this process may use. joblib lowers it in its worker processes."""

_WORTH_A_THREAD = 2e5  # nanoseconds; waking one takes about a quarter of this
_PATIENCE = 2e-3  # seconds that a thread waits for its turn
_LONGEST_CALL = 2e7  # nanoseconds; compiled code is deaf to Ctrl-C until it returns

_failures: ContextVar[tuple[list[BaseException], ...]] = ContextVar("failures", default=())
"""The errors so far of each map that encloses the running code."""


_allowed: ContextVar[int] = ContextVar("allowed", default=CORES)
"""The threads that the running code was given."""

_busy: set[int] = set()
"""The threads that work on some map, for whichever caller."""


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked child inherits no threads."""
    return ThreadPoolExecutor(CORES - 1, thread_name_prefix="optkm")


def thread_count() -> int:
    """The threads to use now: no more than `n_jobs` allows, nor than BLAS and OpenMP have been left."""
    return min(_allowed.get(), users_limit())


@contextmanager
def threads_limited(count: int) -> Iterator[None]:
    """Keep our threads, and those of BLAS, to this many."""
    token = _allowed.set(count := min(count, _allowed.get()))
    try:
        with BlasLimit(count):
            yield
    finally:
        _allowed.reset(token)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_busy.clear)


def stop_if_abandoned() -> None:
    """Raise the error that ended an enclosing map, if there is one. Only the main thread hears Ctrl-C itself."""
    for errors in _failures.get():
        if errors:
            raise errors[0]


class Turn:
    """One thread's claim to be the one that runs Python, among threads that share a lock.

    NumPy drops the GIL for the shortest operation, so two threads in Python wake each other thousands of times and
    together run slower than one. With turns they change places only around long compiled calls. A turn is a courtesy:
    a thread that waits too long goes on without it, so it cannot deadlock with a real lock.
    """

    def __init__(self, lock: Lock) -> None:
        self._lock, self._held = lock, False

    def take(self) -> None:
        self._held = self._lock.acquire(timeout=_PATIENCE)

    def give(self) -> bool:
        """Give the turn up, and say whether it was held."""
        held, self._held = self._held, False
        if held:
            self._lock.release()
        return held


_mine = local()


def out_of_turn(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function that spends its time outside Python, and let another thread have the turn meanwhile."""
    turn = getattr(_mine, "turn", None)
    if turn is None or not turn.give():
        return function(*arguments)
    result = function(*arguments)
    turn.take()
    return result


def parallel_map_in_turns(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`parallel_map` for a function that is partly Python, and calls the rest through `out_of_turn`."""
    if len(items) == 1:
        return [function(items[0])]
    lock = Lock()

    def in_turn(item: Item) -> Result:
        _mine.turn = turn = Turn(lock)
        try:
            turn.take()
            return function(item)
        finally:
            turn.give()
            _mine.turn = None

    return parallel_map(in_turn, items)


def _help(context: Context, drain: ref[Callable[[bool], None]]) -> None:
    """A cancelled call stays in the queue while the pool is busy, so it must not keep a map's arrays alive."""
    if alive := drain():
        context.run(alive, True)


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[function(item) for item in items]`, shared between the caller and whichever threads are idle."""
    if len(items) == 1:
        return [function(items[0])]
    results: list[Any] = [None] * len(items)
    queue, errors, count = enumerate(items), list[BaseException](), thread_count()

    def drain(helping: bool) -> None:
        _failures.set((*_failures.get(), errors))
        _allowed.set(count if count == CORES else 1)  # Under a limit, an inner map must not recruit further threads.
        outermost = (thread := get_ident()) not in _busy
        try:
            _busy.add(thread)
            # A helper makes way when other callers, such as the threads of joblib, need the cores.
            while not (helping and len(_busy) > CORES) and (job := next(queue, None)):
                stop_if_abandoned()
                results[job[0]] = function(job[1])
        except BaseException as error:
            errors.append(error)
            raise
        finally:
            if outermost:
                _busy.discard(thread)

    wanted = min(count, len(items)) - 1
    helpers = [_pool(os.getpid()).submit(_help, copy_context(), ref(drain)) for _ in range(wanted)]
    try:
        copy_context().run(drain, False)
        for helper in helpers:
            if not helper.cancel():  # Never wait for one that has not begun: the pool may be busy with our caller.
                helper.result()
    except BaseException as error:
        errors.append(error)
        raise
    return results


def parallel_range(function: Callable[[int, int], Result], count: int, nanoseconds: float) -> list[Result]:
    """`function(start, stop)` of slices that cover `range(count)`, a job of about this duration."""
    if nanoseconds < _WORTH_A_THREAD or (nanoseconds < _LONGEST_CALL / 10 and getattr(_mine, "turn", None)):
        return [out_of_turn(function, 0, count)]
    # Several slices for each thread even out their loads, once the job is long enough to pay for the calls.
    slices = thread_count() * min(4, 1 + int(nanoseconds / (10 * _WORTH_A_THREAD)))
    slices = max(1, min(count, max(slices, int(nanoseconds / _LONGEST_CALL))))
    edges = [count * k // slices for k in range(slices + 1)]
    return out_of_turn(parallel_map, lambda ends: function(*ends), list(pairwise(edges)))

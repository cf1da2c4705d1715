"""The threads of BLAS: the limits that users have set, and our own."""

import os
from contextlib import ContextDecorator
from dataclasses import dataclass
from functools import cache
from threading import Lock, get_ident
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = Lock()
_limits: list[tuple[int, int]] = []  # ours that are in force, each with its thread


@dataclass
class _Blas:
    """One library's numbers of threads. Hold the lock."""

    library: Any
    before: int = 0  # when the first of our limits began
    wanted: int = 0  # without our limits
    seen: int = 0  # when we last looked, or set it

    def look(self) -> int:
        """The threads that the user has left it, who may also set and lift a limit within ours."""
        now = self.library.num_threads
        if not _limits:
            self.before = self.wanted = now
        elif now != self.seen:
            self.wanted = now if now < _within_ours(self.before) else self.before
        self.seen = now
        return self.wanted

    def apply(self) -> None:
        if (count := _within_ours(self.wanted)) != self.seen:
            self.library.set_num_threads(count)
            self.seen = self.library.num_threads
            # From threadpoolctl 3.8, the thread that set it would own it, and no other could lift the limit.
            if hasattr(self.library, "clear_controlling_thread"):
                self.library.clear_controlling_thread()


def _within_ours(count: int) -> int:
    return min([count, *(limit for limit, _ in _limits)])


@cache
def _libraries() -> tuple[list[_Blas], list[Any]]:
    """Each BLAS, and each OpenMP. One that was built without threads, as SCS's is, says nothing of the user's wish."""
    found = ThreadpoolController().lib_controllers
    found = [library for library in found if getattr(library, "threading_layer", "") not in ("disabled", "sequential")]
    blases = [_Blas(library) for library in found if library.user_api == "blas"]
    return blases, [library for library in found if library.user_api == "openmp"]


def users_limit() -> int:
    """The fewest threads that a BLAS or an OpenMP has been given, by threadpoolctl or by the environment."""
    with _lock:
        blases, others = _libraries()
        return min([*(blas.look() for blas in blases), *(library.num_threads for library in others)], default=2**30)


def _change_limits(limits: list[tuple[int, int]]) -> None:
    """Hold the lock."""
    for blas in (blases := _libraries()[0]):
        blas.look()
    _limits[:] = limits
    for blas in blases:
        blas.apply()


class BlasLimit(ContextDecorator):
    """Keeps BLAS to so many threads. That holds for the whole process, so the least of overlapping limits counts."""

    def __init__(self, count: int) -> None:
        self.count = count

    def __enter__(self) -> None:
        with _lock:
            _change_limits([*_limits, (self.count, get_ident())])

    def __exit__(self, *_: object) -> None:
        with _lock:
            place = _limits.index((self.count, get_ident()))
            _change_limits(_limits[:place] + _limits[place + 1 :])


single_blas = BlasLimit(1)
"""For code that alternates between BLAS and our threads. Those of BLAS would spin on the cores that ours need."""


def _after_fork() -> None:
    """A child has only the thread that forked, so no other would ever lift its limits."""
    if _limits:
        _change_limits([limit for limit in _limits if limit[1] == get_ident()])
    _lock.release()


if hasattr(os, "register_at_fork"):  # A child must not inherit the lock from a thread that it does not have.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork)

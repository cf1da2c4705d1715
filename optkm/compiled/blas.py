"""The threads of BLAS: the limits that users have set, and our own."""

import os
from contextlib import ContextDecorator
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = Lock()
_limits: list[int] = []  # ours that are in force, on any thread
_before: list[int] = []  # each BLAS's threads without them


@cache
def _libraries(kind: str) -> list[Any]:
    return ThreadpoolController().select(user_api=kind).lib_controllers


def users_limit() -> int:
    """The fewest threads that a BLAS or an OpenMP has been given, by threadpoolctl or by the environment."""
    with _lock:
        counts = _before if _limits else [library.num_threads for library in _libraries("blas")]
        return min([*counts, *(library.num_threads for library in _libraries("openmp"))], default=2**30)


def _apply() -> None:
    for library, count in zip(_libraries("blas"), _before, strict=True):
        library.set_num_threads(min([count, *_limits]))


class BlasLimit(ContextDecorator):
    """Keeps BLAS to so many threads. That holds for the whole process, so the least of overlapping limits counts."""

    def __init__(self, count: int) -> None:
        self.count = count

    def __enter__(self) -> None:
        with _lock:
            if not _limits:
                _before[:] = [library.num_threads for library in _libraries("blas")]
            _limits.append(self.count)
            if _limits.count(self.count) == 1:
                _apply()

    def __exit__(self, *_: object) -> None:
        with _lock:
            _limits.remove(self.count)
            if self.count not in _limits:
                _apply()


single_blas = BlasLimit(1)
"""For code that alternates between BLAS and our threads. Those of BLAS would spin on the cores that ours need."""

if hasattr(os, "register_at_fork"):  # A child must not inherit the lock from a thread that it does not have.
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)

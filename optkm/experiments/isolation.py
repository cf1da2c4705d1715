"""Give one fit its own random numbers and its own warnings, wherever it runs."""

import random
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from typing import Any

import numpy as np

_HIDDEN = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)  # as by Python's defaults

_lock = threading.Lock()
_listeners: dict[int, list[list[str]]] = {}  # for each thread, the messages of its running fits, innermost last
_undo = ExitStack()


def seeded(original: Any, seed: int) -> Any:
    """A copy of an estimator or a splitter in which each `random_state` that was None is a number.

    All splitters get `seed` itself, so that every search tunes on the same inner folds. Estimators get one each.
    """
    copy, numbers = deepcopy(original), np.random.default_rng(seed)
    for part in _parts(copy):
        if getattr(part, "random_state", 0) is None:
            part.random_state = seed if hasattr(part, "split") else int(numbers.integers(2**31))
    return copy


def _parts(value: Any) -> Iterator[Any]:
    """The estimators and splitters in a value, down to those in a search's grid."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _parts(item)
    elif not isinstance(value, type):
        if hasattr(value, "get_n_splits"):
            yield value
        elif hasattr(value, "fit") and hasattr(value, "get_params"):
            yield value
            yield from _parts(value.get_params(deep=False))


@contextmanager
def isolated(seed: int) -> Iterator[list[str]]:
    """Seed the global generators, and collect this thread's distinct warnings in place of showing them.

    Both are state of the process, so the first fit to start saves it, and the last to end restores it.
    """
    messages: list[str] = []
    thread = threading.get_ident()
    with _lock:
        if not _listeners:
            _take_over()
        _listeners.setdefault(thread, []).append(messages)
    try:
        np.random.seed(seed)  # noqa: NPY002
        random.seed(seed)
        yield messages
    finally:
        with _lock:
            _listeners[thread].pop()
            if not _listeners[thread]:
                del _listeners[thread]
            if not _listeners:
                _undo.close()


def _take_over() -> None:
    _undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
    _undo.callback(random.setstate, random.getstate())
    _undo.enter_context(warnings.catch_warnings(action="always"))
    for category in _HIDDEN:
        warnings.simplefilter("ignore", category)
    warnings.showwarning = _record


def _record(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    """A warning from a helper thread has no known owner, so each running fit gets it."""
    text, own = f"{category.__name__}: {message}", _listeners.get(threading.get_ident())
    for fits in [own] if own else list(_listeners.values()):
        for messages in fits[-1:]:
            if text not in messages:
                messages.append(text)

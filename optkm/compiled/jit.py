"""The package's Numba settings.

No function uses `parallel=True`: Numba's OpenMP layer kills a forked child, and its workqueue layer aborts when
called from two threads. Functions release the GIL instead, and `threads` spreads them over the cores.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit

Compiled = Callable[..., Any]

# Sums may be reordered, so that they vectorise, but infinities and NaN keep their meaning.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}, "no_cfunc_wrapper": True}


def _cached(function: Compiled, **options: Any) -> Compiled:
    compiled = njit(**_OPTIONS, **options)(function)
    with suppress(RuntimeError):  # With no writable folder, each process compiles afresh.
        compiled.enable_caching()
    return compiled


def entry(function: Compiled) -> Compiled:
    """Compile a function that Python calls. It runs without the GIL, and its machine code is kept on disk."""
    return _cached(function, nogil=True)


def brief(function: Compiled) -> Compiled:
    """Compile an entry that takes less time than handing the GIL to another thread would."""
    return _cached(function)


def inner(function: Compiled) -> Compiled:
    """Compile a function that only compiled code calls.

    It cannot allocate. In return it counts no references, which threads that share an array would fight over.
    """
    return njit(_nrt=False, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def inlined(function: Compiled) -> Compiled:
    """Paste a function into its callers. Numba optimises a callee anew at each level of calls, which takes seconds."""
    return njit(inline="always", **_OPTIONS)(function)

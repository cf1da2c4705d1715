"""Where work runs: on how many threads, and on which device."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from numbers import Integral
from typing import Any

from optkm.compiled.threads import CORES, threads_limited

accelerator: ContextVar[Any] = ContextVar("accelerator", default=None)
"""The JAX device that takes large blocks of kernel values, or None."""


def using(*, device: str | None = None, n_jobs: int | None = None) -> AbstractContextManager[None]:
    """Run all of optkm within a `with` block on these resources. None leaves a setting as it is.

    Parameters
    ----------
    device : "cpu", or "cuda" for the first GPU, or "cuda:1" for the second. A GPU needs the extra `cuda`.
    n_jobs : the most threads to use. As in joblib, -1 is all cores, and -2 is all but one.
    """
    if n_jobs is not None and not (isinstance(n_jobs, Integral) and n_jobs):
        raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
    return nullcontext() if device is None and n_jobs is None else _using(device, n_jobs)


@contextmanager
def _using(device: str | None, n_jobs: int | None) -> Iterator[None]:
    token = accelerator.set(accelerator.get() if device is None else find_device(device))
    try:
        with threads_limited(int(n_jobs if n_jobs > 0 else max(CORES + 1 + n_jobs, 1))) if n_jobs else nullcontext():
            yield
    finally:
        accelerator.reset(token)


def find_device(name: Any) -> Any:
    """The JAX device of this name, or None for the CPU."""
    kind, _, number = str(name).partition(":")
    if name == "cpu":
        return None
    if kind != "cuda" or not (number or "0").isdecimal():
        raise ValueError(f'device must be "cpu", "cuda", or a numbered GPU such as "cuda:1", not {name!r}')
    gpus = _gpus()
    if int(number or 0) >= len(gpus):
        raise RuntimeError(f"there is no device {name!r}: this machine's GPUs are numbered from 0 to {len(gpus) - 1}")
    return gpus[int(number or 0)]


def _gpus() -> list[Any]:
    advice = "run `pip install '.[cuda]'` in optkm's folder, or use device=\"cpu\""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would claim most of the GPU at once.
    try:
        import jax
    except ImportError as error:
        raise ImportError(f'device="cuda" needs JAX: {advice}') from error
    try:
        return jax.devices("cuda")
    except RuntimeError as error:
        message = f'device="cuda" needs an NVIDIA GPU, and JAX finds none. If there is one, {advice}'
        raise RuntimeError(message) from error

"""`device="cuda"` beside our own CPU path, on all cores and on two. It needs no data."""

import argparse
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
from harness import Row, synthetic
from tabulate import tabulate

import optkm
from optkm.compiled.threads import thread_count
from optkm.estimators.learned_kernel import DEFAULT_BANK
from optkm.resources import find_device
from optkm.weighting import centered_alignment

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sizes", nargs="*", type=int, default=[100_000, 1_000_000])
parser.add_argument("--features", type=int, default=20)
parser.add_argument("--two-cores-up-to", type=int, default=100_000, help="the largest size that two cores get")
options = parser.parse_args()


def jobs(n: int) -> dict[str, Callable[[], Any]]:
    """Calls whose results should not depend on the device. They must be made in order."""
    (X, y), model, some = synthetic(n, options.features), optkm.SVC(), n // 25
    return {
        "SVC.fit": lambda: model.fit(X, y).solution_.objective,
        "SVC.decision_function": lambda: model.decision_function(X),
        f"alignment of 12 kernels on {some} rows": lambda: centered_alignment(X[:some], y[:some], DEFAULT_BANK),
    }


def timed(call: Callable[[], Any], **resources: Any) -> tuple[float, Any]:
    with optkm.using(**resources):
        began = perf_counter()
        result = call()
    return perf_counter() - began, result


def compared(call: Callable[[], Any], *, on_two_cores: bool) -> Row:
    (first, _), (gpu, found), (cpu, expected) = (timed(call, device=device) for device in ("cuda", "cuda", "cpu"))
    return {
        "first GPU s": first,
        "GPU s": gpu,
        "CPU s": cpu,
        f"vs {thread_count()} cores": cpu / gpu,
        "vs 2 cores": timed(call, n_jobs=2)[0] / gpu if on_two_cores else None,
        "difference": np.max(abs(found - expected)) / np.max(abs(expected)),
    }


print(find_device("cuda").device_kind)
for call in jobs(10_000).values():  # Numba compiles here. JAX's compilation shows in the first time on the GPU.
    call()
rows = []
for n in options.sizes:
    for name, call in jobs(n).items():
        rows.append({"n": n, "work": name} | compared(call, on_two_cores=n <= options.two_cores_up_to))
        print(rows[-1], flush=True)
print(tabulate(rows, "keys", "github", floatfmt=".3g"))

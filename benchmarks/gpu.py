"""`device="cuda"` beside our own CPU path, on two cores and on all of them. It needs no data."""

import argparse
import os
from functools import partial
from time import perf_counter

from harness import synthetic
from tabulate import tabulate

import optkm
from optkm.estimators.learned_kernel import DEFAULT_BANK
from optkm.weighting import centered_alignment

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sizes", nargs="*", type=int, default=[100_000, 1_000_000])
parser.add_argument("--two-cores-up-to", type=int, default=100_000, help="the largest size that two cores get")
options = parser.parse_args()


def seconds(call: partial, **resources: object) -> float:
    with optkm.using(**resources):
        began = perf_counter()
        call()
    return perf_counter() - began


rows = []
for n in [10_000, *options.sizes]:  # The first size compiles.
    X, y = synthetic(n, 20)
    model = optkm.SVC()
    calls = {"SVC.fit": partial(model.fit, X, y), "SVC.predict": partial(model.predict, X)}
    calls[f"alignment of 12 kernels on {n // 25} rows"] = partial(
        centered_alignment, X[: n // 25], y[: n // 25], DEFAULT_BANK
    )
    for name, call in calls.items():
        first, gpu = (seconds(call, device="cuda") for _ in range(2))
        row = {
            "n": n,
            "work": name,
            "GPU s, first": first,
            "GPU s": gpu,
            f"vs {os.cpu_count()} cores": seconds(call) / gpu,
        }
        rows.append(row | {"vs 2 cores": seconds(call, n_jobs=2) / gpu if n <= options.two_cores_up_to else None})
        print(rows[-1], flush=True)
print(tabulate(rows[3:], "keys", "github", floatfmt=".3g"))

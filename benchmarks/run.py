"""Print the hardware, and each suite's ratios and gaps, as Markdown."""

import argparse
import os
import platform
from importlib.metadata import version
from pathlib import Path

from estimators import others, svc
from generic import parts, solve
from gram import gram
from llvmlite import binding
from mixtures import mixtures, mkl, pca, relief
from search import loo, search
from startup import startup
from surfaces import kernel_smooth, qsmpm, qssvm, smooth

SUITES = {
    suite.__name__: suite
    for suite in (
        svc,
        gram,
        solve,
        parts,
        others,
        mkl,
        mixtures,
        relief,
        pca,
        qsmpm,
        qssvm,
        smooth,
        kernel_smooth,
        search,
        loo,
        startup,
    )
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suites", nargs="*", default=list(SUITES), help=f"any of {', '.join(SUITES)} (default: all)")
parser.add_argument("--data", type=Path, required=True, help="a folder of NAME.csv.gz files; see docs/benchmarks.md")
options = parser.parse_args()
if not options.data.is_dir() or not set(options.suites) <= set(SUITES):
    parser.error(f"--data must be a folder, and the suites are {', '.join(SUITES)}")

vectors = [name for name in ("avx512f", "avx2", "neon") if binding.get_host_cpu_features().get(name)]
packages = "numpy", "numba", "scikit-learn", "scikit-learn-intelex", "cvxpy", "clarabel"
print(f"{os.cpu_count()} cores of {binding.get_host_cpu_name()} with {', '.join(vectors)}; {platform.system()}")
print(f"Python {platform.python_version()}, " + ", ".join(f"{name} {version(name)}" for name in packages))
for name in options.suites:
    SUITES[name](options.data)

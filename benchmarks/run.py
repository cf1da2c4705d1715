"""Print the hardware and one table of ratios, as Markdown. Each case's times and gaps go to stderr."""

import argparse
import os
import platform
from importlib.metadata import version
from pathlib import Path

from estimators import others, svc
from generic import parts, solve
from gram import gram
from harness import TABLE
from llvmlite import binding
from mixtures import mixtures, mkl, pca, relief
from numba import config
from regimes import regimes
from scale import large, limit, linear, sparse_input
from search import loo, search
from startup import startup
from surfaces import kernel_smooth, qsmpm, qssvm, smooth
from tabulate import tabulate

SUITES = {
    suite.__name__: suite
    for group in (
        (svc, others, regimes, linear, sparse_input, large, limit),
        (gram, solve, parts, mkl, mixtures, relief, pca),
        (qsmpm, qssvm, smooth, kernel_smooth, search, loo, startup),
    )
    for suite in group
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(SUITES), help=f"any of {', '.join(SUITES)} (default: all)")
    parser.add_argument(
        "--data", type=Path, required=True, help="a folder of NAME.csv.gz files; see docs/benchmarks.md"
    )
    options = parser.parse_args()
    if not options.data.is_dir() or not set(options.suites) <= set(SUITES):
        parser.error(f"--data must be a folder, and the suites are {', '.join(SUITES)}")
    packages = "numpy", "numba", "scikit-learn", "scikit-learn-intelex", "cvxpy", "clarabel"
    print(f"{os.cpu_count()} cores of {config.CPU_NAME or binding.get_host_cpu_name()}; {platform.system()}")
    print(f"Python {platform.python_version()}, " + ", ".join(f"{name} {version(name)}" for name in packages))
    table = []
    for name in options.suites:
        SUITES[name](options.data)
        table += [{"suite": name} | row for row in TABLE[len(table) :]]
    print(f"\n{tabulate(table, 'keys', 'github', floatfmt='.3g')}")


if __name__ == "__main__":
    main()

"""The time of a new process that imports a library, fits a small model and predicts."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit

from harness import race, show

SCRIPT = "from {} import SVC; import numpy as np; X = np.random.rand(200, 5); SVC().fit(X, X[:, 0] > 0.5).predict(X)"


def startup(_: Path) -> None:
    with TemporaryDirectory() as cache:
        # An installed package has its bytecode, so this checkout may write its own.
        settings = {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
        run = partial(subprocess.run, check=True, env=os.environ | settings)
        ours, peer = (partial(run, [sys.executable, "-c", SCRIPT.format(name)]) for name in ("optkm", "sklearn.svm"))
        first, times = timeit(ours, number=1), race({"ours": ours, "peer": peer})
    show("Start-up", [{"first, compiling s": first, "later s": times["ours"], "scikit-learn s": times["peer"]}])

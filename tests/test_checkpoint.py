"""Checkpoints of a comparison: nothing is lost, and nothing is stale."""

import json
import os
import signal
import subprocess
import sys
import time
from functools import partial, wraps

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

import optkm
from optkm.experiments import FitWarning, comparison
from optkm.experiments.fingerprint import fingerprint
from optkm.kernels import PNormT

compare = partial(optkm.experiments.compare, progress=False)
X, y = make_classification(90, 6, n_informative=4, n_classes=3, flip_y=0.1, random_state=0)
DATA = {"noisy": (X, y)}
TIMES = ["fit_time", "score_time"]


@pytest.fixture
def fits(monkeypatch, tmp_path):
    """How many fits a serial comparison with a checkpoint runs."""
    calls, trial = [], comparison.trial
    monkeypatch.setattr(comparison, "trial", lambda *arguments: calls.append(1) or trial(*arguments))

    def count(model=SVC(), data=(X, y), **arguments):
        calls.clear()
        compare({"model": model}, {"data": data}, checkpoint=tmp_path, **{"n_splits": 3} | arguments)
        return len(calls)

    return count


def test_only_what_changed_is_fitted_again(fits, monkeypatch):
    moved = X.copy()
    moved[45, 3] += 1e-12
    assert [fits(), fits(), fits(SVC().fit(X, y), (np.asfortranarray(X), y)), fits(n_repeats=2)] == [3, 0, 0, 3]
    changes = [{"model": SVC(C=1 + 1e-12)}, {"data": (moved, y)}, {"data": (X, (y + 1) % 3)}, {"seed": 1}]
    changes += [{"scoring": "kappa"}, {"scoring": {"accuracy": "kappa"}}, {"data": (sparse.csr_array(X), y)}]
    changes += [{"data": (pd.DataFrame(X, columns=list(names)), y)} for names in ("abcdef", "abcdeg")]
    changes += [{"model": make_pipeline(FunctionTransformer(function), SVC())} for function in (np.sin, np.cos)]
    assert [fits(**change) for change in changes + changes] == [3] * len(changes) + [0] * len(changes)
    monkeypatch.setattr(comparison, "version", lambda _: "another")
    assert fits() == 3


def test_damaged_files_and_failed_fits_are_done_again(fits, tmp_path):
    fits(n_splits=5)
    cut, altered, future, garbled, _ = sorted(tmp_path.glob("*.json"))
    cut.write_text(cut.read_text()[:40])
    altered.write_text(altered.read_text().replace('"accuracy": 0', '"accuracy": 1'))
    future.write_text(json.dumps(json.loads(future.read_text()) | {"format": 2}))
    garbled.write_bytes(b"\xff\x00\x80")
    assert [fits(n_splits=5), fits(n_splits=5)] == [4, 0]
    with pytest.warns(FitWarning):
        assert [fits(SVC(C=-1)), fits(SVC(C=-1))] == [3, 3]


def test_wrapped_and_captured_values_count_but_caches_do_not():
    def power(X, p=1):
        return X**p

    def closed(p):
        return lambda X: X**p

    for make in closed, lambda p: wraps(power)(partial(power, p=p)), lambda p: {p, "a"}, lambda p: PNormT(p):
        assert fingerprint(make(2)) == fingerprint(make(2)) != fingerprint(make(3))
    used, fresh = (optkm.losses.Rational(2, [1], [4]) for _ in range(2))
    assert used.error_constant > 0
    assert fingerprint(used) == fingerprint(fresh)
    drawn, undrawn = stats.loguniform(1, 9), stats.loguniform(1, 9)
    drawn.random_state = 1
    assert fingerprint(drawn) == fingerprint(undrawn) != fingerprint(stats.loguniform(1, 8))
    with pytest.raises(TypeError, match="cannot tell whether"):
        fingerprint(closed(value for value in "ab"))


HELPERS = """
import functools, numba
from sklearn.dummy import DummyClassifier

def inner(X): return X * VALUE
def outer(X): return inner(X)
def late(X): return X + VALUE
@functools.cache
def cached(): return VALUE
@numba.njit
def compiled(x): return x * VALUE
class Base(DummyClassifier):
    @property
    def factor(self): return VALUE
class Derived(Base): pass
"""

SCRIPT = """
import sys
from dataclasses import dataclass
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
import helpers, optkm
from optkm.experiments import compare
from optkm.kernels import RBF, DistanceKernel, Kernel

class Mine(optkm.Classifier):
    kernel: Kernel = RBF()
    C: float | None = 1.0
    def formulate(self, data):
        return optkm.problems.SVMDual(data.X, data.y, self.kernel, VALUE * self.C)

@dataclass(frozen=True)
class Cauchy(DistanceKernel):
    def profile(self, distance): return 1 / (VALUE + distance)

SCALE = VALUE
def closure(factor): return lambda X: factor * X
def importing(X):
    from helpers import late
    return late(X)

functions = {
    "lambda": lambda X: X * VALUE, "closure": closure(VALUE), "global": lambda X: X * SCALE,
    "module": lambda X: helpers.outer(X), "imported": helpers.outer, "import inside": importing,
    "cached": lambda X: X * helpers.cached(), "compiled": lambda X: X if len(X) else helpers.compiled(X),
    "default": lambda X, factor=VALUE: X * factor,
    "unchanged": lambda X: X if "a" in {"a", "b", "c", "d"} else None,
}
models = {name: make_pipeline(FunctionTransformer(f), DummyClassifier()) for name, f in functions.items()}
models |= {"formulate": Mine(), "kernel": optkm.SVC(kernel=Cauchy()), "base": helpers.Derived()}
results = compare(models, {"iris": load_iris(return_X_y=True)}, n_splits=2, checkpoint="saved", progress=False)
assert results.error.isna().all() and "matplotlib" not in sys.modules
print(results.groupby("model").fit_time.sum().to_json(double_precision=15))
"""


RUNNER = """
import runpy, sys
for folder in sys.argv[1:]:
    sys.modules.pop("helpers", None)
    sys.path[0] = folder
    runpy.run_path(f"{folder}/script.py", run_name="__main__")
"""


def test_a_new_process_reuses_unchanged_code_and_never_changed_code(tmp_path):
    for folder, value, comment in ("first", "2", ""), ("same", "2", "# Every line moves down."), ("changed", "3", ""):
        (tmp_path / folder).mkdir()
        for name, text in ("helpers.py", HELPERS), ("script.py", SCRIPT):
            (tmp_path / folder / name).write_text(comment + "\n" * len(comment) + text.replace("VALUE", value))

    def fit_times(*folders):
        environment = os.environ | {"PYTHONHASHSEED": str(len(folders))}
        printed = subprocess.check_output([sys.executable, "-c", RUNNER, *folders], cwd=tmp_path, env=environment)
        return map(json.loads, printed.splitlines())

    first, same, changed = *fit_times("first"), *fit_times("same", "changed")
    assert same == first
    assert [name for name in first if changed[name] == first[name]] == ["unchanged"]


KILLED = """
import os, time
from sklearn.datasets import load_wine
from sklearn.tree import ExtraTreeClassifier
from optkm.experiments import compare

def accuracy(model, X, y):
    with open("log", "a") as log:
        log.write(".")
    if os.path.exists("hang") and os.path.getsize("log") > 4:
        time.sleep(60)
    return model.score(X, y)

def run(**arguments):
    data = {"wine": load_wine(return_X_y=True)}
    return compare({"tree": ExtraTreeClassifier()}, data, scoring=accuracy, n_repeats=2, progress=False, **arguments)
"""


def test_a_killed_run_resumes_without_loss(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log, hang = tmp_path / "log", tmp_path / "hang"
    log.touch()
    hang.touch()
    with subprocess.Popen([sys.executable, "-c", KILLED + "run(checkpoint='saved')"]) as process:
        while process.poll() is None and log.stat().st_size < 5:
            time.sleep(0.02)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    hang.unlink()
    exec(KILLED, script := {"__name__": "__main__"})
    resumed = script["run"](checkpoint="saved")
    assert log.stat().st_size == 5 + 6  # Four had finished, and the fifth was cut short.
    assert resumed.accuracy.equals(script["run"]().accuracy)

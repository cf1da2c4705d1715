from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.preprocessing import scale

from optkm.cli import declared
from optkm.compiled.blas import single_blas
from optkm.kernels import RBF, Linear, PNormT
from optkm.solvers import Solver

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=3000)
settings.load_profile("seeded")


@pytest.fixture
def unbatched(monkeypatch):
    """Small fits take the route of those with a start or a limit, so that their steps can be compared."""
    monkeypatch.setattr("optkm.estimators.batched.Batched._solve_together", lambda *_: None)


@pytest.fixture
def quiet_blas():
    """On small matrices and busy cores, the threads of BLAS would spend most of a test waiting for each other."""
    with single_blas:
        yield


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parent.parent


@pytest.fixture(scope="session")
def libsvm(root):
    return next(solver for solver in declared(root / "solvers", Solver).values() if solver.name == "libsvm")


@pytest.fixture(scope="session")
def i2():
    """Versicolor against virginica, standardised, with three kernels."""
    X, y = scale(load_iris().data[50:]), np.repeat([1.0, -1.0], 50)
    return SimpleNamespace(X=X, y=y, Kt=PNormT(), Kr=RBF(0.25), Kl=0.25 * Linear())


@pytest.fixture(scope="session")
def wine():
    X, y = load_wine(return_X_y=True)
    return scale(X), y


@pytest.fixture(scope="session")
def cancer():
    X, y = load_breast_cancer(return_X_y=True)
    return scale(X), y


@pytest.fixture(scope="session")
def noisy():
    """Enough overlapping samples that the solver works on one part of them at a time."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 5))
    return X, np.where(X[:, 0] * X[:, 1] + X[:, 2] + 0.7 * rng.standard_normal(len(X)) > 0, 1.0, -1.0)

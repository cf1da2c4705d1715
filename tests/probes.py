"""Ways to look at a fit that several test files share."""

import tracemalloc

import numpy as np


def values(model, X):
    """The real numbers that an estimator's predictions come from."""
    return next(getattr(model, m) for m in ("decision_function", "transform", "predict") if hasattr(model, m))(X)


def solutions(model):
    return model.solution_ if isinstance(model.solution_, tuple) else [model.solution_]


def assert_same_optimum(a, b, tol):
    """Both solutions bracket their optimum to `tol`, and the brackets meet."""
    assert a.status == b.status == "optimal"
    assert max(a.gap, b.gap) <= tol
    assert max(a.lower, b.lower) <= min(a.upper, b.upper) + a.roundoff + b.roundoff


def peak(function, *arguments):
    """The most bytes that a call holds at a time. Loading compiled code would count, so load it beforehand."""
    tracemalloc.start()
    try:
        function(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def curved(n, d=4, classes=2, noise=0.3):
    """Overlapping classes of equal sizes, which no plane separates."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d))
    score = X[:, 0] * X[:, 1] + X[:, 2] + noise * rng.standard_normal(n)
    return X, score.argsort().argsort() * classes // n

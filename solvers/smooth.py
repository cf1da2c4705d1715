"""LIBLINEAR and SciPy's L-BFGS-B, as optkm solvers of the smooth SVM."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize
from sklearn.svm import LinearSVC

from optkm.losses import smoothing
from optkm.problems import Point, Problem, SmoothSVM
from optkm.solvers import Run


class Liblinear:
    """Its trust-region Newton method on the squared hinge. It penalises the bias too."""

    name = "liblinear"

    def objection(self, problem: Problem) -> str | None:
        exact = isinstance(problem, SmoothSVM) and problem.smoothing == smoothing("exact") and problem.kernel is None
        return None if exact else 'this adapter gives it only the linear smooth SVM with smoothing="exact"'

    def candidates(self, problem: SmoothSVM, run: Run) -> Iterator[Point]:
        X, kept = problem.samples.table.X[problem.samples.index[problem.kept]], problem.kept
        for tol in run.tol, run.tol**2:  # Its tolerance is on the gradient, not on the gap.
            model = LinearSVC(dual=False, C=problem.C / 2, tol=tol)
            model.fit(X, problem.y[kept], sample_weight=problem.sample_weight[kept])
            run.iterations += model.n_iter_
            yield {"w": model.coef_[0], "b": model.intercept_[0]}


class LBFGSB:
    name = "l-bfgs-b"

    def objection(self, problem: Problem) -> str | None:
        return None if isinstance(problem, SmoothSVM) else "this adapter gives it only smooth SVMs"

    def candidates(self, problem: SmoothSVM, run: Run) -> Iterator[Point]:
        form, recover, _ = problem.lower()

        def value_and_gradient(u: np.ndarray) -> tuple[float, np.ndarray]:
            return form.at(u).value, form.at(u).gradient

        options = {"ftol": 0, "gtol": 0, "maxiter": int(min(run.iterations_left, 10_000))}
        result = minimize(value_and_gradient, np.zeros(form.design.width), jac=True, method="L-BFGS-B", options=options)
        run.iterations += result.nit
        yield recover(result.x)


liblinear, lbfgsb = Liblinear(), LBFGSB()

"""What version 0.1.0 pickled still loads, and means the same."""

import gzip
import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from probes import assert_same_optimum
from sklearn.base import clone

import optkm

pytestmark = pytest.mark.usefixtures("quiet_blas")

X, y, MODELS, PROBLEMS = pickle.loads(gzip.decompress((Path(__file__).parent / "stored_0.1.0.pickle.gz").read_bytes()))


@pytest.mark.parametrize(("model", "method", "expected"), MODELS, ids=[type(entry[0]).__name__ for entry in MODELS])
def test_an_estimator_predicts_prints_and_refits(model, method, expected):
    copy = pickle.loads(pickle.dumps(model))
    for loaded in model, copy:
        assert_allclose(getattr(loaded, method)(X), expected, 0, 1e-13)
    assert repr(clone(model)) == repr(model)
    assert model.solution_.status == "optimal"
    for refitted in clone(model), copy.set_params(warm_start=True):
        # Two fits to a gap of 1e-4 may differ by its root.
        assert_allclose(getattr(refitted.fit(X, y), method)(X), expected, 0, 1e-2)


@pytest.mark.parametrize(("problem", "solution"), PROBLEMS, ids=["rbf", "linear"])
def test_a_problem_confirms_its_solution_and_can_be_solved_again(problem, solution):
    assert problem.certify(solution).upper == pytest.approx(solution.upper, rel=1e-13)
    assert_same_optimum(solution, again := optkm.solve(problem, "clarabel"), 1e-6)
    assert_allclose(problem.decision_function(solution, X), problem.decision_function(again, X), 0, 1e-2)

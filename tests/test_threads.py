"""Limits on threads are kept, and no number of threads, callers or processes changes a result."""

import multiprocessing
import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from probes import assert_same_optimum, curved, solutions, values
from scipy import sparse
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

import optkm
from optkm.compiled import blas, threads
from optkm.compiled.blas import single_blas
from optkm.compiled.threads import CORES, parallel_map, thread_count
from optkm.kernels import RBF, LowRank
from optkm.problems import SVMDual

pytestmark = pytest.mark.skipif(thread_count() < 2, reason="one thread is all there is")
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")

X, y = curved(900, classes=3)
WIDE = curved(500, 210)[0]
SPARSE = sparse.random_array((900, 900), density=0.02, format="csr", rng=0)


def blas_threads():
    libraries = (library for library in threadpool_info() if library.get("threading_layer") != "disabled")
    return {library["num_threads"] for library in libraries if library["user_api"] == "blas"}


@pytest.fixture
def helpers(monkeypatch):
    """An entry for each time that a further thread is asked to help."""
    asked, pool = [], threads._pool
    monkeypatch.setattr(threads, "_pool", lambda process: asked.append(process) or pool(process))
    return asked


USES = {
    "fit": lambda **jobs: optkm.SVC(**jobs).fit(X, y).predict(X),
    "probability": lambda **jobs: optkm.SVC(probability=True, **jobs).fit(X, y).predict_proba(X),
    "solve": lambda **jobs: optkm.solve(SVMDual(X, y == 1), **jobs),
    "mixture": lambda **jobs: optkm.MultiKernelSVC(**jobs).fit(X[:300], y[:300]),
    "components": lambda **jobs: optkm.KernelPCA(2, kernel="rbf", **jobs).fit(X).transform(X),
    "relief": lambda **jobs: optkm.ReliefF(**jobs).fit(X, y),
    "search": lambda **jobs: optkm.GridSearchCV(optkm.SVC(), {"gamma": [0.1, 1]}, cv=2, **jobs).fit(X, y),
    "searched": lambda **jobs: optkm.GridSearchCV(optkm.SVC(**jobs), {"gamma": [0.1, 1]}, cv=2).fit(X, y),
    "search_by_fits": lambda **jobs: optkm.GridSearchCV(optkm.NuSVC(), {"nu": [0.5]}, cv=2, **jobs).fit(X, y),
    "leave_one_out": lambda **jobs: optkm.leave_one_out(optkm.SVC(gamma=0.3, **jobs), X[:99], y[:99]),
    "path": lambda **jobs: optkm.regularization_path(optkm.SVC(**jobs), X, y, [1, 2]),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_one_thread_means_one_thread(use, helpers):
    before = blas_threads()
    use(n_jobs=1)
    for limit in lambda: optkm.using(n_jobs=1), lambda: threadpool_limits(1):
        with limit():
            use()
    assert not helpers
    assert blas_threads() == before
    with single_blas:
        use()
    assert helpers


def test_limits_nest_and_the_least_holds():
    before, count = blas_threads(), thread_count()
    with optkm.using(n_jobs=1), optkm.using(n_jobs=-1):
        assert (thread_count(), blas_threads()) == (1, {1})
    with optkm.using(n_jobs=2):
        with threadpool_limits(1, "blas"):
            with single_blas:
                pass
            assert (thread_count(), blas_threads()) == (1, {1})
        assert (thread_count(), blas_threads()) == (2, {2})
    with optkm.using(n_jobs=-CORES - 5):
        assert thread_count() == 1
    assert (thread_count(), blas_threads()) == (count, before)


def test_a_limit_ends_with_the_last_thread_that_holds_it_whichever_began():
    before = blas_threads()
    with ThreadPoolExecutor(1) as other:
        other.submit(single_blas.__enter__).result()
        with single_blas:
            other.submit(single_blas.__exit__).result()
            assert blas_threads() == {1}
        assert blas_threads() == before


def test_a_blas_that_was_built_without_threads_sets_no_limit():
    count = thread_count()
    pytest.importorskip("scs")
    blas._libraries.cache_clear()
    assert thread_count() == count


@pytest.mark.parametrize("n_jobs", [0, 1.5, "all"])
def test_a_meaningless_number_is_refused(n_jobs):
    with pytest.raises(ValueError, match="n_jobs"):
        optkm.SVC(n_jobs=n_jobs).fit(X, y)


def test_a_failure_lifts_the_limit():
    before = blas_threads()
    with pytest.raises(ValueError, match="NaN"):
        optkm.SVC(n_jobs=1).fit(X * np.nan, y)
    assert blas_threads() == before


def test_a_limited_search_still_needs_no_fits(monkeypatch):
    monkeypatch.setattr(optkm.SVC, "fit", lambda *_: pytest.fail("it was fitted"))
    optkm.GridSearchCV(optkm.SVC(n_jobs=1), {"C": [1, 2]}, cv=2, refit=False, error_score="raise").fit(X, y)


def test_the_workers_of_joblib_share_the_cores():
    counts = joblib.Parallel(2)(joblib.delayed(thread_count)() for _ in range(2))
    assert max(counts) <= max(joblib.cpu_count() // 2, 1)


def test_a_helper_makes_way_when_callers_fill_the_cores(monkeypatch):
    monkeypatch.setattr(threads, "_busy", set(range(CORES)))
    assert set(parallel_map(lambda _: (np.sort(WIDE), threading.get_ident())[1], range(20))) == {threading.get_ident()}


FITS = [
    *((optkm.SVC(), A) for A in (X, WIDE, SPARSE)),
    *((optkm.SVC(kernel=kernel), X) for kernel in ("linear", LowRank(RBF(), 30))),
    (optkm.SmoothSVC(kernel="rbf", basis=99), X),
]


@pytest.mark.usefixtures("quiet_blas")
@pytest.mark.parametrize(("model", "A"), FITS, ids=["tiled", "wide", "sparse", "linear", "low_rank", "smooth"])
def test_any_number_of_threads_reaches_the_optimum(model, A):
    one, all_ = (clone(model).set_params(n_jobs=n, tol=1e-7).fit(A, y[: A.shape[0]] == 0) for n in (1, None))
    for a, b in zip(solutions(one), solutions(all_), strict=True):
        assert_same_optimum(a, b, 1e-7)
    assert_allclose(values(one, A), values(one.set_params(n_jobs=None), A), 0, 1e-11)


def test_many_callers_at_once_get_what_each_would_alone():
    before, shared = blas_threads(), optkm.SVC().fit(SPARSE, y)

    def call(number):
        model, A = FITS[number % 3]
        model = clone(model).set_params(n_jobs=[None, 1][number % 2]).fit(A[:300], y[:300])
        return model.solution_.objective, shared.decision_function(SPARSE[:300])

    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(call, range(12)))
    for number, (objective, scores) in enumerate(together[:6]):
        alone = call(number)
        assert objective == pytest.approx(alone[0], rel=1e-4)
        assert_allclose(scores, alone[1], 0, 1e-12)
    assert blas_threads() == before


def fit_and_count():
    return optkm.SVC().fit(X, y).solution_.objective, thread_count(), blas_threads()


@forks
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_works_and_is_free_of_the_limits_of_other_threads():
    objective, *counts = fit_and_count()
    inside, done = threading.Event(), threading.Event()

    def hold():
        with optkm.using(n_jobs=1):
            inside.set()
            done.wait()

    (holder := threading.Thread(target=hold)).start()
    try:
        inside.wait()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            theirs, *their_counts = pool.apply_async(fit_and_count).get(120)
    finally:
        done.set()
        holder.join()
    assert theirs == pytest.approx(objective, rel=1e-4)
    assert their_counts == counts


def test_an_inner_map_frees_its_arrays_while_the_pool_is_still_busy():
    together = threading.Barrier(thread_count(), timeout=30)

    def outer(_):
        together.wait()
        gone = weakref.ref(array := np.zeros(2))
        parallel_map(array.item, range(2))
        del array
        freed = gone() is None
        together.wait()
        return freed

    assert all(parallel_map(outer, range(thread_count())))

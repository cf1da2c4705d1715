"""The long sweep's recheck can fail, and the cases that it has caught stay right."""

import importlib
from dataclasses import replace

import pytest

from optkm.estimators import batched


@pytest.fixture
def sweep(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "benchmarks")
    return importlib.import_module("sweep")


def status(sweep, model, seed, solver="auto"):
    return sweep.judge(getattr(sweep, model), sweep.Case(seed), solver, seconds=20)[0]


@pytest.mark.parametrize(
    ("model", "seed", "solver"),
    [
        ("kernel_mpm", 6954, "clarabel"),  # The means are equal but for rounding.
        ("kernel_mpm", 540, "auto"),  # K w cancels.
        ("kernel_mpm", 4635, "auto"),  # The ridge is below the rounding of the covariances.
        ("qsmpm", 9695, "auto"),  # Outliers make terms seem dependent.
        ("qsmpm", 7399, "auto"),  # The square of a two-valued feature, far from the origin, is constant.
        ("smooth_svm", 9558, "auto"),  # Only rounding keeps the samples from paying.
        ("smooth_svm", 8490, "auto"),  # The same, in the smoothing's tail.
        ("alignment", 563, "auto"),  # One class has nearly all the weight, so centring cancels.
        ("alignment", 30971, "auto"),  # The slope of a kernel without weight is all rounding.
        ("fuzzy_svm", 30843, "auto"),  # Many explicit features have one sign.
        ("kernel_mpm", 28238, "clarabel"),  # Only rounding makes the guarantee seem vacuous.
        ("hard_margin", 39890, "auto"),  # The kernel is too flat to show that the classes are separable.
        ("hard_margin", 44042, "auto"),  # The same, with an offset.
        ("kernel_pca", 1171, "auto"),  # The points differ by less than K shows.
        ("svr", 5348, "auto"),  # The bias is near 1e9.
    ],
)
def test_no_certificate_claims_what_rounding_hides(sweep, model, seed, solver):
    assert status(sweep, model, seed, solver) in ("optimal", "stalled")


def test_descents_of_one_round_each_still_hand_over(sweep):
    assert sweep.outcome(19703, "auto", seconds=20)["status"] in ("optimal", "stalled", "refused")


def test_a_planted_bound_is_caught_in_every_model(sweep):
    for model in sweep.MODELS:
        case = sweep.Case(63)
        problem, check = model(case)
        solution, values, _ = sweep.solved(case, problem, "auto", 20)
        bracket = check(solution)
        assert sweep.objection(solution, bracket, values, case.tol) is None
        for shift in -1e-3, 1e-3:
            move, true = shift * abs(solution.upper), solution.certificate
            false = replace(solution, certificate=replace(true, lower=true.lower + move, upper=true.upper + move))
            assert sweep.objection(false, bracket, values, case.tol), model


@pytest.mark.parametrize("route", ["solve_batch", "solve_in_lockstep"])
def test_a_batch_that_stops_early_and_hides_its_gap_is_caught(sweep, monkeypatch, route):
    def lying(*arguments, honest=getattr(batched, route)):
        answers = honest(*arguments[:-1], 0.3)
        answers.outcome.gap[:] = 0
        return answers

    monkeypatch.setattr(batched, route, lying)
    assert any(status(sweep, "svc_pairs", seed) == "WRONG" for seed in range(40))

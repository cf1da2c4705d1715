"""Small random problems of every model at extreme scales, with each certificate rechecked by `recheck.py`.

    python benchmarks/sweep.py --count 10000 --log sweep.jsonl

A seed decides its problem, so `--seed 123 --count 1 --verbose` repeats one. Seeds that are in the log are not run
again. The exit status is 1 if any case ends in a fault.
"""

import argparse
import json
import re
import signal
import sys
import warnings
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import recheck
from sklearn.exceptions import ConvergenceWarning
from tabulate import tabulate

import optkm
from optkm import kernels, losses, problems
from optkm.solvers import SolverError

FAULTS = "WRONG", "CRASH", "HUNG"
REFUSALS = "overflow", "raise nu", "nu is infeasible", "surround the origin", "likely cause"

LOSSES = {
    "hinge": losses.Hinge(),
    "squared hinge": losses.SquaredHinge(),
    "pinball": losses.Pinball(0.3),
    "huberized": losses.HuberizedHinge(0.5),
    "squared": losses.Squared(),
    "quantile": losses.Quantile(0.75),
    "epsilon": losses.EpsilonInsensitive(0.1),
    "huber": losses.Huber(1.0),
}
DISTORTIONS = {
    "plain": lambda X, case: X,
    "scaled": lambda X, case: X * case.power("by", -6, 6),
    "one feature scaled": lambda X, case: np.c_[X[:, :1] * case.power("by", -6, 6), X[:, 1:]],
    "offset": lambda X, case: X + case.power("by", 2, 8),
    "outliers": lambda X, case: np.r_[X[:-2], X[-2:] * case.power("by", 2, 6)],
    "repeated rows": lambda X, case: X[case.rng.integers(0, 1 + len(X) // 2, len(X))],
    "equal rows": lambda X, case: X[[0] * len(X)],
    "constant feature": lambda X, case: np.c_[X, np.full(len(X), case.power("at", 0, 8))],
    "integers": lambda X, case: X.round(),
}


class Case:
    """The data that a seed stands for, and the draws of a model's settings, which `notes` records."""

    def __init__(self, seed):
        self.rng, self.notes = np.random.default_rng(seed), {}
        n, d = self.choice("n", [2, 3, 6, 12, 20, 30, 40]), self.choice("d", [1, 2, 2, 3, 3, 5, 5, 50])
        X, noise = self.rng.normal(size=(n, d)), self.choice("noise", [0, 0.5, 3]) * self.rng.normal(size=n)
        self.targets = X[:, 0] + X[:, -1] ** 2 / 2 + noise
        self.y = np.where(self.targets > np.quantile(self.targets, self.choice("share", [0.5, 0.5, 0.9])), 1.0, -1.0)
        self.X = DISTORTIONS[self.choice("data", [*DISTORTIONS, "scaled", "offset"])](X, self)
        if self.choice("float32", [False] * 7 + [True]):
            self.X = self.X.astype(np.float32).astype(float)
        self.weight = 10 ** (self.choice("weights", [0, 0, 1, 3]) * self.rng.uniform(-1, 1, n))
        self.C = self.power("C", *self.choice("", [(-2, 2), (-10, 10)]))
        self.tol = self.choice("tol", [1e-4, 1e-6])
        self.pair = None

    def choice(self, name, options):
        value = self.notes[name] = options[self.rng.integers(len(options))]
        self.notes.pop("", None)
        return value

    def power(self, name, low, high):
        self.notes[name] = float(f"{10 ** self.rng.uniform(low, high):.2g}")
        return self.notes[name]

    def kernel(self, name="kernel"):
        """A kernel for optkm, and the same one on the data for the check."""
        kind = self.choice(name, ["linear", "linear", "rbf", "rbf", "laplacian", "t", "poly"])
        gamma = self.power(f"{name} gamma", *self.choice("", [(-2, 1), (-2, 1), (-12, 12)]))
        degree, coef0, p, v = 2 if self.X.shape[1] > 6 else self.choice("", [2, 3]), self.choice("", [0, 1]), 1.5, 0.7
        ours, theirs = {
            "linear": (kernels.Linear(), ("poly", 1, 1, 0)),
            "poly": (kernels.Polynomial(degree, gamma, coef0), ("poly", degree, gamma, coef0)),
            "rbf": (kernels.RBF(gamma), ("exp", gamma, 2, 2)),
            "laplacian": (kernels.Laplacian(gamma), ("exp", gamma, 2, 1)),
            "t": (kernels.PNormT(p, v), ("t", p, v)),
        }[kind]
        self.notes[name] = repr(ours)
        del self.notes[f"{name} gamma"]
        return ours, recheck.Space(theirs, self.X)

    def kernels(self):
        return zip(*(self.kernel(f"kernel {k}") for k in range(3)), strict=True)

    def training_set(self):
        """X, y and the weights. If the case is a `pair` of three classes, the third lies beyond the first."""
        if self.pair is None:
            return self.X, self.y, self.weight
        positive, negative, third = [(0, 1, 2), (0, 2, 1), (1, 2, 0)][self.pair]
        labels, some = np.where(self.y > 0, positive, negative), slice(len(self.y) // 2)
        blend, weight = (2 * self.X - self.X[::-1])[some], np.full(len(self.y), self.weight.mean())[some]
        return np.r_[self.X, blend], np.r_[labels, np.full(len(blend), third)], np.r_[self.weight, weight]

    def narrow(self):
        """For a model whose size is quadratic in the number of features."""
        self.X = self.X[:, :6]
        return self.X


# Each model gives its problem, or an estimator, and a function that rechecks a solution.


def _svm_check(case, space, cost):
    return lambda s: recheck.risk(space, case.y, cost, case.y * s.alpha, s.b, s.get("coef"))


def svm(case):
    kernel, space = case.kernel()
    return problems.SVMDual(case.X, case.y, kernel, case.C, case.weight), _svm_check(case, space, case.C * case.weight)


def svc(case):
    kernel, space = case.kernel()
    return optkm.SVC(kernel=kernel, C=case.C), _svm_check(case, space, case.C * case.weight)


def svr(case):
    (kernel, space), cost = case.kernel(), case.C * case.weight
    case.y = case.targets * case.choice("targets", [1, 1, 1e-3, 1e6]) + case.choice("level", [0, 0, 1e4, 1e9])

    def check(s):
        return recheck.risk(space, case.y, cost, s.beta, s.b, s.get("coef"), "epsilon")

    return optkm.SVR(kernel=kernel, C=case.C), check


def _among_three_classes(case, model):
    """The case as one pair of classes, for a batch of three tasks. With little memory they run in lockstep."""
    order = (-case.y).argsort(kind="stable")
    case.X, case.y, case.weight = case.X[order], case.y[order], case.weight[order]
    case.pair, (estimator, check) = case.choice("pair", [0, 1, 2]), model(case)
    megabytes = 16 * len(case.y) ** 2 / 2**20 if case.choice("little memory", [False, True]) else 200
    return estimator.set_params(decision_function_shape="ovo", cache_size=megabytes), check


def svc_pairs(case):
    return _among_three_classes(case, svc)


def nu_svc_pairs(case):
    return _among_three_classes(case, nu_svc)


def fuzzy_svm(case):
    kernel, space = case.kernel()
    problem = problems.FuzzySVM(case.X, case.y, kernel, case.C, sample_weight=case.weight)
    return problem, _svm_check(case, space, case.C * case.weight * problem.membership)


def hard_margin(case):
    kernel, space = case.kernel()

    def check(s):
        clash = recheck.shared_weight(case.X, case.y, 1.0) > 0
        if s.status == "infeasible" and (clash or recheck.hulls_meet(space, case.X, case.y, case.y * s.alpha)):
            return recheck.Bracket(np.inf, np.inf)
        return recheck.hard_margin(space, case.y, s.alpha, s.b, s.get("coef"))

    return problems.SVMDual(case.X, case.y, kernel, np.inf), check


def kernel_risk(case):
    (kernel, space), loss = case.kernel(), case.choice("loss", list(LOSSES))
    bias, cost = case.choice("bias", ["free", "free", "penalized", "none"]), case.C * case.weight
    y = case.y if loss in recheck.ON_MARGIN else case.targets * case.choice("targets", [1, 1, 1e-3, 1e6])
    problem = problems.KernelRisk(case.X, y, LOSSES[loss], kernel, case.C, case.weight, bias)
    return problem, lambda s: recheck.risk(space, y, cost, s.beta, s.b, s.get("coef"), loss, bias)


def _nu(case, y):
    kernel, space = case.kernel()
    most = min(case.weight[y == side].sum() for side in set(y)) * len(set(y)) / case.weight.sum()
    nu = case.choice("share of the largest nu", [0.05, 0.5, 0.9]) * most

    def check(s):
        clash = recheck.shared_weight(case.X, y, case.weight) >= nu * case.weight.sum() / 2
        if s.upper == 0 and (clash or recheck.hulls_meet(space, case.X, y, y * s.alpha)):
            return recheck.Bracket(0, 0)
        return recheck.nu_machine(space, y, case.weight, nu, s.alpha, s.get("b", 0), s.rho, s.get("coef"))

    return kernel, nu, check


def nu_svm(case):
    kernel, nu, check = _nu(case, case.y)
    return problems.NuSVMDual(case.X, case.y, kernel, nu, case.weight), check


def nu_svc(case):
    kernel, nu, check = _nu(case, case.y)
    return optkm.NuSVC(kernel=kernel, nu=nu), check


def one_class(case):
    kernel, nu, check = _nu(case, abs(case.y))
    return problems.OneClassDual(case.X, kernel, nu, case.weight), check


def one_class_svm(case):
    kernel, nu, check = _nu(case, abs(case.y))
    return optkm.OneClassSVM(kernel=kernel, nu=nu), check


def margin_mkl(case):
    (some, spaces), p, cost = case.kernels(), case.choice("norm", [1, 2]), case.C * case.weight
    problem = problems.MultiKernelDual(case.X, case.y, some, case.C, norm=p, sample_weight=case.weight)
    for kernel, space in zip(problem.kernels, spaces, strict=True):
        if isinstance(kernel, kernels.Standardized):  # The bias is that of the problem's kernels, about their centre.
            space.F = space.F - kernel.scaling.centre
    return problem, lambda s: recheck.margin_mixture(spaces, case.y, cost, p, s.weights, s.beta, s.dual, s.b)


def easy_mkl(case):
    (some, spaces), lam = case.kernels(), case.choice("lam", [0.01, 0.5, 0.99])
    problem = problems.EasyMKL(case.X, case.y, some, lam, case.weight)
    return problem, lambda s: recheck.easy_mixture(spaces, case.y, case.weight, lam, s.gamma)


def alignment(case):
    some, spaces = case.kernels()
    problem = problems.Alignment(case.X, case.y, some, case.weight)

    def check(s):
        constant = re.search(r"The kernels (.*) are constant", s.message)  # They are left out, and the message says so.
        kept = [k for k in range(3) if not (constant and k in json.loads(constant[1]))]
        return recheck.alignment([spaces[k] for k in kept], case.y, case.weight, s.u[kept])

    return problem, check


def polarization(case):
    ps = 1, 1.5, 2
    problem = problems.Polarization(case.X, case.y, [kernels.PNormT(p) for p in ps], sample_weight=case.weight)
    return problem, lambda s: recheck.polarization(case.X, case.y, case.weight, ps, s.weights, s.parameters)


def _minimax_check(case, Z, ridge, sparsity=0):
    deviation = recheck.standardised(Z, case.weight)[1]
    return lambda s: recheck.minimax(Z, case.y, case.weight, np.diag(ridge * deviation**2), s.w, sparsity * deviation)


def _ridge(case):
    return case.choice("ridge", [0, 1e-8, 1e-3, 1e-3, 1, 1, 1e8])


def _lifted(case):
    return recheck.lift(recheck.standardised(case.narrow(), case.weight)[0])


def mpm(case):
    ridge, Z = _ridge(case), case.X.astype(recheck.LONG)
    return problems.MPM(case.X, case.y, None, ridge, case.weight), _minimax_check(case, Z, ridge)


def kernel_mpm(case):
    (kernel, space), ridge = case.kernel(), _ridge(case)
    problem = problems.MPM(case.X, case.y, kernel, ridge, case.weight)

    def check(s):
        if s.status == "vacuous" and not ridge and space.F is None and not recheck.hulls_meet(space, case.X, case.y, 0):
            return recheck.Bracket(0, 0)  # A strictly definite kernel can fit the labels exactly.
        return recheck.minimax(space.K, case.y, case.weight, ridge * space.K, s.w)

    return problem, check


def qsmpm(case):
    ridge, Z = _ridge(case), _lifted(case)
    return problems.QSMPM(case.X, case.y, ridge, case.weight), _minimax_check(case, Z, ridge)


def sparse_mpm(case):
    ridge, Z, sparsity = _ridge(case), _lifted(case), case.power("sparsity", -4, 2)
    problem = problems.SparseMPM(case.X, case.y, sparsity, ridge, case.weight, select="terms")
    return problem, _minimax_check(case, Z, ridge, sparsity)


def qssvm(case):
    problem, cost = problems.QSSVM(X := case.narrow(), case.y, case.C, case.weight), case.C * case.weight
    return problem, lambda s: recheck.quadratic_surface(X, case.y, case.weight, cost, s.alpha, problem.function(s))


def smooth_svm(case):
    smoothing, k = case.choice("smoothing", list(recheck.KINKS)), case.choice("k", [1, 10, 1000])
    kernel, space = case.kernel() if case.choice("", [False, True]) else (None, None)
    Z, basis = (space.K, np.arange(len(case.y))) if kernel else (case.X, None)
    problem = problems.SmoothSVM(case.X, case.y, smoothing, k, case.C, kernel, case.weight, basis)
    return problem, lambda s: recheck.smooth_risk(Z, case.y, case.C * case.weight, smoothing, k, np.append(s.w, s.b))


def kernel_pca(case):
    case.X = case.X[:12]  # The semidefinite form is slow.
    kernel, space = case.kernel()
    return problems.PrincipalComponents(case.X, kernel, 2), lambda s: recheck.components(space, s.vectors)


MODELS = [
    *(svm, svc, hard_margin, fuzzy_svm, kernel_risk, kernel_risk, nu_svm, nu_svc, one_class, margin_mkl, easy_mkl),
    *(alignment, polarization, mpm, kernel_mpm, qsmpm, sparse_mpm, qssvm, smooth_svm, kernel_pca),
    *(svr, one_class_svm, svc_pairs, nu_svc_pairs),
]


def solved(case, model, solver, seconds):
    """The solution, a way to get the fitted function's values at the samples, and the worst status of any task."""
    if isinstance(model, problems.Problem):
        solution = optkm.solve(model, solver, tol=case.tol, max_time=seconds)
        return solution, lambda: model.decision_function(solution, case.X), solution.status
    model.set_params(solver=solver, tol=case.tol).fit(*case.training_set())  # A limit would turn batching off.
    case.notes["batched"] = not isinstance(model._solutions, list)  # Compiled code certified every task.
    values, every = getattr(model, "decision_function", model.predict), model.solution_
    if case.pair is None:
        return every, lambda: values(case.X), every.status
    return every[case.pair], lambda: values(case.X)[:, case.pair], every.status


def objection(solution, bracket, values, tol):
    """What the recheck has against a certificate, or None. Bounds may be off by their roundoff and a tenth of tol."""
    lower, upper = float(bracket.lower), float(bracket.upper)
    told = f"it claims [{solution.lower:.12g}, {solution.upper:.12g}] ± {solution.roundoff:.1e}, "
    told += f"and the recheck has [{lower:.12g}, {upper:.12g}]"
    if solution.status == "infeasible":
        return None if lower == np.inf else told
    if solution.status == "vacuous":
        return None if upper <= 2e-6 or upper <= solution.upper * (1 + tol) else told
    size = max((abs(end) for end in (solution.lower, solution.upper) if np.isfinite(end)), default=0)
    slack = solution.roundoff + (tol * size / 10 if size else 1e-12)
    if not (solution.lower <= lower + slack and solution.upper >= upper - slack):
        return told
    if solution.status == "optimal" and bracket.values is not None:
        error = float(abs(values() - bracket.values).max() / max(abs(bracket.values).max(), 1))
        return f"its predictions are off by {error:.1e}" if error > 10 * tol**0.5 else None
    return None


def _hung(*_):
    raise TimeoutError


def judge(declare, case, solver, seconds):
    """The status of one model on one case, or a fault, with an explanation."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("error")
            warnings.simplefilter("always", ConvergenceWarning)
            model, check = declare(case)
            solution, values, worst = solved(case, model, solver, seconds)
        with np.errstate(all="ignore"):
            fault = objection(solution, check(solution), values, case.tol)
        if bool(caught) == worst.settled:
            fault = f"the status {worst} came with {len(caught)} warnings"
        return ("WRONG", f"{solution.status}: {fault}") if fault else (solution.status, solution.message)
    except TimeoutError:
        return "HUNG", ""
    except Exception as error:
        named = isinstance(error, ValueError | SolverError) and any(words in str(error) for words in REFUSALS)
        return "refused" if named else "CRASH", repr(error)


def outcome(seed, solver, seconds):
    """The record of one seed."""
    signal.signal(signal.SIGALRM, _hung)
    signal.setitimer(signal.ITIMER_REAL, 3 * seconds)
    try:
        status, message = judge(MODELS[seed % len(MODELS)], case := Case(seed), solver, seconds)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return {"seed": seed, "solver": solver, "status": str(status), "message": message, "case": case.notes}


def summary(records):
    """A table for each solver, of statuses by model."""
    tables = []
    for solver in dict.fromkeys(record["solver"] for record in records):
        own = [(MODELS[r["seed"] % len(MODELS)].__name__, r["status"]) for r in records if r["solver"] == solver]
        counts, totals = Counter(own), dict(Counter(status for _, status in own).most_common())
        rows = [[name, *(counts[name, s] for s in totals)] for name in dict.fromkeys(m.__name__ for m in MODELS)]
        tables.append(tabulate([*rows, ["all", *totals.values()]], [solver, *totals], tablefmt="github"))
    batched = sum(record["case"].get("batched", False) for record in records)
    return "\n\n".join([*tables, f"{batched} fits were certified by a compiled batch."])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--solvers", nargs="+", default=["auto", "clarabel"])
    parser.add_argument("--seconds", type=float, default=20, help="for a solve; at three times that it counts as hung")
    parser.add_argument("--log", type=Path, help="a file of results, one to a line, to add to")
    parser.add_argument("--verbose", action="store_true", help="print every case, and not only faults")
    options = parser.parse_args()
    lines = options.log.read_text().splitlines() if options.log and options.log.exists() else []
    done, records = {(r["seed"], r["solver"]): r for r in map(json.loads, lines)}, []
    with options.log.open("a") if options.log else nullcontext() as log:
        for seed in range(options.seed, options.seed + options.count):
            for solver in options.solvers:
                records.append(record := done.get((seed, solver)) or outcome(seed, solver, options.seconds))
                if log and (seed, solver) not in done:
                    print(json.dumps(record), file=log, flush=True)
                if options.verbose or record["status"] in FAULTS:
                    print(MODELS[seed % len(MODELS)].__name__, *record.values(), flush=True)
    print(summary(records))
    return any(record["status"] in FAULTS for record in records)


if __name__ == "__main__":
    sys.exit(main())

import dataclasses
import subprocess
import sys

import numpy as np
import pytest

from optkm import cross_check, solve
from optkm.builtin import builtin_problems
from optkm.cli import declared, main
from optkm.kernels import Sigmoid
from optkm.problems import Problem, SVMDual
from optkm.solvers import Solver

pytestmark = pytest.mark.usefixtures("quiet_blas")


@dataclasses.dataclass
class Tampering:
    """A solver that spoils the right answer."""

    change: object
    name: str = "<tampering>"

    def objection(self, problem):
        return None

    def candidates(self, problem, run):
        yield self.change(solve(problem))


@pytest.fixture
def problem(i2):
    return SVMDual(i2.X, i2.y, i2.Kr)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda s: 0.99 * s.alpha, "short of tol"),
        (lambda s: 1.01 * s.alpha, "violates its constraints"),
        (lambda s: {"alpha": s.alpha, "b": -s.b}, "short of tol"),
        (lambda s: np.nan * s.alpha, "NaN"),
        (lambda s: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_wrong_solver_is_named_with_the_reason(problem, change, reason):
    report = cross_check(problem, ["native", Tampering(change), "clarabel"])
    assert (report.agree, bool(report), list(report.wrong)) == (False, False, ["<tampering>"])
    with pytest.raises(AssertionError, match=reason):
        report.assert_agree()


def test_an_honest_outside_solver_agrees(problem):
    report = cross_check(problem, ["clarabel", Tampering(dict)])
    assert report.agree
    assert "17.88612" in repr(report)
    assert "&lt;tampering&gt;" in report._repr_html_()
    assert "<tampering>" not in cross_check(problem, [Tampering(lambda s: 1 / 0)])._repr_html_()


def test_an_optional_solver_is_reported_but_does_not_count(problem):
    report = cross_check(problem, optional=[Tampering(lambda s: 0.99 * s.alpha), "scipy", "clarabel"])
    assert report.agree
    assert [entry.verdict for entry in report.entries] == ["agrees", "agrees", "agrees", "short", "skipped"]


def test_one_solver_alone_is_no_agreement(i2):
    report = cross_check(SVMDual(i2.X, i2.y, Sigmoid(0.5), indefinite="stationary"))
    assert (report.agree, report.wrong, set(report.skipped)) == (False, {}, {"interior_point", "clarabel"})
    assert "NOT COMPARED" in repr(report)


def test_a_certificate_that_accepts_anything_is_exposed(i2):
    class Gullible(SVMDual):
        def bounds(self, point):
            certificate = super().bounds(point)
            return dataclasses.replace(certificate, upper=certificate.lower)

    report = cross_check(Gullible(i2.X, i2.y), ["native", Tampering(lambda s: s.alpha / 2)])
    assert "certificate is at fault" in report.wrong["<tampering>"]


def test_every_declared_problem_by_every_declared_solver(root):
    outside = declared(root / "solvers", Solver).values()
    # The test of the command has the other built-in problems, with the same solvers.
    problems = builtin_problems().values()
    problems = [p for p in problems if p.native_objection() or not all(solver.objection(p) for solver in outside)]
    problems += declared(root / "problems", Problem).values()
    solvers = ["native", "interior_point", "clarabel", *outside]
    reports = [cross_check(p, solvers + ["scs"] * bool(p.native_objection())) for p in problems]
    for report in reports:
        report.assert_agree()
    assert sum("libsvm" in report.solutions for report in reports) >= 6
    assert all(len(path.read_text().splitlines()) < 25 for path in (root / "problems").glob("*.py"))


FILE = """
from optkm.problems import SVMDual
one = SVMDual([[0], [1], [2], [3]], [0, 0, 1, 1])
many = [SVMDual([[0], [1], [2]], [0, 1, 0], C=C) for C in (1, 10)]
_hidden = SVMDual([[0], [1]], [0, 1])

class Lazy:
    name = "lazy"
    def objection(self, problem): return None
    def candidates(self, problem, run): yield 0 * problem.y

lazy = Lazy()
"""


def test_the_command_checks_a_users_file_and_fails_on_disagreement(tmp_path, capsys):
    (file := tmp_path / "mine.py").write_text(FILE)
    assert main(["check", str(file)]) == 0
    assert "agree on 3 of 3" in capsys.readouterr().out
    command = [sys.executable, "-m", "optkm", "check", file, "--solvers", file]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout.count("DISAGREE: lazy failed")) == (1, 3)


def test_the_command_checks_the_built_in_models(capsys):
    assert main(["check"]) == 0
    assert capsys.readouterr().out.count("solvers agree.") == len(builtin_problems())


@pytest.mark.parametrize(("text", "message"), [(None, "does not exist"), ("x = 1", "declares no problem")])
def test_the_command_refuses_a_file_with_nothing_to_check(tmp_path, capsys, text, message):
    if text:
        (tmp_path / "mine.py").write_text(text)
    with pytest.raises(SystemExit, match="2"):
        main(["check", str(tmp_path / "mine.py")])
    assert message in capsys.readouterr().err

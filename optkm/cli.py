"""The command `optkm check`."""

from __future__ import annotations

import argparse
import runpy
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from optkm.builtin import builtin_problems
from optkm.problems import Problem
from optkm.solvers import Solver, cross_check
from optkm.solvers.driver import ALGORITHMS
from optkm.solvers.generic import installed


def declared(path: Path, kind: Any) -> dict[str, Any]:
    """The objects of this kind that a Python file, or each one in a folder, binds to a public name.

    They may stand in a list, a tuple or a dict. As for any script, the file can import its neighbours.
    """
    if path.is_dir():
        return {k: v for file in sorted(path.glob("[!_]*.py")) for k, v in declared(file, kind).items()}
    sys.path.insert(0, folder := str(path.resolve().parent))
    try:
        names = runpy.run_path(str(path))
    finally:
        sys.path.remove(folder)
    found: dict[str, Any] = {}
    for name, value in names.items():
        for label, item in _labelled(name, value):
            if isinstance(item, kind) and not isinstance(item, type) and not any(item is v for v in found.values()):
                found[f"{path}: {label}"] = item
    return found


def _labelled(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A public value, and the items in it, each with the expression that names it."""
    if name.startswith("_"):
        return
    yield name, value
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield f"{name}[{key!r}]", item


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="optkm")
    check = parser.add_subparsers(required=True).add_parser(
        "check",
        help="solve problems by every applicable solver, and compare",
        description="Solve problems by every applicable solver. The exit status is 1 unless they agree on each.",
    )
    add = check.add_argument
    add("files", nargs="*", type=Path, help="files or folders that declare problems (default: the built-in models)")
    add("--solvers", action="append", default=[], type=Path, help="a file or folder that declares more solvers")
    add("--tol", type=float, default=1e-6, help="the relative gap to reach (default: %(default)g)")
    add("--max-time", type=float, help="seconds for each solver on each problem")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = _parser()
    options = parser.parse_args(arguments)
    if not options.tol > 0 or not (options.max_time is None or options.max_time >= 0):
        parser.error("--tol must be positive, and --max-time must not be negative")

    def load(paths: list[Path], kind: Any) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for path in paths:
            if not path.exists():
                parser.error(f"{path} does not exist")
            if not (objects := declared(path, kind)):
                parser.error(f"{path} declares no {kind.__name__.lower()}: bind one to a name at the top level")
            found |= objects
        return found

    problems = load(options.files, Problem) if options.files else builtin_problems()
    solvers = ["native", "interior_point", "clarabel", *load(options.solvers, Solver).values()]
    optional: list[Any] = [*ALGORITHMS, *installed()]
    failed = []
    for name, problem in problems.items():
        cross_check(problem, ["native"], max_time=1)  # This keeps compilation out of the times.
        report = cross_check(problem, solvers, optional=optional, tol=options.tol, max_time=options.max_time)
        print(f"== {name}\n{report}\n", flush=True)
        if not report.agree:
            failed.append(name)
    print(f"The solvers agree on {len(problems) - len(failed)} of {len(problems)} problems.")
    if failed:
        print("FAILED:", "; ".join(failed))
    return int(bool(failed))

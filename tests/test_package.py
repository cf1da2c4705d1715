"""What a user who has installed only optkm gets."""

import ast
import importlib
import re
import sys
import tomllib

import pytest

import optkm


@pytest.mark.parametrize(
    ("module", "package"), [("optkm.testing", "hypothesis"), ("optkm.experiments.plots", "matplotlib")]
)
def test_a_missing_extra_gives_the_command_that_installs_it(module, package, monkeypatch):
    for name in [name for name in sys.modules if name.startswith((module, package))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ModuleNotFoundError, match=f"pip install {package}"):
        importlib.import_module(module)


def test_each_import_is_a_dependency_with_a_lower_bound(root):
    project = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [line for extra in ("cuda", "plots", "testing") for line in project["optional-dependencies"][extra]]
    declared = {re.match(r"[\w-]+", line)[0] for line in project["dependencies"] + extras if ">=" in line}
    imported = set()
    for file in (root / "optkm").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported |= {node.module} if isinstance(node, ast.ImportFrom) else {alias.name for alias in node.names}
    packages = {name.partition(".")[0].replace("sklearn", "scikit-learn") for name in imported}
    assert packages - sys.stdlib_module_names - {"optkm"} <= declared


def test_names_that_are_imported_late_are_listed_for_completion():
    assert {"GridSearchCV", "SVC", "experiments"} <= set(dir(optkm))

"""Which code is a library's, and so is known by its name and its package's stamp."""

import sys
import sysconfig
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

_INSTALLED = {"site-packages", "dist-packages"}


def is_library(module: str) -> bool:
    """Whether a module is Python's, optkm's or an installed package's. Any other is the user's own."""
    if (top := module.partition(".")[0]) == "__main__" or module not in sys.modules:
        return False
    if (file := getattr(sys.modules[module], "__file__", None)) is None:
        return top in sys.stdlib_module_names or (top != module and is_library(top))
    return top == "optkm" or bool(_INSTALLED & set(Path(file).parts)) or file.startswith(sysconfig.get_path("stdlib"))


def is_exported(thing: Any) -> bool:
    """Whether a function or a class is what a library has under that name."""
    if not is_library(module := thing.__module__ or ""):
        return False
    found: Any = sys.modules[module]
    for name in thing.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is thing


def stamp(module: str) -> str:
    """What changes when the package that holds this module does."""
    top = module.partition(".")[0]
    return sys.version if top in sys.stdlib_module_names else _package_stamp(top)


@cache
def _package_stamp(name: str) -> str:
    """The version and a hash of the sources, because a package under development keeps its version."""
    package, sources = sys.modules.get(name), sha256()
    files = [file for folder in getattr(package, "__path__", ()) for file in Path(folder).rglob("*.py")]
    if not files and getattr(package, "__file__", None):
        files = [Path(vars(package)["__file__"])]
    for file in sorted(files):
        sources.update(file.read_bytes())
    return f"{getattr(package, '__version__', '')} {sources.hexdigest()}"

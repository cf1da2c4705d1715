"""The API reference: a MkDocs hook lists each module's public names, and a Griffe extension describes them."""

import inspect
import re
from dataclasses import is_dataclass
from enum import Enum
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import griffe
from mkdocs.structure.files import File, Files

NAV = Path(__file__).parents[2] / "mkdocs.yml"


def path_of(thing: Any) -> str:
    return f"{thing.__module__}.{thing.__name__}"


@cache
def contents() -> dict[str, list[Any]]:
    """The classes and functions of each module in the navigation. Each stands once, where it is first met."""
    modules: dict[str, list[Any]] = {}
    seen = set()
    for name in re.findall(r"api/([\w.]+)\.md", NAV.read_text("utf-8")):
        module = import_module(name)
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", "") == name and key[0] != "_"]
        things = [getattr(module, key) for key in sorted(getattr(module, "__all__", own), key=lambda key: key.lower())]
        things = [thing for thing in things if inspect.isclass(thing) or inspect.isfunction(thing)]
        modules[name] = [thing for thing in things if thing not in seen]
        seen.update(things)
    return modules


def bases(thing: Any) -> list[type]:
    return [base for base in getattr(thing, "__mro__", ())[1:] if base.__module__.startswith("optkm")]


def listed_bases(thing: Any) -> list[type]:
    return [base for base in bases(thing) if any(base in things for things in contents().values())]


def members(thing: Any) -> list[str]:
    """The documented methods and properties, but for those that are shown under a base."""
    shown = {owner for base in listed_bases(thing) for owner in base.__mro__}
    owners = [owner for owner in [thing, *bases(thing)] if owner not in shown]
    found = {name: member for owner in reversed(owners) for name, member in vars(owner).items() if name[0] != "_"}
    ours = {name: member for name, member in found.items() if not re.fullmatch(r"set_\w+_request", name)}
    return [name for name, member in ours.items() if hasattr(member, "__get__") and member.__doc__]


def on_files(files: Files, config: Any) -> None:
    for name, things in contents().items():
        text = f"# {name}\n\n{import_module(name).__doc__}\n"
        for thing in things:
            text += f"\n::: {path_of(thing)}\n    options: {{inherited_members: {members(thing)}}}\n"
        files.append(File.generated(config, f"api/{name}.md", content=text))


def as_markdown(docstring: str) -> str:
    """Sections of `name : meaning` lines, which have no types as NumPy's would, become definition lists."""

    def section(match: re.Match[str]) -> str:
        entries = re.findall(r"(?m)^(\S.*?)(?: : |$)(.*(?:\n .*)*)", match[2])
        terms = (f"`{names.replace(', ', '`, `')}`\n:   {' '.join(meaning.split())}\n" for names, meaning in entries)
        return "\n".join([f"**{match[1]}**\n", *terms])

    return re.sub(r"(?m)^(\w+)\n-{3,}\n((?:.+\n?)+)", section, docstring)


class Describe(griffe.Extension):
    def on_object(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            obj.docstring.value = as_markdown(obj.docstring.value)

    def on_function(self, *, func: griffe.Function, **_: Any) -> None:
        if "draw" in func.parameters:  # Hypothesis supplies it.
            del func.parameters["draw"]

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        """Take signatures from the running classes, because the source does not show which fields are parameters."""
        for thing in (thing for things in contents().values() for thing in things if inspect.isclass(thing)):
            described = pkg.modules_collection[path_of(thing)]
            if is_dataclass(thing) or issubclass(thing, tuple):
                parameters = [griffe.Parameter("self", kind=griffe.ParameterKind.positional_or_keyword)]
                for name, parameter in inspect.signature(thing).parameters.items():
                    value = parameter.default.value if isinstance(parameter.default, Enum) else parameter.default
                    default = None if value is parameter.empty else repr(value)
                    kind = griffe.ParameterKind[parameter.kind.name.lower()]
                    parameters.append(griffe.Parameter(name, kind=kind, default=default))
                described.set_member("__init__", griffe.Function("__init__", parameters=griffe.Parameters(*parameters)))
            if described.docstring and (links := [f"[`{b.__name__}`][{path_of(b)}]" for b in listed_bases(thing)]):
                described.docstring.value += f"\n\nInherits from {', '.join(links)}."

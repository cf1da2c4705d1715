"""A hash of a value and of the user's code behind it, which is the same in every process.

Pickle and `joblib.hash` know a function or a class only by its name. Here it is its bytecode, with the defaults, the
closure and the globals that the code reads. File names, line numbers and comments do not count.
"""

import copyreg
import dis
import io
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from importlib import import_module
from types import CellType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from numba.core.dispatcher import Dispatcher
from scipy import sparse

from optkm.experiments.libraries import is_exported, is_library, stamp

_ATOMS = (type(None), type(...), bool, int, float, complex, str, bytes)
_STATELESS = (io.IOBase, weakref.ref, type(threading.Lock()), type(threading.RLock()))
_HEAP_TYPE = 1 << 9  # the flag of a class that was made at run time
_BOOKKEEPING = {  # what Python adds to a class, some of it only on first use
    *("__dict__", "__weakref__", "__module__", "__doc__", "__firstlineno__", "__slotnames__", "_abc_impl"),
    *("__annotations__", "__annotate_func__", "__annotations_cache__", "__dataclass_fields__", "__dataclass_params__"),
}


def fingerprint(*values: Any) -> str:
    """Hexadecimal digits that change when these values do, or any code of the user's that they lead to."""
    return _Walk().digest(values).hex()


class _Walk:
    def __init__(self) -> None:
        self._open: dict[int, int] = {}  # the depth of each value that is being described
        self._done: dict[int, tuple[Any, bytes]] = {}  # Holding the value keeps its id from being reused.

    def digest(self, value: Any) -> bytes:
        if type(value) in _ATOMS:
            return sha256(repr(value).encode(errors="backslashreplace")).digest()
        if id(value) in self._done:
            return self._done[id(value)][1]
        if id(value) in self._open:
            return self.digest(("cycle", len(self._open) - self._open[id(value)]))
        self._open[id(value)] = len(self._open)
        result = sha256(b"".join([type(value).__name__.encode(), *map(self.digest, self._parts(value))])).digest()
        del self._open[id(value)]
        self._done[id(value)] = value, result
        return result

    def _parts(self, value: Any) -> Any:
        """The simpler values that determine this one."""
        if type(value) in (tuple, list):
            return value
        if type(value) in (dict, MappingProxyType):
            return value.items()
        if type(value) in (set, frozenset):
            return sorted(map(self.digest, value))
        if isinstance(value, FunctionType):
            return _function(value)
        if isinstance(value, type):
            return _class(value)
        if isinstance(value, ModuleType):
            return _module(value, None)
        if isinstance(value, CodeType):
            signature = value.co_argcount, value.co_kwonlyargcount, value.co_varnames, value.co_freevars
            return value.co_code, value.co_consts, value.co_names, value.co_exceptiontable, signature
        if isinstance(value, CellType):
            with suppress(ValueError):  # The variable has no value yet.
                return [value.cell_contents]
            return []
        return _data(value) or _wrapped(value) or _pickled(value)


def _data(value: Any) -> tuple[Any, ...] | None:
    """Arrays and frames by their contents, whatever their layout in memory."""
    if type(value) in (np.ndarray, np.memmap):
        contents = value.tolist() if value.dtype.hasobject else sha256(value.tobytes()).digest()
        return str(value.dtype), value.shape, contents
    if sparse.issparse(value):
        entries = value.tocoo()
        return value.shape, entries.coords, entries.data
    if isinstance(value, pd.DataFrame):
        return value.index.to_numpy(), [column.reset_index(drop=True) for _, column in value.items()]
    if isinstance(value, pd.Series):
        return value.name, repr(value.dtype), value.index.to_numpy(), value.to_numpy()
    return None


def _wrapped(value: Any) -> tuple[Any, ...] | None:
    """The functions inside those wrappers that pickle cannot take, or takes differently each time."""
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, cached_property):
        return (value.func,)
    if isinstance(value, Dispatcher):
        return (value.py_func,)
    return ("stateless",) if isinstance(value, _STATELESS) else None


def _pickled(value: Any) -> list[Any]:
    """What pickle would rebuild the value from."""
    kind = type(value)
    try:
        recipe = copyreg.dispatch_table[kind](value) if kind in copyreg.dispatch_table else value.__reduce_ex__(4)
    except Exception as error:
        raise TypeError(
            f"a checkpoint cannot tell whether {value!r} has changed, because it cannot be pickled ({error}); "
            "keep it out of the models, the scorers and the globals that they read, or run without checkpoint="
        ) from error
    if isinstance(recipe, str):  # the name of a compiled or a decorated function
        module = getattr(value, "__module__", None) or kind.__module__
        return [module, recipe, stamp(module) if is_library(module) else getattr(value, "__wrapped__", stamp(module))]
    parts = [list(part) if isinstance(part, Iterator) else part for part in recipe]
    if len(parts) > 2 and type(state := parts[2]) is dict:
        parts[2] = {name: state[name] for name in sorted(state, key=str) if not _is_incidental(kind, str(name))}
    return [kind, *parts]


def _is_incidental(kind: type, name: str) -> bool:
    """A cached value, or the generator inside a SciPy distribution, in whose place a search passes its own."""
    cached = isinstance(getattr(kind, name, None), cached_property)
    return cached or (name == "_random_state" and kind.__module__.startswith("scipy.stats"))


def _class(kind: type) -> tuple[Any, ...]:
    if not kind.__flags__ & _HEAP_TYPE or is_exported(kind):
        return kind.__module__, kind.__qualname__, stamp(kind.__module__)
    members = {name: member for name, member in sorted(vars(kind).items()) if name not in _BOOKKEEPING}
    return kind.__qualname__, kind.__bases__, members


def _function(function: FunctionType) -> tuple[Any, ...]:
    if is_exported(function):
        return function.__module__, function.__qualname__, stamp(function.__module__)
    own = function.__code__, function.__defaults__, function.__kwdefaults__, function.__closure__, vars(function)
    space = function.__globals__
    if is_library(home := space.get("__name__", "")):
        return own, stamp(home)
    steps = list(_instructions(function.__code__))
    words = {step.argval for step in steps if isinstance(step.argval, str)}
    read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")} & space.keys()
    used = [space[name] for name in sorted(read)] + list(_imported(steps, space.get("__package__")))
    attributes = None if "getattr" in words else words
    return own, [_module(value, attributes) if isinstance(value, ModuleType) else value for value in used]


def _module(module: ModuleType, words: set[str] | None, above: tuple[ModuleType, ...] = ()) -> tuple[Any, ...]:
    """A library's stamp, or those members of the user's module that some code names. None stands for all."""
    if is_library(module.__name__):
        return module.__name__, stamp(module.__name__)
    above = (*above, module)
    return tuple(
        (name, _module(member, words, above) if isinstance(member, ModuleType) else member)
        for name, member in sorted(vars(module).items())
        if (not name.startswith("__") if words is None else name in words) and all(member is not m for m in above)
    )


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _imported(steps: list[dis.Instruction], package: str | None) -> Iterator[ModuleType]:
    """The modules that a function imports when it runs. Two constants precede each import: its level and its names."""
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with suppress(ImportError):  # The function may never get there, or may have an alternative.
                module = import_module("." * level.argval + step.argval, package)
                yield __import__(module.__name__, fromlist=names.argval)

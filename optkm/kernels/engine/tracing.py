"""Record a kernel's formula as a program for `tiles` to run.

The formula is called once, on symbols that note each NumPy operation. One precompiled interpreter then serves every
kernel, so a new kernel or mixture costs no compilation, and terms that share a distance compute it once.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from optkm.arrays import Array, Index
from optkm.scaling import Scaling


class Op(IntEnum):
    """An instruction. Those up to `COLUMN_NORM` read the points x and z; the others read operands a and b."""

    DOT = auto()  # xᵀz
    EUCLIDEAN = auto()  # -½‖x - z‖²
    MINKOWSKI = auto()  # ‖x - z‖_p
    ROW_NORM = auto()  # -½‖x‖²
    COLUMN_NORM = auto()  # -½‖z‖²
    ZERO = auto()
    COPY = auto()
    ADD = auto()
    MULTIPLY = auto()
    MAXIMUM = auto()
    LESS = auto()  # 1 if a < b, else 0
    MASK = auto()  # 0 if b = 0, else a
    RECIPROCAL = auto()
    ABSOLUTE = auto()
    SQRT = auto()
    EXP = auto()
    LOG = auto()
    LOG1P = auto()
    TANH = auto()


class Space(NamedTuple):
    """The features that a distance or a dot product reads. A distance allows them to be shifted."""

    columns: Sequence[int]
    shiftable: bool
    scaling: Scaling | None

    def points(self, X: Any) -> Any:
        """These features of X. A sparse X must have no scaling."""
        X = self.scaling(X) if self.scaling else X
        return X if isinstance(self.columns, range) else X[:, list(self.columns)]


class Program(NamedTuple):
    """Instructions in order. They leave the values of each of one or more kernels in a register."""

    code: Index  # (op, target register, a, b); for an instruction that reads the points, a is a space
    constants: Array  # (scale, shift) of a and of b; for MINKOWSKI, p comes first
    outputs: Index  # kernel -> its register


class _Node(NamedTuple):
    op: Op
    operands: tuple[tuple[_Node, float, float], ...] = ()
    space: Space | None = None
    p: float = 0.0


_ZERO = _Node(Op.ZERO)


class Untraceable(TypeError):
    """The formula needs real arrays."""


class Symbol(NDArrayOperatorsMixin):
    """`scale * node + shift`. Each instruction applies such a map to its operands, so these cost no instruction."""

    def __init__(self, node: _Node, scale: float = 1.0, shift: float = 0.0, *, boolean: bool = False) -> None:
        self.node, self.scale, self.shift, self.boolean = node, scale, shift, boolean

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Symbol:
        # `a += b` would also change every alias of an array, which a symbol cannot imitate.
        if method != "__call__" or options or ufunc not in _RULES:
            raise Untraceable(ufunc.__name__)
        logical = all(isinstance(x, Symbol) and x.boolean for x in inputs) and ufunc in _LOGICAL
        result = _RULES[_LOGICAL[ufunc] if logical else ufunc](*map(_symbol, inputs))
        if logical or ufunc in _COMPARISONS:
            return Symbol(result.node, result.scale, result.shift, boolean=True)
        return result

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Symbol:
        if options or function not in _RULES:
            raise Untraceable(function.__name__)
        return _RULES[function](*map(_symbol, inputs))

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise Untraceable("conversion to an array")

    def __bool__(self) -> bool:
        raise Untraceable("a branch")


def _symbol(value: Any) -> Symbol:
    if isinstance(value, Symbol):
        return value
    if isinstance(value, (float, int, Real)):  # The abstract class is slow to ask.
        return Symbol(_ZERO, 0.0, float(value))
    raise Untraceable(type(value).__name__)


def _apply(op: Op, *operands: Symbol) -> Symbol:
    return Symbol(_Node(op, tuple((a.node, a.scale, a.shift) for a in operands)))


def _add(a: Symbol, b: Symbol) -> Symbol:
    if a.node is _ZERO:
        a, b = b, a
    return Symbol(a.node, a.scale, a.shift + b.shift) if b.node is _ZERO else _apply(Op.ADD, a, b)


def _multiply(a: Symbol, b: Symbol) -> Symbol:
    if a.node is _ZERO:
        a, b = b, a
    return Symbol(a.node, a.scale * b.shift, a.shift * b.shift) if b.node is _ZERO else _apply(Op.MULTIPLY, a, b)


def _reciprocal(a: Symbol) -> Symbol:
    return _symbol(1 / a.shift) if a.node is _ZERO else _apply(Op.RECIPROCAL, a)


def _power(base: Symbol, exponent: Symbol) -> Symbol:
    if exponent.node is not _ZERO:
        if base.node is not _ZERO or base.shift <= 0:
            raise Untraceable("a power whose base may be zero or negative")
        return _apply(Op.EXP, exponent * np.log(base.shift))
    n = exponent.shift
    if n in (0, 1):
        return base if n else _symbol(1)
    if not (2 * n).is_integer():
        return _apply(Op.EXP, n * _apply(Op.LOG, base))
    if n < 0:
        return _reciprocal(base) ** -n  # This way, several powers share one division.
    if n % 1:
        return base ** (n - 0.5) * _apply(Op.SQRT, base)
    return base ** (n - 1) * base if n % 2 else (base * base) ** (n / 2)


_COMPARISONS = {np.less, np.greater, np.less_equal, np.greater_equal}
_LOGICAL: dict[Any, Any] = {np.add: np.maximum, np.maximum: np.maximum, np.multiply: np.minimum, np.minimum: np.minimum}
"""What NumPy's operations mean on two Boolean arrays."""

_RULES: dict[Any, Callable[..., Symbol]] = {
    np.add: _add,
    np.multiply: _multiply,
    np.reciprocal: _reciprocal,
    np.power: _power,
    np.negative: lambda a: a * -1,
    np.subtract: lambda a, b: a + -b,
    np.divide: lambda a, b: a * _reciprocal(b),
    np.square: lambda a: a * a,
    np.absolute: lambda a: _apply(Op.ABSOLUTE, a),
    np.sqrt: lambda a: _apply(Op.SQRT, a),
    np.exp: lambda a: _apply(Op.EXP, a),
    np.log: lambda a: _apply(Op.LOG, a),
    np.log1p: lambda a: _apply(Op.LOG1P, a),
    np.tanh: lambda a: _apply(Op.TANH, a),
    np.maximum: lambda a, b: _apply(Op.MAXIMUM, a, b),
    np.minimum: lambda a, b: -_apply(Op.MAXIMUM, -a, -b),
    np.clip: lambda a, low, high: -_apply(Op.MAXIMUM, -_apply(Op.MAXIMUM, a, low), -high),
    np.less: lambda a, b: _apply(Op.LESS, a, b),
    np.greater: lambda a, b: _apply(Op.LESS, b, a),
    np.less_equal: lambda a, b: 1 - _apply(Op.LESS, b, a),
    np.greater_equal: lambda a, b: 1 - _apply(Op.LESS, a, b),
    np.where: lambda mask, a, b: _apply(Op.MASK, a, mask) + _apply(Op.MASK, b, 1 - (abs(mask) > 0)),
}


@dataclass(frozen=True)
class _SymbolicPairs:
    """The `Pairs` that a formula is traced on. With `norm` set, it pairs each row, or each column, with itself."""

    columns: Sequence[int]
    norm: Op | None = None
    scaling: Scaling | None = None

    @property
    def n_features(self) -> int:
        return len(self.columns)

    def dot(self) -> Symbol:
        space = Space(self.columns, False, self.scaling)
        return Symbol(_Node(self.norm, space=space), -2.0) if self.norm else Symbol(_Node(Op.DOT, space=space))

    def distance(self, p: float, q: float) -> Symbol:
        space = Space(self.columns, True, self.scaling)
        if self.norm:
            return _symbol(0)
        if p == 2:
            return _power(Symbol(_Node(Op.EUCLIDEAN, space=space), -2.0), _symbol(q / 2))
        return _power(Symbol(_Node(Op.MINKOWSKI, space=space, p=p)), _symbol(q))

    def restrict(self, columns: Sequence[int]) -> _SymbolicPairs:
        return replace(self, columns=tuple(self.columns[c] for c in columns))

    def rescale(self, scaling: Scaling) -> _SymbolicPairs:
        if self.scaling or not isinstance(self.columns, range):
            raise Untraceable("a scaling of features that are already scaled or selected")
        return replace(self, scaling=scaling)

    def diagonals(self) -> tuple[_SymbolicPairs, _SymbolicPairs]:
        return replace(self, norm=self.norm or Op.ROW_NORM), replace(self, norm=self.norm or Op.COLUMN_NORM)

    def call(self, function: Any) -> Symbol:
        raise Untraceable("a Python function")

    def mapped(self, features: Any) -> _SymbolicPairs:
        raise Untraceable("a Python function")


@np.errstate(all="ignore")  # `np.where` computes both branches.
def trace(formulas: Sequence[Callable[[Any], Any]], n_features: int) -> tuple[Program, list[Space]] | None:
    """One program for these formulas and the spaces that it reads, or None if they do more than a program can."""
    try:
        symbols = [_symbol(formula(_SymbolicPairs(range(n_features)))) for formula in formulas]
    except (TypeError, AttributeError, ZeroDivisionError):
        return None  # If a formula is at fault, it will raise again on real arrays.
    results = [(a if (a.scale, a.shift) == (1, 0) else _apply(Op.COPY, a)).node for a in symbols]
    order: dict[_Node, None] = {}

    def visit(node: _Node) -> None:
        if node not in order:
            for operand, _, _ in node.operands:
                visit(operand)
            order[node] = None

    for result in results:
        visit(result)
    return _assemble(list(order), results)


def _assemble(nodes: list[_Node], results: list[_Node]) -> tuple[Program, list[Space]]:
    """Give each node a register, reusing those whose last reader has run, so that they stay in the L1 cache."""
    last_reader = {operand: n for n, node in enumerate(nodes) for operand, _, _ in node.operands}
    last_reader |= dict.fromkeys(results, len(nodes))
    spaces = list(dict.fromkeys(node.space for node in nodes if node.space))
    register: dict[_Node, int] = {}
    busy_until: list[int] = []
    code, constants = [], []
    for n, node in enumerate(nodes):
        if node.operands:
            a, b = node.operands[0], node.operands[-1]
            inputs, numbers = (register[a[0]], register[b[0]]), (*a[1:], *b[1:])
        else:
            inputs, numbers = (spaces.index(node.space) if node.space else 0, 0), (node.p, 0.0, 0.0, 0.0)
        register[node] = target = next((r for r, end in enumerate(busy_until) if end <= n), len(busy_until))
        busy_until[target : target + 1] = [last_reader[node]]
        code.append((node.op, target, *inputs))
        constants.append(numbers)
    outputs = np.array([register[result] for result in results], np.intp)
    return Program(np.array(code, np.intp), np.array(constants, float), outputs), spaces

"""Run a kernel's program on tiles of a few rows by one panel, which never leave the L1 cache.

`sweep` writes the tiles into a block, or multiplies them by weights and forgets them. `supply_row` computes one row.
"""

from typing import NamedTuple

import numpy as np

from optkm.arrays import Array, Index
from optkm.compiled import elementary
from optkm.compiled.jit import entry, inner
from optkm.compiled.lanes import (
    Vector,
    absolute,
    accumulate,
    full_like,
    largest,
    load,
    load_wide,
    maximum,
    narrow_count,
    sqrt,
    store,
    where,
    widen,
)
from optkm.kernels.engine.packing import Layout, Panels, Rows, pack_rows
from optkm.kernels.engine.tracing import Op, Program
from optkm.kernels.engine.weights import Weights

HEIGHT = 32
"""Rows in a tile."""

CANCELLED = 2.0**-8
"""Below this share of ‖x‖², the expansion of a squared distance has lost 8 bits, and differences are taken instead."""


class _Tile(NamedTuple):
    """`height` wide vectors: successive rows against one panel or, `across`, one row against successive panels."""

    first: int | np.intp  # row
    panel: int
    height: int
    across: np.bool_  # NumPy's scalars keep Numba from compiling once for each literal.
    registers: Array  # (register, row, lane)
    point: Array  # one row with its zeros put back


@inner
def _locate(tile: _Tile, r: int) -> tuple[np.uintp, np.uintp]:
    """The row and the panel of a tile's vector r."""
    return np.uintp(tile.first + (0 if tile.across else r)), np.uintp(tile.panel + (r if tile.across else 0))


@inner
def _dot(layout: Layout, rows: Rows, panels: Panels, tile: _Tile, space: int, target: int, euclidean: bool) -> None:
    """xᵀz, or xᵀz - ½‖x‖² - ½‖z‖². Each non-zero of a row costs one wide multiply-add."""
    begin, end = layout.span[space], layout.span[space + 1]
    for chunk in range(begin, end):
        start, norm, edge = rows.start[chunk], rows.norm[space], layout.edge[chunk]
        for r in range(tile.height):
            row, panel = _locate(tile, r)
            if chunk > begin:
                total = load_wide(tile.registers, (target, r, 0))
            else:
                total = load_wide(panels.norm, (panel, space, 0))
                total = total + norm[row] if euclidean else full_like(total, 0.0)
            for e in range(np.uintp(start[row]), np.uintp(start[row + np.uintp(1)])):
                total += rows.value[e] * load_wide(panels.value, (panel, edge + rows.feature[e], 0))
            store(tile.registers, (target, r, 0), total)
            if euclidean and chunk == end - 1 and largest(total) > CANCELLED * norm[row]:
                _euclidean_by_differences(layout, rows, panels, tile, space, target, r)


@inner
def _unpack(layout: Layout, rows: Rows, tile: _Tile, space: int, r: int) -> tuple[int, int]:
    """Put row r of the tile in `tile.point`, and return the range of the space's features."""
    row, low, high = _locate(tile, r)[0], layout.edge[layout.span[space]], layout.edge[layout.span[space + 1]]
    for k in range(low, high):
        tile.point[np.uintp(k)] = 0
    for chunk in range(layout.span[space], layout.span[space + 1]):
        for e in range(np.uintp(rows.start[chunk, row]), np.uintp(rows.start[chunk, row + np.uintp(1)])):
            tile.point[np.uintp(layout.edge[chunk] + rows.feature[e])] = rows.value[e]
    return low, high


@inner
def _euclidean_by_differences(
    layout: Layout, rows: Rows, panels: Panels, tile: _Tile, space: int, target: int, r: int
) -> None:
    low, high = _unpack(layout, rows, tile, space, r)
    total = full_like(load_wide(tile.registers, (target, r, 0)), 0.0)
    for k in range(low, high):
        difference = load_wide(panels.value, (_locate(tile, r)[1], k, 0)) - tile.point[k]
        total += difference * difference
    store(tile.registers, (target, r, 0), -0.5 * total)


@inner
def _power(x: Vector, p: float) -> Vector:
    """x ** p for x >= 0 and p > 0."""
    if p == 1.5:
        return x * sqrt(x)
    if p == 3:
        return x * x * x
    return where(x > 0.0, elementary.exp(p * elementary.log_of_positive(x)), x)


@inner
def _minkowski(layout: Layout, rows: Rows, panels: Panels, tile: _Tile, space: int, target: int, p: float) -> None:
    """‖x - z‖_p. Differences are divided by the largest, so that no power overflows."""
    for r in range(tile.height):
        low, high = _unpack(layout, rows, tile, space, r)
        for lane in range(0, tile.registers.shape[2], narrow_count(tile.registers)):
            total = longest = full_like(load(tile.registers, (target, r, lane)), 0.0)
            for k in range(low, high):
                length = absolute(load(panels.value, (_locate(tile, r)[1], k, lane)) - tile.point[k])
                total, longest = total + length, maximum(longest, length)
            if p == np.inf:
                total = longest
            elif p != 1:
                total, scale = full_like(total, 0.0), where(longest > 0.0, 1.0 / longest, 0.0)
                for k in range(low, high):
                    length = absolute(load(panels.value, (_locate(tile, r)[1], k, lane)) - tile.point[k])
                    total += _power(scale * length, p)
                total = longest * _power(total, 1 / p)
            store(tile.registers, (target, r, lane), total)


@inner
def _operate(op: int, a: Vector, b: Vector) -> Vector:
    if op == Op.ADD:
        return a + b
    if op == Op.MULTIPLY:
        return a * b
    if op == Op.RECIPROCAL:
        return 1.0 / a
    if op == Op.SQRT:
        return sqrt(a)
    if op == Op.LOG:
        return elementary.log(a)
    if op == Op.LOG1P:
        return elementary.log1p(a)
    if op == Op.TANH:
        return elementary.tanh(a)
    if op == Op.MAXIMUM:
        return where(b == b, maximum(a, b), b)
    if op == Op.LESS:
        return where(a < b, full_like(a, 1.0), 0.0)
    if op == Op.MASK:
        return where(b == 0.0, 0.0, a)
    if op == Op.ABSOLUTE:
        return absolute(a)
    return a if op == Op.COPY else full_like(a, 0.0)


@inner
def _combine(program: Program, n: int, registers: Array, size: int) -> None:
    op, target, a, b = program.code[n, 0], program.code[n, 1], program.code[n, 2], program.code[n, 3]
    scale, shift, step = program.constants[n, 0], program.constants[n, 1], narrow_count(registers)
    if op == Op.EXP:  # The commonest instruction has a loop of its own, where its constants stay in registers.
        for t in range(0, size, step):
            store(registers, (target, 0, t), elementary.exp(scale * load(registers, (a, 0, t)) + shift))
    else:
        other_scale, other_shift = program.constants[n, 2], program.constants[n, 3]
        for t in range(0, size, step):
            first, second = load(registers, (a, 0, t)), load(registers, (b, 0, t))
            result = _operate(op, scale * first + shift, other_scale * second + other_shift)
            store(registers, (target, 0, t), result)


@inner
def _run(program: Program, layout: Layout, rows: Rows, panels: Panels, tile: _Tile) -> None:
    """Compute one tile of each kernel's values."""
    registers = tile.registers
    for n in range(len(program.code)):
        op, target, a = program.code[n, 0], program.code[n, 1], program.code[n, 2]
        if op <= Op.EUCLIDEAN:
            _dot(layout, rows, panels, tile, a, target, op == Op.EUCLIDEAN)
        elif op == Op.MINKOWSKI:
            _minkowski(layout, rows, panels, tile, a, target, program.constants[n, 0])
        elif op <= Op.COLUMN_NORM:
            for r in range(tile.height):
                row, panel = _locate(tile, r)
                norms = load_wide(panels.norm, (panel, a, 0))
                store(registers, (target, r, 0), full_like(norms, rows.norm[a, row]) if op == Op.ROW_NORM else norms)
        else:
            _combine(program, n, registers, tile.height * registers.shape[2])


@entry
def combine(program: Program, n: int, registers: Array) -> None:
    """Run instruction n, which reads only registers, on all of their values."""
    _combine(program, n, registers, registers.shape[1] * registers.shape[2])


@entry
def sweep(
    program: Program,
    layout: Layout,
    rows: Rows,
    panels: Panels,
    begin: int,
    end: int,
    registers: Array,
    block: Array,
    symmetric: bool,
    weights: Weights,
    product: Array,
) -> None:
    """Compute the kernel between all rows and the panels from `begin` to `end`.

    The values go into `block`, unless it is empty, and `weights @ values` is added to the float64 `product`.
    Several kernels each take an equal share of the rows of both. If the block is `symmetric`, only the tiles on
    and above its diagonal are computed, and then mirrored.
    """
    width = registers.shape[2]
    kernels, height, outputs = len(program.outputs), rows.norm.shape[1], len(weights.start) - 1
    point, cursor = np.empty(len(layout.column), registers.dtype), np.empty((kernels, outputs), np.intp)
    for panel in range(begin, end):
        left = panel * width
        n = min(left + width, panels.size) if symmetric else height
        for k in range(kernels):
            for output in range(outputs):
                cursor[k, output] = weights.start[output]
        for first in range(0, n, HEIGHT):
            tile = _Tile(first, panel, min(HEIGHT, n - first), np.bool_(False), registers, point)
            _run(program, layout, rows, panels, tile)
            for k in range(kernels):
                if block.size:
                    _write(tile, program.outputs[k], min(width, panels.size - left), block[k * height :], symmetric)
                _contract(tile, program.outputs[k], weights, cursor[k], product[k * outputs :])


@inner
def _write(tile: _Tile, result: int, count: int, block: Array, symmetric: bool) -> None:
    values, left = tile.registers[result], tile.panel * tile.registers.shape[2]
    for r in range(tile.height):
        if count == values.shape[1]:
            store(block, (tile.first + r, left), load_wide(values, (r, 0)))
        else:
            for lane in range(count):
                block[tile.first + r, left + lane] = values[r, lane]
    if symmetric:
        for lane in range(count):
            mirror = block[left + lane, tile.first :]
            for r in range(min(tile.height, left + lane - tile.first)):
                mirror[r] = values[r, lane]


@entry
def mirror(block: Array) -> None:
    """Copy the upper triangle of a square block to the lower one."""
    for left in range(0, len(block), 16):
        for i in range(left, len(block)):
            for j in range(left, min(left + 16, i)):
                block[i, j] = block[j, i]


@inner
def _contract(tile: _Tile, result: int, weights: Weights, cursor: Index, product: Array) -> None:
    stop = tile.first + tile.height
    for output in range(len(cursor)):
        e, end = cursor[output], weights.start[output + 1]
        if e < end and weights.row[e] < stop:
            total = full_like(load_wide(tile.registers, (result, 0, 0)), 0.0)
            while e < end and weights.row[np.uintp(e)] < stop:
                r = weights.row[np.uintp(e)] - tile.first
                total += weights.value[np.uintp(e)] * load_wide(tile.registers, (result, r, 0))
                e += 1
            accumulate(product, (output, tile.panel * tile.registers.shape[2]), widen(total))
            cursor[output] = e


class Supply(NamedTuple):
    """All that compiled code needs to compute rows of the Gram matrix of `X[points]`, whose columns are `panels`."""

    program: Program
    layout: Layout
    X: Array
    points: Index
    panels: Panels
    row: Rows
    registers: Array
    point: Array


@inner
def supply_row(supply: Supply, t: int, out: Array) -> None:
    """Write row t into `out`, which must have room for whole panels."""
    program, layout, X, points, panels, row, registers, point = supply
    pack_rows(layout, X, points[t : t + 1], row)
    for panel in range(0, len(panels.value), HEIGHT):
        tile = _Tile(np.intp(0), panel, min(HEIGHT, len(panels.value) - panel), np.bool_(True), registers, point)
        _run(program, layout, row, panels, tile)
        for r in range(tile.height):
            store(out, ((panel + r) * registers.shape[2],), load_wide(registers, (program.outputs[0], r, 0)))

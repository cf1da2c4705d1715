"""Lay points out for `tiles`: the rows of a block as sparse vectors, and its columns as dense panels.

A distance does not change when the data are shifted, so each feature is shifted by its commonest value, or else its
median. That keeps ‖x‖² + ‖z‖² - 2xᵀz from cancelling. It also makes one-hot, count and pixel features sparse again
after standardisation, and the zeros of a row then cost nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from optkm.arrays import Array, Index, read_only
from optkm.compiled.jit import brief, entry
from optkm.compiled.lanes import WIDE, full_like, load_wide, store
from optkm.compiled.memory import aligned
from optkm.kernels.engine.tracing import Space

_CHUNK = 28 * 1024 // WIDE  # features of a panel that stay in the L1 cache while rows pass over them
_LARGE = 1e3
_SAMPLE = 63  # rows that choose the shift


class Layout(NamedTuple):
    """The features of a program's spaces, end to end, each space cut into chunks."""

    column: Index  # feature -> column of the data
    shift: Array  # feature -> what is subtracted from it
    factor: Array  # feature -> what it is then multiplied by
    edge: Index  # chunk -> its first feature
    span: Index  # space -> its first chunk


class Rows(NamedTuple):
    """Shifted points, as one compressed sparse row matrix for each chunk."""

    start: Index  # (chunk, row) -> its first entry
    feature: Index  # entry -> its feature, counted from the start of the chunk
    value: Array
    norm: Array  # (space, row) -> -½‖x‖²


class Panels(NamedTuple):
    """Shifted points, a wide vector of them to a panel. The last point is repeated to fill the last panel."""

    value: Array  # (panel, feature, lane)
    norm: Array  # (panel, space, lane) -> -½‖z‖²
    size: int


def lay_out(spaces: list[Space], X: Array) -> tuple[Layout, float]:
    """The layout for these spaces, and about what share of the shifted values is not zero."""
    column: list[int] = []
    shiftable, edge, span = list[bool](), [0], [0]
    for space in spaces:
        size = len(space.columns)
        chunks = -(-size // _CHUNK)
        edge += [len(column) + size * (k + 1) // chunks for k in range(chunks)]
        span.append(len(edge) - 1)
        column += space.columns
        shiftable += [space.shiftable] * size
    shift, factor = np.zeros(len(column)), np.ones(len(column))
    for (columns, _, scaling), first, last in zip(spaces, span, span[1:], strict=False):
        if scaling:
            features = slice(edge[first], edge[last])
            shift[features], factor[features] = scaling.centre[list(columns)], scaling.factor[list(columns)]
    layout = Layout(np.array(column, np.intp), shift, factor, np.array(edge, np.intp), np.array(span, np.intp))
    sample = np.ascontiguousarray(X[:: -(-len(X) // _SAMPLE)].T[layout.column])
    sample.sort()
    density, largest = _choose_shifts(sample, np.array(shiftable, bool), shift)
    for k in np.flatnonzero(abs(shift) > _LARGE) if largest > _LARGE else ():
        sizes = abs(X[:, column[k]])  # Subtracting a huge code for "missing" would round the real values away.
        shift[k] *= not (shiftable[k] and ((sizes > 0) & (sizes < abs(shift[k]) / _LARGE)).any())
    return layout, density


@brief
def _choose_shifts(sample: Array, shiftable: Array, shift: Array) -> tuple[float, float]:
    features, size = sample.shape
    nonzero, largest = 0, 0.0
    for k in range(features):
        if shiftable[k]:
            shift[k], longest, run = sample[k, size // 2], size // 8 + 1, 0
            for i in range(size):
                run = run + 1 if i and sample[k, i] == sample[k, i - 1] else 1
                if run > longest:
                    shift[k], longest = sample[k, i], run
        largest = max(largest, abs(shift[k]))
        for i in range(size):
            nonzero += sample[k, i] != shift[k]
    return nonzero / max(sample.size, 1), largest


def empty_rows(layout: Layout, n: int, dtype: Any) -> Rows:
    room = n * len(layout.column) + 1
    start, norm = np.empty((len(layout.edge) - 1, n + 1), np.intp), np.empty((len(layout.span) - 1, n), dtype)
    return Rows(start, np.empty(room, np.uint8), np.empty(room, dtype), norm)


@entry
def pack_rows(layout: Layout, X: Array, index: Index, rows: Rows) -> None:
    """Write the points `X[index]` as the rows of a block."""
    column, shift, factor, edge, span = layout
    start, feature, value, norm = rows
    used = np.uintp(0)  # Unsigned indices spare Numba its test for negative ones.
    for space in range(len(span) - 1):
        for chunk in range(span[space], span[space + 1]):
            first = np.uintp(edge[chunk])
            for r in range(len(index)):
                start[chunk, r], i, square = used, np.uintp(index[r]), 0.0
                for k in range(first, np.uintp(edge[chunk + 1])):
                    x = (X[i, np.uintp(column[k])] - shift[k]) * factor[k]
                    feature[used], value[used] = k - first, x
                    used += np.uintp(x != 0)  # A zero is overwritten by the next entry, with no branch to mispredict.
                    square += x * x
                norm[space, r] = (norm[space, r] if chunk > span[space] else 0.0) - 0.5 * square
            start[chunk, len(index)] = used


def pack_panels(layout: Layout, X: Array, index: Index, dtype: Any) -> Panels:
    """The points `X[index]` as the columns of a block."""
    width = WIDE // np.dtype(dtype).itemsize
    count = -(-len(index) // width)
    value = aligned((count, len(layout.column), width), dtype)
    panels = Panels(value, np.empty((count, len(layout.span) - 1, width), dtype), len(index))
    _fill_panels(layout, read_only(X), index, panels)
    return panels


@entry
def _fill_panels(layout: Layout, X: Array, index: Index, panels: Panels) -> None:
    column, shift, factor, edge, span = layout
    value, norm, size = panels
    count, _, width = value.shape
    flat, first = X.ravel(), np.empty(width, np.uintp)
    for panel in range(count):
        for lane in range(width):
            first[lane] = index[min(panel * width + lane, size - 1)] * X.shape[1]
        for space in range(len(span) - 1):
            total = full_like(load_wide(norm, (panel, space, 0)), 0.0)
            for k in range(edge[span[space]], edge[span[space + 1]]):
                lanes, offset, centre, scale = value[panel, k], np.uintp(column[k]), shift[k], factor[k]
                for lane in range(width):
                    lanes[lane] = (flat[first[lane] + offset] - centre) * scale
                total += load_wide(lanes, (0,)) * load_wide(lanes, (0,))
            store(norm, (panel, space, 0), -0.5 * total)

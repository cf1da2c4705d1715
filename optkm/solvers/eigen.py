"""Leading eigenvectors, by a restarted block Krylov method, or by LAPACK if a good part of them is wanted."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg

from optkm.arrays import Array, sample
from optkm.compiled.blas import single_blas
from optkm.forms import Eigenproblem
from optkm.inputs import require_memory
from optkm.kernels.factor import dense_features, is_narrow
from optkm.solvers.protocol import Run

_DEPTH = 10  # blocks in the Krylov space before a restart


def leading_vectors(form: Eigenproblem, start: Array | None, run: Run) -> Iterator[Array]:
    """Yield ever better vectors, with spare ones, from when their residuals promise an error within the tolerance.

    Products are in float32 for as long as its noise is below that error.
    """
    n, r = len(form), form.rank
    width = 8 * ((5 * r // 4 + 11) // 8)
    what, advice = f"finding {r} eigenvectors of {n} samples", "ask for fewer components, or use LowRank(kernel)"
    whole = n < 2 * _DEPTH * width
    if is_narrow(form.gram) and (whole or form.gram.shared.width <= 2 * width):
        require_memory(32 * n * r, what, "ask for fewer components")
        run.iterations += 1
        F = dense_features(form.gram)
        F = np.pad(F - F.mean(axis=0), ((0, 0), (0, max(r - F.shape[1], 0))))
        yield linalg.svd(F, full_matrices=False, overwrite_a=True)[0]
        return
    require_memory(32 * n * (n if whole else _DEPTH * width), what, advice)
    if whole:
        run.iterations += 1
        yield linalg.eigh(form.toarray(), overwrite_a=True, driver="evd")[1][:, ::-1].copy()
        return
    with single_blas:
        block, target = _sketch(form, width), max(run.tol**2 / 4, 1e-17)  # A vector's error is the root of the gap.
    if start is not None:
        block[:, : min(width, start.shape[1])] = start[:, :width]
    noise = form.rough_noise
    for restarts in range(30):
        dtype: Any = np.float32 if 0 < noise < np.inf and restarts < 3 else np.float64
        for basis, image, projected in form.krylov(block, np.empty((n, 0)), _DEPTH, dtype):
            with single_blas:
                values, axes = (part[..., ::-1] for part in np.linalg.eigh(projected))
                vectors = basis @ axes[:, : 2 * width]
                misses = np.linalg.norm(image @ axes[:, :r] - vectors[:, :r] * values[:r], axis=0)
            run.iterations += 1
            run.record(gap := _estimated_gap(values, misses, width))
            floor = _estimated_gap(values, np.full(r, 3 * noise), width) if dtype is np.float32 else 0.0
            too_rough = floor >= max(gap, target)
            if (done := gap <= target) or too_rough or run.limit:
                break
        if run.limit or (done and not too_rough):
            yield vectors
            if (target := target / 100) < 1e-21:
                return
        block, noise = vectors[:, :width], noise if not (too_rough or done) else 0.0
    yield block


def _estimated_gap(values: Array, misses: Array, width: int) -> float:
    """The largest squared error of a vector: its residual over its distance from the eigenvalues that are left out."""
    wanted = abs(values[: len(misses)])
    distances = np.maximum(wanted - values[width - 1], wanted / 100) + 1e-300
    return float(min((np.maximum(misses - 1e-13 * wanted[0], 0) / distances).max(), 1) ** 2)


def _sketch(form: Eigenproblem, width: int) -> Array:
    """Eigenvectors of a sample, extended to all points. That saves about two products with the whole matrix."""
    rng = np.random.default_rng(0)
    rows = sample(len(form), max(4 * width, int(2 * len(form) ** 0.5)))
    vectors = np.linalg.eigh(Eigenproblem(form.gram.take(rows), width).toarray())[1][:, : -width - 1 : -1]
    block = form.gram.times(vectors - vectors.mean(axis=0), rows)
    block -= block.mean(axis=0)
    # A little noise lets the iteration find a direction that the sample lacks.
    return block / (np.linalg.norm(block, axis=0) + 1e-300) + 1e-3 * (rng.random(block.shape) - 0.5) / len(form) ** 0.5

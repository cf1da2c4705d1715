"""Leading eigenvectors, by a restarted block Krylov method, or by LAPACK if a good part of them is wanted."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from optkm.arrays import Array
from optkm.forms import Eigenproblem
from optkm.inputs import require_memory
from optkm.solvers.protocol import Run

_DEPTH = 8  # blocks in the Krylov space before a restart


def leading_vectors(form: Eigenproblem, start: Array | None, run: Run) -> Iterator[Array]:
    """Yield ever better vectors, with spare ones, from when their residuals promise an error within the tolerance."""
    n, r = len(form), form.rank
    width = r + max(10, r // 2)
    if n < 2 * _DEPTH * width:
        require_memory(32 * n**2, f"{r} eigenvectors of {n} samples", "ask for fewer components")
        run.iterations += 1
        yield linalg.eigh(form.toarray(), overwrite_a=True, driver="evd")[1][:, ::-1].copy()
        return
    block, tol = _sketch(form, width), max(run.tol**2 / 25, 1e-16)  # A vector's error is the root of the gap.
    if start is not None:
        block[:, : min(width, start.shape[1])] = start[:, :width]
    for _ in range(100):
        for basis, image in form.krylov(block, np.empty((n, 0))):
            run.iterations += 1
            values, axes = np.linalg.eigh(basis.T @ image)
            values, axes = values[::-1], axes[:, : -2 * width - 1 : -1]
            wanted = axes[:, :r]
            misses = np.linalg.norm(image @ wanted - basis @ (wanted * values[:r]), axis=0)
            # An eigenvalue is off by its squared residual over its distance from those that are left out.
            errors = misses**2 / np.maximum(values[:r] - values[width - 1], misses + 1e-300)
            run.record(gap := float(errors.sum() / (abs(values[:r]).sum() + 1e-300)))
            if gap <= tol / 4 or run.limit:
                yield basis @ axes
                if (tol := min(tol, gap) / 16) < 1e-20:
                    return
            if basis.shape[1] == _DEPTH * width:
                block = basis @ axes[:, :width]
                break
    yield block


def _sketch(form: Eigenproblem, width: int) -> Array:
    """Eigenvectors of a sample, extended to all points. That saves about two products with the whole matrix."""
    rng = np.random.default_rng(0)
    rows = np.sort(rng.permutation(len(form))[: max(4 * width, int(3 * len(form) ** 0.5))])
    vectors = np.linalg.eigh(Eigenproblem(form.gram.take(rows), width).toarray())[1][:, : -width - 1 : -1]
    block = form.gram.times(vectors - vectors.mean(axis=0), rows)
    block -= block.mean(axis=0)
    # A little noise lets the iteration find a direction that the sample lacks.
    return block / (np.linalg.norm(block, axis=0) + 1e-300) + 1e-3 * rng.standard_normal(block.shape) / len(form) ** 0.5

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose

from optkm.compiled import elementary
from optkm.compiled.lanes import load, narrow_count, store

WIDE_RANGE = np.geomspace(1e-30, 1e30, 2048)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "x"),
    [
        ("exp", np.r_[np.linspace(-59, 80, 2045), np.inf, -np.inf, np.nan]),
        ("log", np.r_[WIDE_RANGE[4:], 0, -1, np.inf, np.nan]),
        ("log1p", np.r_[WIDE_RANGE, -np.geomspace(1e-30, 0.99, 2048)]),
        ("tanh", np.r_[WIDE_RANGE, np.linspace(-5, 5, 2048)]),
    ],
)
def test_within_a_few_units_in_the_last_place_of_numpy(name, x, dtype):
    function = getattr(elementary, name)

    @njit
    def apply(values):
        for t in range(0, len(values), narrow_count(values)):
            store(values, (t,), function(load(values, (t,))))

    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(dtype).astype(float))
    apply(values := x.astype(dtype))
    assert_allclose(values, expected, rtol=4 * np.finfo(dtype).eps)

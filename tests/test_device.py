"""The GPU's code. It runs on JAX's CPU arrays, and also on a GPU if there is one."""

import pickle
from dataclasses import dataclass

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import optkm
from optkm import resources, weighting
from optkm.kernels import RBF, DistanceKernel, Laplacian, Linear, PNormT, Polynomial, Sigmoid
from optkm.kernels.engine import device, placement
from optkm.kernels.gram import Gram
from optkm.problems import SVMDual


@dataclass(frozen=True)
class Bump(DistanceKernel):
    def profile(self, distance):
        return np.where(distance < 3, np.maximum(1 - distance / 3, 0) ** 2.3, 0) + np.log(2 + abs(distance))


@pytest.fixture(params=["cpu", "gpu"])
def trips(request, monkeypatch):
    """Sends all work to the device, in small tiles, and lists the sources that it makes."""
    if request.param == "cpu":
        monkeypatch.setattr(resources, "_gpus", lambda: jax.devices("cpu"))
    elif jax.default_backend() != "gpu":
        pytest.skip("there is no GPU")
    made, real = [], device.OnDevice
    monkeypatch.setattr(device, "OnDevice", lambda *fields: made.append(real(*fields)) or made[-1])
    monkeypatch.setattr(device, "HEIGHTS", (64, 64))
    monkeypatch.setattr(device, "WIDTHS", (128, 128))
    monkeypatch.setattr(placement, "WORTH_A_TRIP", 0)
    monkeypatch.setattr(placement, "WORTH_A_TRANSFER", 0)
    yield made
    assert made


@pytest.mark.parametrize(
    "kernel",
    [
        Laplacian().on([0, 2]) + 2 * Sigmoid() * Polynomial(2).normalized(),
        PNormT(1.5, 0.7) + PNormT(1) + PNormT(np.inf) + PNormT(1.7),
        Bump() + Polynomial(0),
    ],
    ids=repr,
)
def test_every_instruction(trips, kernel):
    X = np.random.default_rng(0).normal(size=(150, 3))
    expected = kernel(X)
    with optkm.using(device="cuda"):
        assert_allclose(kernel(X), expected, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(("d", "repeated"), [(70, 0), (70, 5), (210, 0)])
def test_distances_of_wide_points_do_not_cancel(trips, d, repeated):
    X = 1e4 + np.random.default_rng(0).normal(size=(100, d))
    X[:repeated] = X[-1] + 1e-7 * X[:repeated] / 1e4
    kernel = Laplacian() + 1e-10 * Linear()
    expected = kernel(X)
    with optkm.using(device="cuda"):
        assert_allclose(kernel(X), expected, rtol=1e-12)


@pytest.mark.parametrize(("dtype", "atol"), [(np.float32, 1e-4), (np.float64, 1e-12)])
def test_a_product_over_tiles_of_both_sizes(trips, monkeypatch, dtype, atol):
    monkeypatch.setattr(device, "HEIGHTS", (16, 64))
    monkeypatch.setattr(device, "WIDTHS", (32, 128))
    X, weights = np.split(np.random.default_rng(0).normal(size=(150, 4)), [3], axis=1)
    expected = RBF(0.5)(X) @ weights
    with optkm.using(device="cuda"):
        assert_allclose(Gram.of(RBF(0.5), X).times(weights, dtype=dtype), expected, atol=atol, rtol=0)


def test_a_certificate_from_the_device_holds_on_the_cpu(trips, noisy):
    X, y = (part[:700] for part in noisy)
    solution = optkm.solve(SVMDual(X, y), device="cuda")
    assert solution.status == "optimal"
    assert SVMDual(X, y).certify(solution).proven_gap < 1.001e-6


def test_a_model_moves_between_devices(trips, noisy):
    X, y = noisy[0][:300], np.arange(300) % 4
    model = optkm.SVC(device="cuda", decision_function_shape="ovo").fit(X, y)
    scores, count = model.decision_function(X), len(trips)
    assert_allclose(pickle.loads(pickle.dumps(model)).set_params(device="cpu").decision_function(X), scores, atol=1e-12)
    assert len(trips) == count


@pytest.mark.parametrize("criterion", [weighting.centered_alignment, weighting.improved_local_polarization])
def test_criteria(trips, wine, criterion):
    arguments = wine[0][:, :3], wine[1], [RBF(), PNormT()], np.linspace(0, 2, len(wine[1]))
    expected = criterion(*arguments)
    with optkm.using(device="cuda"):
        assert_allclose(criterion(*arguments), expected, rtol=1e-11)


def test_a_device_that_is_not_there(wine):
    with pytest.raises(RuntimeError, match="GPU"):
        optkm.SVC(device="cuda:99").fit(*wine)
    with pytest.raises(ValueError, match="device must be"):
        optkm.SVC(device="gpu").fit(*wine)

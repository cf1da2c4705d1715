"""exp, log and tanh of SIMD vectors, within a few units in the last place, in float32 and float64."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from optkm.compiled.jit import inner
from optkm.compiled.lanes import (
    Vector,
    absolute,
    by_precision,
    exponent_field,
    full_like,
    maximum,
    minimum,
    shift_into_exponent,
    where,
)


def _economised(series: list[float], low: float, high: float, terms: int) -> tuple[float, ...]:
    """Shorten a power series to a near-minimax polynomial on [low, high]. The highest power comes first."""
    shortened = Polynomial(series).convert(kind=Chebyshev, domain=[low, high]).truncate(terms)
    return tuple(shortened.convert(kind=Polynomial).coef[::-1].tolist())


# exp(r) = 1 + r P(r) for |r| <= log(2) / 2, and atanh(s) = s + s³ Q(s²) for |s| <= (√2 - 1) / (√2 + 1).
_EXP_32, _EXP_64 = (_economised([1 / math.factorial(k) for k in range(1, 16)], -0.35, 0.35, n) for n in (6, 11))
_ATANH_32, _ATANH_64 = (_economised([1 / k for k in range(3, 25, 2)], 0.0, 0.0295, n) for n in (3, 7))

# log(2) in two parts. The first is short, so that its product with an exponent is exact.
_LOG_2_HIGH, _LOG_2_LOW = 0.693359375, -2.121944400546905827679e-4


@inner
def _horner(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    total = full_like(x, coefficients[0])
    for k in range(1, len(coefficients)):
        total = total * x + coefficients[k]
    return total


@inner
def _expm1_near_zero(r: Vector) -> Vector:
    return r * _horner(r, by_precision(r, _EXP_32, _EXP_64))


@inner
def exp(x: Vector) -> Vector:
    """e ** x. Results near the denormal range become zero, because arithmetic on denormals is slow."""
    x = minimum(x, by_precision(x, 88.8, 709.9))
    # Adding this constant rounds to an integer, and leaves it in the low bits with the exponent's bias.
    rounder = by_precision(x, 1.5 * 2.0**23 + 127, 1.5 * 2.0**52 + 1023)
    rounded = x * (1 / math.log(2)) + rounder
    n = rounded - rounder
    r = x - n * _LOG_2_HIGH - n * _LOG_2_LOW
    return where(x < by_precision(x, -60.0, -700.0), 0.0, (_expm1_near_zero(r) + 1.0) * shift_into_exponent(rounded))


@inner
def log_of_positive(x: Vector) -> Vector:
    """log(x) for a positive, finite and normal x."""
    offset, bias = by_precision(x, (2.0**23, 127.0), (2.0**52, 1023.0))
    field = minimum(exponent_field(x * math.sqrt(2)) - offset, 2 * bias - 1)
    m = x * shift_into_exponent((offset + 2 * bias) - field)  # x = m 2ⁿ, with m between √½ and √2
    s = (m - 1.0) / (m + 1.0)
    square = s * s
    half = s + s * square * _horner(square, by_precision(x, _ATANH_32, _ATANH_64))
    return (field - bias) * math.log(2) + (half + half)


@inner
def log(x: Vector) -> Vector:
    """log(x), with NumPy's answers at zero, at infinity and for a negative x."""
    special = where(x == 0.0, -np.inf, where(x < 0.0, np.nan, x))
    return where(x > 0.0, where(x < np.inf, log_of_positive(x), x), special)


@inner
def log1p(x: Vector) -> Vector:
    """log(1 + x), corrected for the rounding of the sum."""
    total = x + 1.0
    return log(total) + where(absolute(x) < 0.5, (x - (total - 1.0)) / total, 0.0)


@inner
def tanh(x: Vector) -> Vector:
    """tanh(x), from exp(2x) - 1, which is taken without cancellation near zero."""
    twice = maximum(minimum(x + x, 50.0), -50.0)
    grown = where(absolute(twice) < 0.35, _expm1_near_zero(twice), exp(twice) - 1.0)
    return grown / (grown + 2.0)

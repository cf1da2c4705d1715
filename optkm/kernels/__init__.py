"""Kernels, their algebra and their definiteness."""

from optkm.kernels.base import Kernel, Normalized, Product, Restricted, Scaled, Standardized, Sum
from optkm.kernels.definiteness import Convexity, IndefiniteKernelError
from optkm.kernels.distance import RBF, DistanceKernel, Laplacian, PNormExponential, PNormT
from optkm.kernels.dot import Linear, Polynomial, Sigmoid
from optkm.kernels.given import Function, Precomputed
from optkm.kernels.low_rank import LowRank
from optkm.kernels.pairs import Pairs

__all__ = [
    "RBF",
    "Convexity",
    "DistanceKernel",
    "Function",
    "IndefiniteKernelError",
    "Kernel",
    "Laplacian",
    "Linear",
    "LowRank",
    "Normalized",
    "PNormExponential",
    "PNormT",
    "Pairs",
    "Polynomial",
    "Precomputed",
    "Product",
    "Restricted",
    "Scaled",
    "Sigmoid",
    "Standardized",
    "Sum",
]

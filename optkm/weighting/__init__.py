"""How much a kernel, a feature or a sample should count."""

from optkm.weighting.criteria import (
    alignment,
    centered_alignment,
    improved_local_polarization,
    local_polarization,
    polarization,
    proportional_weights,
)
from optkm.weighting.memberships import memberships
from optkm.weighting.relief import ReliefF

__all__ = [
    "ReliefF",
    "alignment",
    "centered_alignment",
    "improved_local_polarization",
    "local_polarization",
    "memberships",
    "polarization",
    "proportional_weights",
]

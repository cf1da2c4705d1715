"""The results of `optkm.leave_one_out` and `optkm.regularization_path`, whose many fits share their work."""

from optkm.search.leave_one_out import LeftOut
from optkm.search.path import Path

__all__ = ["LeftOut", "Path"]

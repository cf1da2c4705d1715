"""Canonical forms: all that a native solver knows about a problem."""

from optkm.forms.box_qp import BoxQP

__all__ = ["BoxQP"]

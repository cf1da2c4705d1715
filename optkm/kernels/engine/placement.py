"""Which work goes to the GPU, if one has been asked for."""

from typing import Any

from optkm.kernels.engine.sources import Source, Tiled
from optkm.kernels.engine.wide import Wide
from optkm.resources import accelerator

WORTH_A_TRIP = 4e6
"""Nanoseconds on one core. Less work is done before the GPU could answer."""

WORTH_A_TRANSFER = 8.0
"""Nanoseconds for a value on one core. A cheaper one is computed faster than it could be fetched from the GPU."""


def placed(source: Source, size: float, *, fetched: bool = False) -> Any:
    """The source to compute `size` values with. They are `fetched` if they are wanted themselves, not their sums."""
    if (device := accelerator.get()) is None or not isinstance(source, Tiled | Wide):
        return source
    if size * source.cost < WORTH_A_TRIP or (fetched and source.cost < WORTH_A_TRANSFER):
        return source
    from optkm.kernels.engine.device import OnDevice

    return OnDevice(source.X, source.program, source.layout, source.cost, device)

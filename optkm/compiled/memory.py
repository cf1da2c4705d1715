"""Scratch memory for compiled loops."""

import math
from ctypes import addressof, c_char
from threading import local
from typing import Any

import numpy as np

from optkm.arrays import Array


def aligned(shape: tuple[int, ...], dtype: Any, raw: Any = None) -> Array:
    """An uninitialised array that starts on a cache line. A load that straddles two lines costs double.

    It lies in `raw`, the `base` of an earlier one, if that has the type and the room.
    """
    if raw is None or raw.dtype != dtype or len(raw) < math.prod(shape) + 16:
        raw = np.empty(math.prod(shape) + 16, dtype)
    return np.ndarray(shape, dtype, raw, -addressof(c_char.from_buffer(raw)) % 64)


class Room(local):
    """Memory that each thread reuses for one array of each type at a time, because fresh pages are slow to touch."""

    def __init__(self) -> None:
        self._raw: dict[Any, Any] = {}

    def array(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """An uninitialised array, which takes the place of the last one of its type."""
        self._raw[dtype] = (array := aligned(shape, dtype, self._raw.get(dtype))).base
        return array

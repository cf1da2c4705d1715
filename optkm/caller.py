"""Warnings that point at the user's own line, however deep in the package they arise."""

import sys
import warnings

_BETWEEN = ("optkm", "sklearn", "joblib", "contextlib")  # the packages that may stand between that line and ours


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in _BETWEEN:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)

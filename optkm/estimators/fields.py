"""An estimator's parameters, from its annotated attributes."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self, dataclass_transform

from sklearn.base import BaseEstimator

from optkm.parameters import changed


@dataclass_transform(kw_only_default=True, eq_default=False)
class Fields(BaseEstimator):
    """Turns the annotated attributes of each subclass into its constructor's parameters."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        dataclass(kw_only=True, eq=False, repr=False)(cls)

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        return super()._get_param_names()  # Reading the signature anew would be most of the time of a clone.

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A nested one, such as `kernel__gamma`, replaces the frozen kernel by a changed copy."""
        for key in sorted(params):  # A new part comes before changes to it.
            name, _, inner = key.partition("__")
            part = params.get(name, getattr(self, name, None))
            if inner and hasattr(self, name) and not isinstance(part, BaseEstimator):
                params[name] = changed(part, inner, params.pop(key), name)
        return super().set_params(**params)

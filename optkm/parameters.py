"""Frozen values whose fields scikit-learn can list and tune."""

import dataclasses
import inspect
from functools import cache
from typing import Any, Self


class Parameterised:
    """A frozen dataclass that has `get_params`, and `replace` in place of `set_params`."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name. Those of a part are named `part__parameter`."""
        params = self._fields()
        for name, part in self._fields().items():
            if deep and isinstance(part, Parameterised):
                params |= {f"{name}__{inner}": value for inner, value in part.get_params().items()}
        return params

    def replace(self, **params: Any) -> Self:
        """A copy with some parameters changed, named as in `get_params`."""
        if not params:
            return self
        fields = self._fields()
        for key in sorted(params):  # A new part comes before changes to it.
            name, _, inner = key.partition("__")
            if name not in fields or (inner and not isinstance(fields[name], Parameterised)):
                raise ValueError(f"{self!r} has no parameter {key!r}; it has {', '.join(self.get_params()) or 'none'}")
            fields[name] = fields[name].replace(**{inner: params[key]}) if inner else params[key]
        return self._rebuilt(fields)

    def __sklearn_clone__(self) -> Self:
        return self

    def _fields(self) -> dict[str, Any]:
        fields: tuple[Any, ...] = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
        return {field.name: getattr(self, field.name) for field in fields}

    def _rebuilt(self, fields: dict[str, Any]) -> Self:
        return type(self)(**fields)


@cache
def require_fields(kind: type) -> None:
    """Refuse a subclass that annotates new attributes as if they were parameters, but is no dataclass."""
    own = vars(kind)
    if "__init__" in own or "__dataclass_fields__" in own:
        return
    for name, annotation in inspect.get_annotations(kind).items():
        inherited = any(hasattr(base, name) for base in kind.__bases__)
        if name in own and not (inherited or name.startswith("_") or "ClassVar" in str(annotation)):
            raise TypeError(
                f"{kind.__name__}.{name} is not a parameter, because the class is not a dataclass; "
                "put @dataclass(frozen=True) above the class, or mark a constant as a ClassVar"
            )


def changed(part: Any, key: str, value: Any, name: str) -> Any:
    """A copy of the parameter `name` with a new value at `key`: a field, a dict's key, or a list's position."""
    position, _, inner = key.partition("__")
    if isinstance(part, Parameterised):
        return part.replace(**{key: value})
    if isinstance(part, dict) or (part is None and name.endswith("_params")):
        return (part or {}) | {key: value}
    if isinstance(part, list | tuple) and position.isdigit() and (k := int(position)) < len(part):
        return [*part[:k], changed(part[k], inner, value, f"{name}__{k}") if inner else value, *part[k + 1 :]]
    raise ValueError(f"{name}__{key} cannot be set, because {name} is {part!r}, which has no parameter {position!r}")

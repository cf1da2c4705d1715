"""From what users may pass as `scoring` to scorers by name."""

from collections.abc import Mapping
from typing import Any

from sklearn.metrics import check_scoring, cohen_kappa_score, get_scorer_names, make_scorer

from optkm.experiments.scores import DETAILS, KEYS

_OWN = {"kappa": make_scorer(cohen_kappa_score), "macro_recall": "recall_macro"}


def as_scorers(scoring: Any) -> dict[str, Any]:
    """Scorers by the name of their column, from a name, a callable, a list of these, or a dict."""
    if isinstance(scoring, Mapping):
        named = list(scoring.items())
    else:
        listed = sorted(scoring, key=_name) if isinstance(scoring, set) else scoring
        named = [(_name(one), one) for one in (listed if isinstance(listed, list | tuple) else [listed])]
    names = [name for name, _ in named]
    if not names:
        raise ValueError("scoring is empty; name at least one score, such as 'accuracy'")
    for name in names:
        if not isinstance(name, str) or names.count(name) > 1 or name in KEYS + DETAILS:
            raise ValueError(f"a score cannot be named {name!r}: it needs a column of its own; name it in a dict")
    return {name: _scorer(one) for name, one in named}


def _name(scorer: Any) -> str:
    name = scorer if isinstance(scorer, str) else getattr(scorer, "__name__", "")
    return name if isinstance(scorer, str) or name.isidentifier() else "score"


def _scorer(given: Any) -> Any:
    if not (callable(given) or (isinstance(given, str) and given in [*_OWN, *get_scorer_names()])):
        raise ValueError(
            f"a score must be 'kappa', 'macro_recall', one of sklearn.metrics.get_scorer_names(), "
            f"or a function (estimator, X, y), not {given!r}"
        )
    return check_scoring(scoring=_OWN.get(given, given) if isinstance(given, str) else given)

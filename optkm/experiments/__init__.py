"""Compare models on data sets, test the differences, and print the tables. Figures are in `plots`."""

from importlib import import_module
from types import ModuleType

from optkm.experiments.comparison import FitWarning, compare
from optkm.experiments.paired import TTest, holm, paired_t, t_test, wilcoxon_holm
from optkm.experiments.ranking import Friedman, Nemenyi, friedman, nemenyi, optimal_rates, ranks
from optkm.experiments.scores import MissingResultsWarning, TooFewDatasetsWarning, mean_scores
from optkm.experiments.tables import table

__all__ = [
    "FitWarning",
    "Friedman",
    "MissingResultsWarning",
    "Nemenyi",
    "TTest",
    "TooFewDatasetsWarning",
    "compare",
    "friedman",
    "holm",
    "mean_scores",
    "nemenyi",
    "optimal_rates",
    "paired_t",
    "ranks",
    "t_test",
    "table",
    "wilcoxon_holm",
]


def __getattr__(name: str) -> ModuleType:
    if name == "plots":  # It needs matplotlib, which is an extra.
        return import_module(f"{__name__}.plots")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

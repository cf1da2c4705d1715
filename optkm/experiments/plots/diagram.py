"""The critical-difference diagram."""

from typing import Any

from optkm.experiments.plots.canvas import Axes, axes, literal
from optkm.experiments.ranking import Nemenyi, nemenyi

_BAR = 0.45  # the distance between bars, where that between names is 1


def critical_difference(
    results: Any,
    score: str | None = None,
    *,
    alpha: float = 0.05,
    greater_is_better: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Mean ranks, with a bar across each group of models that Nemenyi's test cannot tell apart.

    `results` is what `nemenyi` takes, or what it returns.
    """
    given = isinstance(results, Nemenyi)
    test = results if given else nemenyi(results, score, alpha=alpha, greater_is_better=greater_is_better)
    ranked, CD = test.mean_ranks.sort_values(kind="stable"), test.critical_difference
    groups = [group for group in test.groups if len(group) > 1]
    k, half = len(ranked), (len(ranked) + 1) // 2
    first, margin = _BAR * len(groups) + 0.9, 0.04 * (k - 1)
    longest = max(len(str(name)) for name in ranked.index)
    ax = axes(ax, (max(4.0, 0.25 * k) + 0.16 * (longest + 8), 0.25 * (first + half + 3)))
    ax.set(xlim=(1 - margin, max(k, 1 + CD) + margin), ylim=(first + half - 0.4, -2.9))
    ax.set_axis_off()

    ax.plot([1, k], [0, 0], color="black", linewidth=1)
    ax.vlines(range(1, k + 1), 0, -0.25, color="black", linewidth=1)
    for rank in range(1, k + 1, 1 + k // 21):
        ax.text(rank, -0.35, str(rank), ha="center", va="bottom")
    ax.plot([1, 1 + CD], [-1.7, -1.7], color="black", linewidth=1, marker="|")
    ax.text(1 + CD / 2, -1.9, f"CD = {CD:.2f}", ha="center", va="bottom")
    for place, (name, rank) in enumerate(ranked.items()):
        left = place < half
        edge, depth = (1 - margin, first + place) if left else (k + margin, first + k - 1 - place)
        ax.plot([rank, rank, edge], [0, depth, depth], color="0.35", linewidth=0.8)
        label = f"{literal(name)} ({rank:.2f}) " if left else f" ({rank:.2f}) {literal(name)}"
        ax.text(edge, depth, label, ha="right" if left else "left", va="center")
    for number, group in enumerate(groups, 1):
        ends = ranked.loc[[group[0], group[-1]]].to_numpy() + [-margin / 4, margin / 4]  # noqa: RUF005
        ax.plot(ends, [_BAR * number] * 2, color="C3", linewidth=3, solid_capstyle="butt", gid="group")
    return ax

"""Formulas for display. They are written once, as Unicode text, and translated for LaTeX."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

_LATEX = {
    **{"γ": r"\gamma", "ω": r"\omega", "θ": r"\theta", "⪯": r"\preceq", "κ": r"\kappa", "μ": r"\mu"},
    **{"α": r"\alpha", "β": r"\beta", "ρ": r"\rho", "ν": r"\nu", "ℓ": r"\ell", "Σ": r"\sum", "½": r"\tfrac12"},
    **{"≤": r"\le", "≥": r"\ge", "‖": r"\|", "²": "^2", "ᵀ": r"^\top", "*": "^*", "∞": r"\infty", "·": r"\cdot"},
}


@dataclass(frozen=True)
class Formulation:
    """Lines of a label and a formula. They hold only our own words and numbers, so nothing needs escaping."""

    lines: Sequence[tuple[str, str]]

    def __str__(self) -> str:
        width = max(len(label) for label, _ in self.lines)
        return "\n".join(f"{label:{width}}  {formula}" for label, formula in self.lines)

    def latex(self) -> str:
        rows = (rf"&\text{{{label}}} && {_translate(formula)}" for label, formula in self.lines)
        return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"


def _translate(formula: str) -> str:
    formula = re.sub(r"(\d)e([-+]\d+)", lambda match: f"{match[1]}·10^{{{int(match[2])}}}", formula)
    formula = re.sub(r"[a-z]{2,}( [a-z]{2,})* ?", lambda match: rf"\text{{{match[0]}}}", formula)
    return "".join(f"{_LATEX[c]} " if c in _LATEX else c for c in re.sub(" {2,}", r" \\quad ", formula))


def polynomial(coefficients: Sequence[float], x: str) -> str:
    """c0 + c1 x + c2 x², highest power first and without zeros."""
    size = max(map(abs, coefficients))
    terms = [
        (f"{c:g} {power}" if abs(c) != 1 or not power else "-" * (c < 0) + power).strip()
        for c, power in zip(coefficients, ("", x, f"{x}²"), strict=True)
        if abs(c) > 1e-14 * size
    ]
    return " + ".join(reversed(terms)).replace("+ -", "- ") or "0"


def interval(low: float, x: str, high: float) -> str:
    """low ≤ x ≤ high, without infinite ends."""
    if math.isinf(low):
        return f"all {x}" if math.isinf(high) else f"{x} ≤ {high + 0.0:g}"
    return f"{x} ≥ {low + 0.0:g}" if math.isinf(high) else f"{low + 0.0:g} ≤ {x} ≤ {high + 0.0:g}"

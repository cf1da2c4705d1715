"""Three ways to write a table, in each of which a user's name stays text."""

import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from tabulate import tabulate

Rows = list[list[str]]

_LATEX = {
    **{char: rf"\{char}" for char in "_%&#${}"},
    **{char: f"{{{char}}}" for char in "[]*`"},  # After \\ or a rule, a bare [ or * would be its option.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r'\texttt{"}',
    "∞": r"$\infty$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "−": "$-$",
    "ℓ": r"$\ell$",
    **{digit: rf"\textsubscript{{{number}}}" for number, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **{  # pdfLaTeX has Greek letters only in formulas, and Unicode spells one of them "lamda".
        letter: "$\\{}$".format(unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda"))
        for letter in "αβγδεζηθικλμνξπρστυφχψω"
    },
    **{
        letter: "$\\{}$".format(unicodedata.name(letter).split()[-1].title().replace("Lamda", "Lambda"))
        for letter in "ΓΔΘΛΞΠΣΥΦΨΩ"
    },
}


class Markup(NamedTuple):
    """`best` is a pattern that marks a cell's figures, and `layout` gets the header as the first row."""

    escape: Callable[[str], str]
    figures: Callable[[str], str]
    best: str
    layout: Callable[[Rows], str]

    def name(self, name: object) -> str:
        """A name on one line, escaped."""
        printable = "".join(" " if unicodedata.category(char) == "Cc" else char for char in str(name))
        return self.escape(" ".join(printable.split()))


def _aligned(rows: Rows, style: str) -> str:
    align = ["left", *["right"] * (len(rows[0]) - 1)]
    return tabulate(rows[1:], rows[0], style, disable_numparse=True, colalign=align)


def _booktabs(rows: Rows) -> str:
    header, *body = (" & ".join(row) + r" \\" for row in rows)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    return "\n".join([begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])


MARKUPS = {
    "text": Markup(str, str, "*{}", lambda rows: _aligned(rows, "simple")),
    "markdown": Markup(
        lambda name: re.sub(r"[\\`*_\[\]<>|&~^$#{}]", r"\\\g<0>", name),
        str,
        "**{}**",
        lambda rows: _aligned(rows, "pipe"),
    ),
    "latex": Markup(
        lambda name: re.sub("-(?=-)", "-{}", name.translate(str.maketrans(_LATEX))),
        lambda figures: figures.replace("-", "$-$").replace("±", r"$\pm$"),
        r"\textbf{{\boldmath {}}}",
        _booktabs,
    ),
}

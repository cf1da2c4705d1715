import html
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from optkm.experiments import MissingResultsWarning, table

NAMES = [
    "a_b_ 5% & #1",
    r"$x^2$ {\bf} ~",
    "[a](b) <b>|</b> &amp;",
    "*star* `c`",
    "two\nlines",
    "007",
    "ν-SVM--₂",
    "end\\",
]


@pytest.fixture
def results():
    rows = pd.DataFrame(
        product(["wine", "iris"], "ba", range(2), range(2)), columns=["dataset", "model", "repeat", "fold"]
    )
    return rows.assign(accuracy=[0.7, 0.9, 0.8, 1, 0.5, 0.5, 0.6, 0.6, 0.1, 0.2, 0.3, 0.7, 0.7, 0.3, 0.2, 0.1])


def cells(text):
    return [re.split(r"\s{2,}", line.strip()) for line in text.splitlines() if not line.startswith("--")]


def test_text_keeps_the_order_and_stars_every_best(results):
    assert cells(table(results, mean_rank=True)) == [
        ["data set", "b", "a"],
        ["wine", "*0.8500 ± 0.1291", "0.5500 ± 0.0577"],
        ["iris", "*0.3250 ± 0.2630", "*0.3250 ± 0.2630"],
        ["mean rank", "*1.25", "1.75"],
    ]


def test_options(results):
    turned = table(results, over="repeats", percent=True, digits=1, transpose=True, greater_is_better=False)
    assert [row[:2] for row in cells(turned)] == [["model", "wine"], ["b", "85.0 ± 7.1"], ["a", "*55.0 ± 7.1"]]
    with pytest.raises(ValueError, match="at least 2 repeats"):
        table(results[results["repeat"] == 0], over="repeats")
    with pytest.raises(ValueError, match="style must be one of"):
        table(results, style="tex")


def test_one_failed_fold_shows_as_a_failure(results):
    results.loc[0, "accuracy"] = np.nan
    with pytest.warns(MissingResultsWarning):
        assert cells(table(results))[1] == ["wine", "failed", "*0.5500 ± 0.0577"]


def test_latex_is_booktabs(results):
    assert table(results[:8].assign(accuracy=results.accuracy - 0.6), style="latex", digits=2).splitlines() == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"data set & b & a \\",
        r"\midrule",
        r"wine & \textbf{\boldmath 0.25 $\pm$ 0.13} & $-$0.05 $\pm$ 0.06 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_names_stay_text_in_markdown():
    text = table(pd.DataFrame(np.eye(len(NAMES)), NAMES, NAMES), style="markdown")
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    assert set(re.findall(r"<(\w+)", page)) == {"table", "thead", "tbody", "tr", "th", "td", "strong"}
    assert page.count("<strong>1.0000</strong>") == len(NAMES)
    for tag in "th", "td":
        shown = map(html.unescape, re.findall(rf"<{tag} [^>]*>(.*)</{tag}>", page))
        assert {name.replace("\n", " ") for name in NAMES} <= set(shown)


def test_names_stay_text_in_latex():
    lines = table(pd.DataFrame({"m": 1.0}, NAMES), style="latex").splitlines()[4:-2]
    assert [line.rpartition(" & ")[0] for line in lines] == [
        r"a\_b\_ 5\% \& \#1",
        r"\$x\textasciicircum{}2\$ \{\textbackslash{}bf\} \textasciitilde{}",
        r"{[}a{]}(b) \textless{}b\textgreater{}\textbar{}\textless{}/b\textgreater{} \&amp;",
        "{*}star{*} {`}c{`}",
        "two lines",
        "007",
        r"$\nu$-SVM-{}-\textsubscript{2}",
        r"end\textbackslash{}",
    ]

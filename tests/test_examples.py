"""The reproductions run from end to end, on a folder of their own and a stand-in for OpenML."""

import runpy
import sys
from pathlib import Path
from urllib.error import URLError

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from sklearn import datasets

EXAMPLES = Path(__file__).parent.parent / "examples"


def fetch_openml(*, data_id, return_X_y, as_frame):
    if data_id not in (37, 1462):
        raise URLError("out of reach")
    X, y = datasets.make_classification(80, 5, class_sep=2, random_state=data_id)
    return X, y.astype(str).astype(object)


@pytest.mark.parametrize(
    ("script", "sets", "shown", "figures"),
    [
        ("t_kernel", "pima kidney sonar", ["WpNt, learned", "p = 3", "Skipped kidney", "Skipped sonar"], 1),
        ("qsmpm", "heart pima bupa", ["soft QSSVM", "Friedman", "Skipped bupa"], 2),
        ("smooth_svm", "heart banknote crowdsourced", ["270 rows, held out", "Tuned", "Skipped crowdsourced"], 1),
        ("fuzzy_svm", "iris", ["weighted\\_mahalanobis, three", "20% wrong"], 0),
        ("kernel_pca", "iris", ["aligned mixture"], 0),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_script_runs_and_names_what_it_skips(script, sets, shown, figures, tmp_path, monkeypatch, capsys):
    X, y = datasets.make_classification(270, 5, random_state=0)
    pd.DataFrame(X).assign(target=y).to_csv(tmp_path / "heart.csv.gz", index=False)
    monkeypatch.setattr(datasets, "fetch_openml", fetch_openml)
    monkeypatch.syspath_prepend(EXAMPLES)
    options = ["--data", str(tmp_path), "--out", str(tmp_path), "--effort", "smoke", "--jobs", "1", "--sets"]
    monkeypatch.setattr(sys, "argv", [script, *options, *sets.split()])
    plt.switch_backend("agg")
    runpy.run_path(str(EXAMPLES / f"{script}.py"), run_name="__main__")
    plt.close("all")
    printed = capsys.readouterr().out
    assert [text for text in shown if text not in printed] == []
    assert ("nan" not in printed, len(list(tmp_path.glob("*.png")))) == (True, figures)

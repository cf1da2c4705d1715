"""The options, the data and the baseline that the reproductions share."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import resample

import optkm
from optkm.experiments import compare, table

Data = tuple[np.ndarray, np.ndarray]

BUNDLED = {"iris": datasets.load_iris, "wine": datasets.load_wine}
OPENML = {
    "sonar": 40,
    "pima": 37,
    "heart": 53,
    "heart_c": 49,
    "qsar": 1494,
    "image_segmentation": 36,
    "banknote": 1462,
    "eeg_eye_state": 1471,
}


class Study:
    """One run of a script."""

    def __init__(self, description: str) -> None:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--data", type=Path, default=Path("data"), help="a folder of NAME.csv.gz files, label last")
        parser.add_argument("--out", type=Path, default=Path("results"), help="for figures and checkpoints")
        parser.add_argument("--sets", nargs="+", help="only these data sets")
        parser.add_argument("--effort", choices=["smoke", "usual", "paper"], default="usual", help="grids and repeats")
        parser.add_argument("--jobs", type=int, default=-1, help="worker processes")
        self.options = parser.parse_args()
        self.options.out.mkdir(parents=True, exist_ok=True)

    def by_effort(self, smoke: Any, usual: Any, paper: Any) -> Any:
        return {"smoke": smoke, "usual": usual, "paper": paper}[self.options.effort]

    def load(self, names: Iterable[str]) -> dict[str, Data]:
        """The sets that can be had. The others are named."""
        found = {}
        for name in (name for name in names if name in (self.options.sets or [name])):
            try:
                found[name] = self._read(name)
            except OSError as error:
                print(f"Skipped {name}: {error}")
        if not found:
            raise SystemExit("There is no data set to run on.")
        return found

    def _read(self, name: str) -> Data:
        if (path := self.options.data / f"{name}.csv.gz").exists():
            frame = pd.read_csv(path)
            return frame.iloc[:, :-1].to_numpy(float), frame.iloc[:, -1].to_numpy()
        if name in BUNDLED:
            return BUNDLED[name](return_X_y=True)
        if name not in OPENML:
            raise FileNotFoundError(f"there is no {path}, and no OpenML copy is known")
        X, y = datasets.fetch_openml(data_id=OPENML[name], return_X_y=True, as_frame=False)
        return X.astype(float), y

    def compare(self, models: dict[str, Any], sets: dict[str, Data], **options: Any) -> pd.DataFrame:
        return compare(models, sets, n_jobs=self.options.jobs, checkpoint=self.options.out / "saved", **options)

    def tuned(self, model: Any, grid: Any) -> Any:
        """A search on the training rows alone."""
        return optkm.GridSearchCV(model, grid, cv=StratifiedKFold(self.by_effort(2, 3, 10), shuffle=True))

    def tuned_rbf(self) -> Any:
        """The baseline to beat."""
        grid = {"C": 4.0 ** np.arange(-2, 5), "gamma": 4.0 ** np.arange(-7, 2)}
        return self.tuned(optkm.SVC(), grid)

    def save(self, axes: Any, name: str) -> None:
        axes.figure.savefig(path := self.options.out / f"{name}.png", dpi=150, bbox_inches="tight")
        print(f"Saved {path}")


def standardised(*steps: Any) -> Pipeline:
    """Missing values are filled and features are scaled from the training rows alone."""
    return make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), *steps)


def at_most(rows: int, data: Data) -> Data:
    X, y = data
    return data if len(y) <= rows else tuple(resample(X, y, replace=False, n_samples=rows, stratify=y, random_state=0))


def show(title: str, results: pd.DataFrame, score: str | None = None, **options: Any) -> None:
    print(f"\n## {title}\n\n{table(results, score, style='markdown', percent=True, digits=1, **options)}", flush=True)


def show_frame(title: str, frame: pd.DataFrame, numbers: str = ".4g") -> None:
    print(f"\n## {title}\n\n{frame.to_markdown(floatfmt=numbers)}", flush=True)

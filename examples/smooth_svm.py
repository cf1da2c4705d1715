"""*Construction of a new smooth support vector machine model and its application in heart disease diagnosis*."""

from typing import Any

import pandas as pd
from common import Data, Study, at_most, show, show_frame, standardised
from sklearn.model_selection import StratifiedShuffleSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import optkm
from optkm.experiments import plots
from optkm.losses import smoothing

PRINTED = {
    "sigmoid": 0.6927,
    "p2": 0.0909,
    "p4": 0.0526,
    "t3": 0.04167,
    "t5": 0.03333,
    "pade22": 0.0139,
    "pade33": 0.0051,
}
ROWS = {"banknote": 1372, "eeg_eye_state": 1500, "qsar": 1055, "crowdsourced": 2000, "diabetic_retinopathy": 1151}


def both_accuracies(study: Study, models: dict[str, Any], data: Data) -> pd.DataFrame:
    """The paper scores on the rows that it trained on."""
    folds = study.compare(models, {"data": data}, n_repeats=study.by_effort(1, 2, 10))
    training = {name: model.fit(*data).score(*data) for name, model in models.items()}
    return (
        100
        * pd.DataFrame({"training": training, "held out": folds.groupby("model", observed=True).accuracy.mean()}).loc[
            list(models)
        ]
    )


def heart(study: Study, data: Data) -> None:
    """Linear models at C = 1 and k = 10, since the paper gives neither."""
    models = {name: optkm.SmoothSVC(smoothing=name) for name in PRINTED}
    models |= {"SVM": optkm.SVC(kernel="linear"), "LS-SVM": optkm.LSSVC(kernel="linear")}
    models = {name: make_pipeline(MinMaxScaler((-1, 1)), model) for name, model in models.items()}
    parts = {f"{rows} rows": both_accuracies(study, models, at_most(rows, data)) for rows in (130, 270)}
    show_frame("Heart", pd.concat([part.add_prefix(f"{name}, ") for name, part in parts.items()], axis=1), ".1f")

    curve: dict[str, dict[int, float]] = {}
    for C in 2, 4, 10, 16, 20:
        model = make_pipeline(MinMaxScaler((-1, 1)), optkm.SmoothSVC(C=C))
        for rows in 10, 30, 50, 70, 90, 130, 150, 210, 240:
            draws = StratifiedShuffleSplit(study.by_effort(1, 50, 50), train_size=rows, random_state=0)
            curve.setdefault(f"C = {C}", {})[rows] = 100 * cross_validate(model, *data, cv=draws)["test_score"].mean()
    show_frame("Heart, held out, by the number of training rows", pd.DataFrame(curve), ".1f")


def main(study: Study) -> None:
    errors = {name: {"η": smoothing(name).error_constant, "printed": printed} for name, printed in PRINTED.items()}
    show_frame("Smoothing errors", pd.DataFrame(errors).T)
    study.save(plots.smoothing_functions(error=True), "smoothing_errors")

    sets = study.load(["heart", *ROWS])
    if "heart" in sets:
        heart(study, sets.pop("heart"))
    sets = {name: at_most(study.by_effort(80, ROWS[name], ROWS[name]), data) for name, data in sets.items()}
    models = {"Padé33": standardised(optkm.SmoothSVC(kernel="rbf")), "SVM": standardised(optkm.SVC())}
    for name, data in sets.items():
        show_frame(f"{name}, RBF, with the default C and gamma", both_accuracies(study, models, data), ".1f")
    grid = {"C": [1, 16, 256], "gamma": [0.01, 0.1, 1]}
    tuned = {"Padé33": study.tuned(optkm.SmoothSVC(kernel="rbf"), grid), "SVM": study.tuned_rbf()}
    if sets:
        show("Tuned, held out", study.compare({name: standardised(model) for name, model in tuned.items()}, sets))


if __name__ == "__main__":
    main(Study(__doc__))

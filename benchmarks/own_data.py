"""Untuned runs on tables and a rare class, as means over three seeds, beside logistic regression.

python -m benchmarks.own_data
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
from sklearn import datasets
from sklearn.linear_model import LogisticRegressionCV

import hkr
from hkr.data.sources.mnist import Mnist
from hkr.fit.certified import CertifiedSamples
from hkr.reports.text import markdown_table

LEAN = (
    "evaluation.report=false",
    "evaluation.baseline=false",
    "evaluation.attack_samples=0",
    "trainer.enable_progress_bar=false",
)
HEADER = (
    "Data",
    "Accuracy %",
    "Balanced %",
    "Mean radius",
    "Linear: accuracy %",
    "Balanced %",
    "Mean radius",
)


def cases(folder):
    tables = {
        name: getattr(datasets, f"load_{name}")(as_frame=True) for name in ("breast_cancer", "wine", "digits")
    }
    frames = {name: table.frame for name, table in tables.items()}
    cancer = tables["breast_cancer"]
    frames["breast_cancer_times_1000"] = (1000 * cancer.data).assign(target=cancer.target)
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
        yield f"{name}.csv", ["data=table", "data.label=target"]
    np.savez(folder / "breast_cancer.npz", x=cancer.data.to_numpy(), y=cancer.target.to_numpy())
    yield "breast_cancer.npz", ["data=npz"]
    x, y, x_test, y_test = Mnist().arrays()
    fours, tested = np.flatnonzero(y == 4), np.isin(y_test, (4, 9))
    rows = np.r_[fours, np.flatnonzero(y == 9)[: len(fours) // 19]]
    np.savez(
        folder / "rare_nines.npz",
        x_train=x[rows],
        y_train=y[rows],
        x_test=x_test[tested],
        y_test=y_test[tested],
    )
    yield "rare_nines.npz", ["data=npz"]


def logistic_regression(dataset):
    """Its classes weigh the same, in the loss and in the choice of penalty."""
    regression = LogisticRegressionCV(class_weight="balanced", scoring="balanced_accuracy")
    with warnings.catch_warnings(action="ignore"):
        fitted = regression.fit(dataset.train.inputs().flatten(1), dataset.train.labels)
    layer = torch.nn.Linear(*fitted.coef_.shape[::-1])
    layer.load_state_dict({"weight": torch.tensor(fitted.coef_), "bias": torch.tensor(fitted.intercept_)})
    return CertifiedSamples.of(
        torch.nn.Sequential(torch.nn.Flatten(), layer), dataset.preprocessing.shape, dataset.test
    ).summary()


def cells(results):
    mean = {
        key: np.mean([result[key] for result in results])
        for key in ("accuracy", "balanced_accuracy", "mean_radius")
    }
    return [
        f"{100 * mean['accuracy']:.1f}",
        f"{100 * mean['balanced_accuracy']:.1f}",
        f"{mean['mean_radius']:.3f}",
    ]


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder, rows = Path(scratch), []
        for name, keys in cases(folder):
            job = [*LEAN, *keys, f"data.path={folder / name}"]
            runs = [hkr.train(*job, f"seed={seed}", out=folder / f"{name}-{seed}") for seed in range(3)]
            linear = [logistic_regression(run.dataset()) for run in runs]
            rows.append([name, *cells([run.metrics for run in runs]), *cells(linear)])
    print(markdown_table(HEADER, rows))


if __name__ == "__main__":
    main()

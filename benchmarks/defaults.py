"""The defaults for tables beside scikit-learn's, on the same splits and over three seeds.

python -m benchmarks.defaults FOLDER [PATH ...]

FOLDER holds CSV files, whose label is the last column that is not called `split`. Each PATH is a
signal set or a folder of images, for the table of `benchmarks.signals`.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score

import hkr
from benchmarks import signals
from hkr.decisions.calibration import class_scores
from hkr.fit.auto import resolve_auto
from hkr.fit.certified import CertifiedSamples
from hkr.fit.config import FitConfig
from hkr.fit.selecting import search_for
from hkr.fit.selection.merging import linear
from hkr.reports.text import markdown_table

SEEDS = range(3)
COLUMNS = {
    "auc": "AUC",
    "linear auc": "Linear",
    "trees auc": "Trees",
    "accuracy": "Accuracy",
    "linear accuracy": "Linear",
    "trees accuracy": "Trees",
    "radius": "Mean radius",
    "linear radius": "Linear",
}


def label_of(path):
    return [name for name in pd.read_csv(path, nrows=0) if name != "split"][-1]


def auc(labels, probabilities):
    """For many classes, the mean of each class against the rest."""
    return np.mean([roc_auc_score(labels == label, probabilities[:, label]) for label in np.unique(labels)])


def measure(path, seed):
    dataset = hkr.data.load({"source": "table", "path": path, "label": label_of(path), "seed": seed})
    config = resolve_auto(FitConfig(seed=seed), dataset, select=True)
    selection = search_for(dataset, config)(dataset, config)
    train, x, y = (
        (dataset.train.inputs().numpy(), dataset.train.labels),
        dataset.test.inputs(),
        dataset.test.labels,
    )
    with warnings.catch_warnings(action="ignore"):
        regression = LogisticRegressionCV().fit(*train)
        trees = HistGradientBoostingClassifier(random_state=seed).fit(*train)
    figures = {
        "auc": auc(y, class_scores(selection.scale * selection.network(x).detach().double()).softmax(1)),
        "linear auc": auc(y, regression.predict_proba(x.double().numpy())),
        "trees auc": auc(y, trees.predict_proba(x.numpy())),
        "trees accuracy": trees.score(x.numpy(), y),
    }
    layer = linear(torch.from_numpy(regression.coef_), torch.from_numpy(regression.intercept_))
    for prefix, network in ("", selection.network), ("linear ", torch.nn.Sequential(layer)):
        summary = CertifiedSamples.of(network, x.shape[1:], dataset.test).summary()
        figures |= {f"{prefix}accuracy": summary["accuracy"], f"{prefix}radius": summary["mean_radius"]}
    return figures


def fit_seconds(path, rows):
    """CPU and wall seconds of the estimator, on so many rows of a table, drawn again where it has fewer."""
    frame = pd.read_csv(path)
    frame = frame.iloc[np.resize(np.random.default_rng(0).permutation(len(frame)), rows)]
    model, started = hkr.HKRClassifier(random_state=0), np.array([time.process_time(), time.perf_counter()])
    model.fit(frame.drop(columns=label_of(path)), frame[label_of(path)])
    cpu, wall = np.array([time.process_time(), time.perf_counter()]) - started
    return f"{cpu:.1f} s of CPU, {wall:.1f} s of wall time"


def summary_rows(means, largest):
    lead = means["auc"] - means[["linear auc", "trees auc"]].max(axis=1)
    over_linear = means["auc"] - means["linear auc"]
    behind = means.index[
        (means["accuracy"] < means["linear accuracy"]) & (means["radius"] < means["linear radius"])
    ]
    return [
        ["Mean AUC against the better of the two on each set", f"{lead.mean():+.4f}"],
        [
            "The worst set's AUC against the linear model",
            f"{over_linear.min():+.4f} ({over_linear.idxmin()})",
        ],
        ["Behind the linear model in both accuracy and radius", ", ".join(behind) or "no set"],
        *(
            [f"`fit` on {rows:,} rows of {largest.name}", fit_seconds(largest, rows)]
            for rows in (1000, 50_000)
        ),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("patterns", type=Path, nargs="*")
    arguments = parser.parse_args()
    paths = sorted(arguments.folder.glob("*.csv*"))
    means = pd.DataFrame(
        {
            path.name.split(".")[0]: pd.DataFrame([measure(path, seed) for seed in SEEDS]).mean()
            for path in paths
        }
    ).T
    rows = [[name, *(f"{row[key]:.3f}" for key in COLUMNS)] for name, row in means.iterrows()]
    print(markdown_table(["Set", *COLUMNS.values()], rows), end="\n\n", flush=True)
    largest = max(paths, key=lambda path: path.stat().st_size)
    print(markdown_table(["Over all sets", "hkr"], summary_rows(means, largest)))
    if arguments.patterns:
        print(f"\n{signals.table(arguments.patterns)}")


if __name__ == "__main__":
    main()

"""Probabilities and prediction sets of the default run for tables, on its test split, over three seeds.

python -m benchmarks.decisions FOLDER

FOLDER is as for `benchmarks.defaults`.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss

import hkr
from benchmarks.defaults import SEEDS, label_of
from hkr.decisions.sets import holds_label
from hkr.reports.text import markdown_table

COVERAGE, RADIUS, BINS = 0.9, 0.1, 10
QUICK = ("report=false", "wasserstein=false", "attack_samples=0", "baseline=false")
COLUMNS = {
    "Log loss": 3,
    "Linear": 3,
    "Calibration error": 3,
    "Linear ": 3,
    "Coverage": 3,
    "Abstentions": 2,
    f"Abstentions at radius {RADIUS}": 2,
}


def calibration_error(labels, chances):
    """The mean gap between the second class's probability and its frequency, in bins of equal size."""
    bins = np.array_split(np.argsort(chances), BINS)
    return np.mean([abs(labels[rows].mean() - chances[rows].mean()) for rows in bins])


def measure(path, seed, out):
    keys = "data=table", f"data.path={path}", f"data.label={label_of(path)}", f"seed={seed}"
    run = hkr.train(*keys, f"coverage={COVERAGE}", *(f"evaluation.{key}" for key in QUICK), out=out)
    dataset = run.dataset()
    result, labels = run.certify_samples(dataset.test), dataset.test.labels
    with warnings.catch_warnings(action="ignore"):
        linear = LogisticRegressionCV(scoring="neg_log_loss").fit(
            dataset.train.inputs(), dataset.train.labels
        )
    chances = result.probabilities[:, 1].numpy(), linear.predict_proba(dataset.test.inputs())[:, 1]
    guarded = hkr.load(out, coverage_radius=RADIUS).sets(dataset.test)
    return [
        *(log_loss(labels, each) for each in chances),
        *(calibration_error(labels, each) for each in chances),
        holds_label(result.prediction_set, labels).mean(),
        *((sets.sum(1) != 1).numpy().mean() for sets in (result.prediction_set, guarded)),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    rows = []
    for path in sorted(parser.parse_args().folder.glob("*.csv*")):
        with tempfile.TemporaryDirectory() as scratch:
            means = np.mean([measure(path, seed, Path(scratch) / str(seed)) for seed in SEEDS], axis=0)
        cells = [f"{mean:.{places}f}" for mean, places in zip(means, COLUMNS.values(), strict=True)]
        rows.append([path.name.partition(".")[0], *cells])
    print(markdown_table(["Data", *COLUMNS], rows))


if __name__ == "__main__":
    main()

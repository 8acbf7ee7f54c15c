"""Verdicts within tolerances on six public tables, beside logistic regression.

    python -m benchmarks.tolerances FOLDER [TABLE ...] [--split val] [--seed 1]

FOLDER holds adult.csv.gz and the others that docs/benchmarks.md lists. Each model is trained by `hkr train`
with its tolerance and no other setting.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import hkr
from benchmarks.common import clock
from hkr.training.baseline import fit_baseline

# The label, and the tolerance. A number is that many standard deviations of every column.
BOXES = {
    "telco": ("Churn", {"tenure": 3, "MonthlyCharges": 5, "TotalCharges": 200}),
    "credit": ("risk", {"amount": 500, "duration": 3}),
    "adult": ("income", {"age": 2, "hours": 5}),
    "occupancy": ("Occupancy", {"Temperature": 0.5, "Humidity": 3, "Light": 30, "CO2": 50}),
    "phoneme": ("label", 0.1),
    "sonar": ("label", 0.1),
}
TIMED_ROWS = 10_000
QUIET = [f"evaluation.{key}" for key in ("report=false", "wasserstein=false", "attack_samples=0")]
HEADER = (
    *("Table", "Rows", "Accuracy %", "Undecided %", "Right and proved %", "Logistic regression, exact %"),
    *("Lead", "Trained without the box %", "Training, s", f"{TIMED_ROWS:,} rows, s"),
)


def linear_share(dataset, samples, box, balance):
    """Right and stable in closed form: a plane moves by at most |w|·reach. An empty cell is not stable."""
    features, layer = dataset.preprocessing, fit_baseline(dataset, balance)[0][-1].double()
    x, signs = samples.inputs().double(), 2 * samples.labels - 1
    reach = np.array([box.get(feature.name, 0) / feature.scale for feature in features.numeric])
    loss = layer.weight[0, : len(reach)].abs().detach().numpy() @ reach
    is_complete = features.observed(x.numpy())[:, reach > 0].all(1)
    return ((signs * layer(x)[:, 0].detach().numpy() > loss) & is_complete).mean()


def shares(run, samples, box):
    """Right, undecided, and right and proved."""
    certificate = run.certify_samples(samples, run.judge(box))
    is_right, verdict = certificate.prediction.numpy() == samples.labels, certificate.verdict
    return is_right.mean(), (verdict == "undecided").mean(), (is_right & (verdict == "proved")).mean()


def measure(path, label, box, options, folder):
    frame = pd.read_csv(path)
    box = box if isinstance(box, dict) else (box * frame.drop(columns=label).std()).to_dict()
    (box_file := folder / "box.yaml").write_text(yaml.safe_dump(box))
    keys = "data=table", f"data.path={path}", f"data.label={label}", f"seed={options.seed}"
    start = clock()
    run = hkr.train(*keys, f"tolerance={box_file}", *QUIET, out=folder / "run")
    training = clock() - start

    samples = getattr(dataset := run.dataset(), options.split)
    accuracy, undecided, ours = shares(run, samples, box)
    unaware = shares(hkr.train(*keys, *QUIET, out=folder / "unaware"), samples, box)[2]
    linear = linear_share(dataset, samples, box, run.config["model"]["balance"])

    # From a file, as a user's rows come. A small table's rows repeat.
    ids = frame[run.preprocessing.id_column] if run.preprocessing.id_column else frame.index
    rows = np.flatnonzero(pd.Index(ids).astype(str).isin(samples.ids))
    assert len(rows) == len(samples)
    frame.iloc[np.resize(rows, TIMED_ROWS)].to_csv(folder / "rows.csv", index=False)
    start = clock()
    run.certify(folder / "rows.csv", allow_out_of_range=True)
    figures = accuracy, undecided, ours, linear, ours - linear, unaware
    return len(samples), *(100 * figure for figure in figures), training, clock() - start


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", default=list(BOXES))
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--seed", type=int, default=0, help="of the training; the splits stay")
    options, leads = parser.parse_args(arguments), []
    print(f"| {' | '.join(HEADER)} |\n|---|{'--:|' * (len(HEADER) - 1)}")
    for name in options.tables:
        with tempfile.TemporaryDirectory() as folder:
            figures = measure(options.folder / f"{name}.csv.gz", *BOXES[name], options, Path(folder))
        print(
            "| {} | {:,} | {:.1f} | {:.2f} | {:.1f} | {:.1f} | {:+.1f} | {:.1f} | {:.0f} | {:.1f} |".format(
                name, *figures
            )
        )
        leads.append(figures[5])
    print(f"\nMean lead: {np.mean(leads):+.1f} points.")


if __name__ == "__main__":
    main()

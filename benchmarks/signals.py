"""The defaults for signals beside aeon's MiniRocket, and those for textures, over three seeds.

python -m benchmarks.signals PATH ...

Each PATH is an npz file with x_train, y_train, x_test and y_test, or a folder of images. MiniRocket
learns from all of x_train, and hkr sets a tenth aside for validation.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import hkr
from benchmarks.own_data import LEAN
from hkr.reports.text import markdown_table

SEEDS = range(3)
HEADER = ("Set", "Accuracy %", "MiniRocket %", "Mean radius", "CPU seconds", "Chosen, by seed")


def minirocket(path, seed):
    from aeon.classification.convolution_based import MiniRocketClassifier

    with np.load(path) as arrays:
        model = MiniRocketClassifier(random_state=seed).fit(arrays["x_train"], arrays["y_train"])
        return model.score(arrays["x_test"], arrays["y_test"])


def measure(path, seed):
    source = "folder" if path.is_dir() else "npz"
    with tempfile.TemporaryDirectory() as scratch:
        started = time.process_time()
        keys = f"data={source}", f"data.path={path}", "model=hkr_cnn", f"seed={seed}"
        metrics = hkr.train(*keys, *LEAN, out=Path(scratch) / "run").metrics
        seconds = time.process_time() - started
    figures = {
        "set": path.stem,
        "accuracy": 100 * metrics["accuracy"],
        "radius": metrics["mean_radius"],
        "seconds": seconds,
        "chosen": next(
            (kind for kind in ("linear", "bank", "pooled") if kind in metrics.get("selection", "")), "CNN"
        ),
    }
    print(figures, file=sys.stderr, flush=True)
    return figures


def row(name, runs, chosen):
    accuracy, peer, radius, seconds = runs[["accuracy", "peer", "radius", "seconds"]].mean()
    return [
        name,
        f"{accuracy:.1f}",
        f"{peer:.1f}".replace("nan", ""),
        f"{radius:.2g}",
        f"{seconds:.0f}",
        chosen,
    ]


def table(paths):
    jobs = [(path, seed) for path in paths for seed in SEEDS]
    runs = pd.DataFrame([measure(*job) for job in jobs])
    # Afterwards, since once MiniRocket has run in this process, torch no longer keeps to its threads.
    runs["peer"] = [np.nan if path.is_dir() else 100 * minirocket(path, seed) for path, seed in jobs]
    rows = [row(name, own, ", ".join(own["chosen"])) for name, own in runs.groupby("set", sort=False)]
    if len(signals := runs.dropna()):
        rows.append(row("Mean of the signals", signals, f"slowest run: {signals['seconds'].max():.0f} s"))
    return markdown_table(HEADER, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+")
    print(table(parser.parse_args().paths))


if __name__ == "__main__":
    main()

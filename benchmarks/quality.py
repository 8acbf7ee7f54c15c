"""Test figures of any training job, as mean ± standard deviation over seeds.

python -m benchmarks.quality "model=hkr_cnn" "experiment=mnist_certified" [--seeds 0 1 2]
"""

import argparse
import statistics
import tempfile

import hkr
from hkr.reports.text import markdown_table

COLUMNS = {
    "Accuracy %": lambda m: 100 * m["accuracy"],
    "Balanced %": lambda m: 100 * m["balanced_accuracy"],
    "Mean radius": lambda m: m["mean_radius"],
    "Balanced radius": lambda m: m["balanced_radius"],
    "Certified % at 1.58": lambda m: 100 * m["certified_accuracy"]["1.58"],
    "KR": lambda m: m["kr"],
    "Exact W1": lambda m: m["wasserstein"],
    "DeepFool distance": lambda m: m["deepfool"]["mean_distance"],
    "DeepFool / radius": lambda m: m["deepfool"]["median_ratio"],
    "Linear accuracy %": lambda m: 100 * m["baseline"]["accuracy"],
    "Linear mean radius": lambda m: m["baseline"]["mean_radius"],
    "Training s": lambda m: m["train_seconds"],
}


def cell(read, runs):
    try:
        values = [read(metrics) for metrics in runs]
    except KeyError:
        return ""
    return f"{statistics.mean(values):.3f}" + (
        f" ± {statistics.stdev(values):.3f}" if len(values) > 1 else ""
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", help="each one the overrides of a job, in quotes")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    for overrides in options.jobs:
        with tempfile.TemporaryDirectory() as scratch:
            keys = ["evaluation.report=false", "trainer.enable_progress_bar=false", *overrides.split()]
            runs = [hkr.train(*keys, f"seed={s}", out=f"{scratch}/{s}").metrics for s in options.seeds]
        cells = {name: text for name, read in COLUMNS.items() if (text := cell(read, runs))}
        print(markdown_table(["Job", *cells], [[overrides, *cells.values()]]), flush=True)


if __name__ == "__main__":
    main()

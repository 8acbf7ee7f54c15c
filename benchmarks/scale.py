"""How an epoch, `hkr certify` and memory grow with ten times the data. Linux only.

python -m benchmarks.scale [--fraction 0.1]

The data is synthetic: 28x28 images in an npz file, and a CSV file of 20 numbers and a category.
Each command runs in a process of its own, with an empty cache. Memory is the peak of the process's
anonymous pages, sampled every 20 ms, which leaves out the mapped cache and the libraries' code.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hkr.reports.text import markdown_table

HKR = "import sys; from hkr.cli.main import main; sys.exit(main())"
# A run records the wall time of Trainer.fit. Its CPU time is steadier on a busy machine.
PRINT_FIT_CPU = """
import time, pytorch_lightning as pl
def timed(*args, fit=pl.Trainer.fit, **kwargs):
    start = time.process_time()
    fit(*args, **kwargs)
    print("fit CPU", time.process_time() - start)
pl.Trainer.fit = timed
"""
# The same network at both sizes, which `auto` would not promise.
TRAINING = [
    "model.layers=D128-D128-D128",
    "model.batch_size=256",
    "trainer.max_epochs=1",
    "evaluation.validations=1",
]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float

    def cells(self) -> list[str]:
        return [f"{self.seconds:.1f} ({self.cpu_seconds:.1f})", f"{self.gigabytes:.2f}"]


def write_images(folder: Path, count: int) -> tuple[Path, list[str]]:
    rng, path = np.random.default_rng(0), folder / "images.npz"
    labels, images = rng.integers(10, size=count), rng.integers(128, size=(count, 28, 28), dtype=np.uint8)
    images += rng.integers(128, size=(10, 28, 28), dtype=np.uint8)[labels]
    np.savez(path, x=images, y=labels)
    return path, ["data=npz"]


def write_rows(folder: Path, count: int) -> tuple[Path, list[str]]:
    rng, path = np.random.default_rng(0), folder / "rows.csv"
    numbers = rng.normal(size=(20, count)).round(4)
    columns = {f"x{index}": column for index, column in enumerate(numbers)}
    columns["group"] = rng.choice(list("abcde"), count)
    columns["outcome"] = np.where(numbers[0] + numbers[1] ** 2 > 1, "yes", "no")
    pyarrow.csv.write_csv(pa.table(columns), path)
    return path, ["data=table", "data.label=outcome"]


def measure(arguments: list[str], folder: Path) -> Cost:
    def cpu_seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start, cpu_start, peak, log = time.perf_counter(), cpu_seconds(), 0, folder / "log.txt"
    environment = {**os.environ, "HKR_CACHE": str(folder / "cache")}
    with log.open("w") as output:
        script = PRINT_FIT_CPU + HKR if arguments[0] == "train" else HKR
        process = subprocess.Popen(
            [sys.executable, "-c", script, *arguments], env=environment, stdout=output, stderr=output
        )
        while process.poll() is None:
            if found := re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
                peak = max(peak, 1024 * int(found[1]))
            time.sleep(0.02)
    if process.returncode:
        sys.exit(log.read_text())
    return Cost(time.perf_counter() - start, cpu_seconds() - cpu_start, peak / 1e9)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fraction", type=float, default=1, help="of the full sizes, for a quick look")
    fraction, rows = parser.parse_args(arguments).fraction, []
    for name, write, usual in (("images", write_images, 60_000), ("rows", write_rows, 100_000)):
        for count in (round(usual * fraction), round(10 * usual * fraction)):
            with tempfile.TemporaryDirectory() as scratch:
                folder, run = Path(scratch), Path(scratch) / "run"
                path, source = write(folder, count)
                train = measure(["train", *source, f"data.path={path}", f"out={run}", *TRAINING], folder)
                (epoch_cpu,) = re.findall(r"fit CPU (\S+)", (folder / "log.txt").read_text())
                certify = measure(["certify", f"run={run}", f"input={path}", f"out={folder}/out.csv"], folder)
                epoch = json.loads((run / "metrics.json").read_text())["train_seconds"]
            rows.append(
                [
                    f"{count:,} {name}",
                    f"{epoch:.1f} ({float(epoch_cpu):.1f})",
                    *train.cells(),
                    *certify.cells(),
                ]
            )
    header = ["Data", "Epoch, s (CPU)", "Whole run, s (CPU)", "GB", "Certify, s (CPU)", "GB"]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()

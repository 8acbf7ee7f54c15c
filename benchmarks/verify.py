"""Verdicts on tables and on MNIST, beside auto_LiRPA's CROWN if it is installed.

python -m benchmarks.verify mnist
python -m benchmarks.verify tables FOLDER    # with telco.csv.gz and the other files of BOXES
"""

import argparse
import importlib.util
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.nn import functional as F

import hkr
from benchmarks.common import clock
from benchmarks.tolerances import BOXES
from hkr.data.sources.mnist import Mnist
from hkr.fit.selection import Problem, make_folds, select
from hkr.reports.text import markdown_table

IMAGES, EPSILONS = 100, (0.02, 0.05)


def table_case(folder, name):
    """The default model, its test rows, and the half-width of each side."""
    label, box = BOXES[name]
    frame = pd.read_csv(folder / f"{name}.csv.gz", na_values=" ")
    frame = frame.drop(columns=["customerID", "date"], errors="ignore").dropna()
    drawn = np.random.default_rng(0).permutation(len(frame)) < 0.2 * len(frame)
    is_test = torch.tensor((frame.pop("split") != "train").to_numpy() if "split" in frame else drawn)
    y, numbers = torch.tensor(pd.factorize(frame.pop(label), sort=True)[0]), frame.select_dtypes("number")
    frame = pd.get_dummies(frame.assign(**(numbers - numbers.mean()) / numbers.std()))
    sides = [box.get(c, 0) / numbers.std().get(c, 1) if isinstance(box, dict) else box for c in frame]
    x = torch.tensor(frame.to_numpy(np.float32))
    network = select(Problem(x[~is_test], y[~is_test]), make_folds(y[~is_test].numpy())).network
    return network, x[is_test], torch.tensor(sides).float()


def mnist_case():
    """A ReLU network after one epoch on single-step attacks, and the first test images."""
    x, y, x_test, y_test = (torch.tensor(array) for array in Mnist().arrays())
    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(1, 16, 4, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 4, 2, 1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(1568, 100), nn.ReLU(), nn.Linear(100, 10)),
    )
    optimizer = torch.optim.AdamW(network.parameters(), 2e-3, weight_decay=0.1)
    for rows in torch.randperm(len(x)).split(128):
        images, labels = (x[rows, None] / 255).requires_grad_(), y[rows].long()
        slopes = torch.autograd.grad(F.cross_entropy(network(images), labels), images)[0]
        optimizer.zero_grad()
        F.cross_entropy(network((images.detach() + 0.1 * slopes.sign()).clamp(0, 1)), labels).backward()
        optimizer.step()
    return network.eval(), x_test[:IMAGES, None] / 255, y_test[:IMAGES].long()


def ours(network, lower, upper, **options):
    start = clock()
    verdict = hkr.verify(network, lower, upper, **options).verdict
    shares = [f"{100 * (verdict == name).mean():.2f}" for name in ("proved", "broken", "undecided")]
    return [*shares, f"{clock() - start:.2f}"]


def crown(network, lower, upper, y):
    from auto_LiRPA import BoundedModule, BoundedTensor, PerturbationLpNorm

    start, proved = clock(), []
    bounded, margins = BoundedModule(network, lower[:10]), torch.eye(10)[y, None] - torch.eye(10)
    margins = margins[margins.any(2)].view(-1, 9, 10)
    for low, high, own in zip(lower.split(10), upper.split(10), margins.split(10), strict=True):
        box = BoundedTensor(low, PerturbationLpNorm(norm=np.inf, x_L=low, x_U=high))
        with torch.no_grad():
            proved.append(
                bounded.compute_bounds((box,), C=own, method="CROWN", bound_upper=False)[0].amin(1) > 0
            )
    return [f"{100 * torch.cat(proved).float().mean():.2f}", "", "", f"{clock() - start:.2f}"]


def table_rows(folder):
    for name in BOXES:
        network, x, sides = table_case(folder, name)
        in_ball = hkr.certify(network, x).radius > sides.norm()
        yield [name, len(x), f"{100 * in_ball.float().mean():.2f}", *ours(network, x - sides, x + sides)]


def mnist_rows():
    network, x, y = mnist_case()
    for eps in EPSILONS:
        lower, upper = (x - eps).clamp(0, 1), (x + eps).clamp(0, 1)
        yield ["hkr.verify", eps, *ours(network, lower, upper, classes=y)]
        if importlib.util.find_spec("auto_LiRPA"):
            yield ["CROWN", eps, *crown(network, lower, upper, y)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("section", choices=["mnist", "tables"])
    parser.add_argument("folder", type=Path, nargs="?", default=Path())
    arguments, outcomes = parser.parse_args(), ["Proved %", "Broken %", "Undecided %", "Seconds"]
    if arguments.section == "mnist":
        print(markdown_table(["Method", "ε", *outcomes], list(mnist_rows())))
    else:
        print(markdown_table(["Table", "Rows", "Ball %", *outcomes], list(table_rows(arguments.folder))))


if __name__ == "__main__":
    main()

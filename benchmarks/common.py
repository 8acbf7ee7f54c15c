"""What the benchmarks share: timing, and our side's training through the pipeline."""

import statistics
import subprocess
import sys
import time

import torch

from hkr import data
from hkr.cli.settings import compose
from hkr.errors import InputError
from hkr.schema import parse
from hkr.training.auto import resolve_auto
from hkr.training.config import TrainConfig

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def clock():
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def median_seconds(work, repeats=3, warm_up=1):
    seconds = []
    for _ in range(warm_up + repeats):
        start = clock()
        work()
        seconds.append(clock() - start)
    return statistics.median(seconds[warm_up:])


def bare_gradients(model, x, y, sizes):
    """The least that an attack with batches of these sizes could cost."""
    for size in sizes:
        batch = x[:size].clone().requires_grad_()
        torch.autograd.grad(torch.nn.functional.cross_entropy(model(batch), y[:size]), batch)


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def job(*overrides):
    """The config and data of a job that neither validates nor draws a bar. None without the data."""
    config = parse(
        TrainConfig,
        compose("config", ["evaluation.validations=0", "trainer.enable_progress_bar=false", *overrides]),
    )
    try:
        dataset = data.load(config.data)
    except InputError as error:
        print(f"Left out: {error}", file=sys.stderr)
        return None
    return resolve_auto(config, dataset), dataset

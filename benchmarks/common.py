"""What the benchmarks share: timing, and our side's training through the pipeline."""

import os
import statistics
import subprocess
import sys
import time

import torch

from hkr import data
from hkr.config import compose
from hkr.config.training import TrainConfig
from hkr.errors import InputError
from hkr.fit.auto import resolve_auto
from hkr.schema import parse

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def clock():
    """Wall time. With one CPU thread it is the process's CPU time, which other programs hardly change."""
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    elif torch.get_num_threads() == 1:
        return sum(os.times()[2:4]) + time.process_time()  # the first term is that of finished commands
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

"""Training time to one quality, beside deel-torchlip, in seconds of one thread.

The goal is what the peer reaches on the validation split in its full run, less a little for noise. Each side
then trains afresh for more and more steps, and its first run that meets the goal is timed. The peer trains
in a bare loop with one-cycle Adam, on our batches, and may use either of two rates. We train through
Lightning with default settings.
"""

import argparse
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from deel import torchlip

from benchmarks.common import job
from benchmarks.peers import peer_network
from hkr.fit.batches import Batches
from hkr.fit.precision import has_fast_bfloat16
from hkr.losses import class_weights, kr_estimate
from hkr.reports.text import markdown_table
from hkr.training.fit import Training

ACCURACY_SLACK = 0.0025
KR_SLACK = 0.01
RUN_LENGTHS = tuple(round(20 * 2 ** (rung / 2)) for rung in range(11))
HEADER = ("Task", "Peer s", "Accuracy %", "KR", "hkr s", "Accuracy %", "KR", "Times faster")


class Case(NamedTuple):
    name: str
    model: str
    peer_layers: str
    peer_rates: tuple[float, ...]  # the first is the best for its full run
    peer_epochs: int


CASES = (
    Case("MLP, the same layers", "hkr_mlp", "D128-D128-D128-D128", (0.01, 0.03), 15),
    Case("CNN, the same layers", "hkr_cnn", "U-C16-U-C32-D128-D128", (0.03, 0.06), 5),
    Case("MLP, the peer with the paper's smaller layers", "hkr_mlp", "D128-D64-D32", (0.01, 0.03), 15),
)


class Trained(NamedTuple):
    seconds: float
    network: torch.nn.Module


def quality(network, samples):
    """Balanced accuracy and KR."""
    with torch.no_grad():
        scores = torch.cat([network(x) for x in samples.batches(256)])[:, 0]
    y = torch.from_numpy(samples.labels)
    return float(((scores > 0) == y).double() @ class_weights(y, 2)), kr_estimate(scores, y)


def train_peer(layers, config, dataset, rate, steps):
    torch.manual_seed(config.seed)
    network = peer_network(layers, dataset.preprocessing.shape, 2, dense_activation=torchlip.FullSort)
    batches, lam = Batches(dataset, config), config.model.lam
    loss = torchlip.HKRLoss(alpha=lam / (1 + lam), min_margin=2 * config.model.margin)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps)
    gains_from_bfloat16 = "C" in layers and has_fast_bfloat16(torch.device("cpu"))
    start = time.process_time()
    for step in range(steps):
        x, y, *_ = batches.batch(*divmod(step, batches.steps_per_epoch))
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, gains_from_bfloat16):
            scores = network(x.contiguous(memory_format=torch.channels_last))
        loss(scores.float(), (2.0 * y - 1)[:, None]).backward()
        optimizer.step()
        schedule.step()
    return Trained(time.process_time() - start, network.eval())


def train_ours(overrides, steps):
    training = Training(*job(*overrides, f"trainer.max_steps={steps}", "trainer.max_epochs=1000"))
    with tempfile.TemporaryDirectory() as scratch:
        start = time.process_time()
        training.fit(Path(scratch) / "last.ckpt")
        return Trained(time.process_time() - start, training.module.network)


def shortest_run(recipes, lengths, meets_goal):
    """The first run that meets the goal, with each recipe tried at each length. None if there is none."""
    runs = (recipe(steps) for steps in lengths for recipe in recipes)
    return next((run for run in runs if meets_goal(run.network)), None)


def race(case, seed):
    """The seconds, test accuracy and test KR of the peer's shortest run, then those of ours."""
    overrides = (f"model={case.model}", f"seed={seed}", "trainer.accelerator=cpu")
    config, dataset = job(*overrides)
    peers = [partial(train_peer, case.peer_layers, config, dataset, rate) for rate in case.peer_rates]
    ours = partial(train_ours, overrides)
    for warm_up in peers[0], ours:
        warm_up(5)
    full_length = case.peer_epochs * Batches(dataset, config).steps_per_epoch
    full_run = peers[0](full_length)
    full_accuracy, full_kr = quality(full_run.network, dataset.val)

    def meets_goal(network):
        accuracy, kr = quality(network, dataset.val)
        return accuracy >= full_accuracy - ACCURACY_SLACK and kr >= full_kr * (1 - KR_SLACK)

    shorter = [steps for steps in RUN_LENGTHS if steps < full_length]
    figures = []
    for run in (
        shortest_run(peers, shorter, meets_goal) or full_run,
        shortest_run([ours], RUN_LENGTHS, meets_goal),
    ):
        if run is None:
            raise SystemExit(
                f"{case.name}, seed {seed}: hkr did not meet the goal in {RUN_LENGTHS[-1]} steps."
            )
        accuracy, kr = quality(run.network, dataset.test)
        figures += [run.seconds, 100 * accuracy, kr]
    print(case.name, f"seed {seed}:", *(f"{figure:.2f}" for figure in figures), file=sys.stderr)
    return figures


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--only", default="", help="the tasks whose name holds this text")
    options, rows = parser.parse_args(arguments), []
    torch.set_num_threads(1)
    for case in (case for case in CASES if options.only in case.name):
        races = [race(case, seed) for seed in options.seeds]
        medians = [f"{statistics.median(column):.2f}" for column in zip(*races, strict=True)]
        ratios = [figures[0] / figures[3] for figures in races]
        rows.append(
            [case.name, *medians, f"{statistics.median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"]
        )
    print(markdown_table(HEADER, rows))


if __name__ == "__main__":
    main()

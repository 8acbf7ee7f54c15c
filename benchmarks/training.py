"""Training time to deel-torchlip's balanced accuracy and KR, without imports.

The peer trains in a bare loop with one-cycle Adam, on the batches that we train on. We train through
Lightning, for more and more steps until both validation figures are at least the peer's.
`python -m benchmarks.training --tune 0.01 0.03 0.1` prints the validation figures that choose its rate.
"""

import argparse
import itertools
import tempfile
from pathlib import Path
from typing import NamedTuple

import torch
from deel import torchlip

from benchmarks.common import DEVICE, clock, job
from benchmarks.peers import peer_network
from hkr.losses import class_weights, kr_estimate
from hkr.reports.text import markdown_table
from hkr.training.datamodule import TrainingBatches
from hkr.training.fit import Training
from hkr.training.precision import has_fast_bfloat16


class Case(NamedTuple):
    name: str
    overrides: tuple[str, ...]
    peer_layers: str
    peer_lr: float
    peer_epochs: int
    peer_bfloat16: bool = True


CNN = ("model=hkr_cnn",)
CASES = (
    Case("MLP, MNIST 0-8", (), "D128-D64-D32", 0.01, 15, peer_bfloat16=False),
    Case("CNN, MNIST 0-8; peer: the paper's layers", CNN, "C32-C32-P-C64-C64-C64-P-D128", 0.03, 2),
    Case("CNN, MNIST 0-8; peer: our layers", CNN, "U-C16-U-C32-D128-D128", 0.03, 5),
    Case(
        "CNN, CelebA; peer: our layers",
        (*CNN, "data=celeba_mustache"),
        "U-C16-U-C48-C48-U-C96-C96-U-C96-D128",
        0.003,
        3,
    ),
)
HEADER = ("Task", "Peer s", "Accuracy %", "KR", "hkr s", "Accuracy %", "KR", "Times faster")


def quality(network, samples):
    """Balanced accuracy and KR."""
    with torch.no_grad():
        scores = torch.cat([network(x) for x in samples.batches(256)])[:, 0]
    y = torch.from_numpy(samples.labels)
    return float(((scores > 0) == y).double() @ class_weights(y, 2)), kr_estimate(scores, y)


def train_peer(case, config, dataset, most_steps=None):
    torch.manual_seed(0)
    network = peer_network(
        case.peer_layers, dataset.preprocessing.shape, 2, dense_activation=torchlip.FullSort
    ).to(DEVICE)
    batches, lam = TrainingBatches(dataset, config), config.model.lam
    loss = torchlip.HKRLoss(alpha=lam / (1 + lam), min_margin=2 * config.model.margin)
    optimizer, steps = torch.optim.Adam(network.parameters(), fused=True), batches.steps_per_epoch
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, case.peer_lr, total_steps=case.peer_epochs * steps
    )
    gains_from_bfloat16 = DEVICE == "cpu" and has_fast_bfloat16(torch.device("cpu"))
    start = clock()
    for epoch, step in list(itertools.product(range(case.peer_epochs), range(steps)))[:most_steps]:
        x, y, _ = batches.batch(epoch, step, device=DEVICE)
        optimizer.zero_grad()
        x = x.contiguous(memory_format=torch.channels_last)
        with torch.autocast(DEVICE, torch.bfloat16, case.peer_bfloat16 and gains_from_bfloat16):
            scores = network(x)
        loss(scores.float(), (2.0 * y - 1)[:, None]).backward()
        optimizer.step()
        schedule.step()
    return clock() - start, network.cpu().eval()


def train_ours(case, steps):
    config, dataset = job(*case.overrides, f"trainer.max_steps={steps}", "trainer.max_epochs=1000")
    training = Training(config, dataset)
    with tempfile.TemporaryDirectory() as scratch:
        return training.fit(Path(scratch) / "last.ckpt"), training.module.network


def compare(case, config, dataset):
    train_peer(case, config, dataset, most_steps=5)  # loads the kernels
    peer_seconds, peer = train_peer(case, config, dataset)
    goal = quality(peer, dataset.val)
    train_ours(case, 5)  # imports what Lightning loads late
    for steps in (round(20 * 2 ** (rung / 2)) for rung in range(13)):
        seconds, ours = train_ours(case, steps)
        if reached := all(
            mine >= theirs for mine, theirs in zip(quality(ours, dataset.val), goal, strict=True)
        ):
            break
    cells = []
    for time, network in (peer_seconds, peer), (seconds, ours):
        accuracy, kr = quality(network, dataset.test)
        cells += [f"{time:.2f}", f"{100 * accuracy:.2f}", f"{kr:.2f}"]
    return [case.name, *cells, f"{peer_seconds / seconds:.1f}" if reached else "not reached"]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tune", nargs="+", type=float, default=[], metavar="RATE")
    parser.add_argument("--float32", action="store_true", help="tune without bfloat16")
    parser.add_argument("--only", default="", help="the tasks whose name holds this text")
    options, rows = parser.parse_args(arguments), []
    for case in CASES:
        if options.only not in case.name or not (prepared := job(*case.overrides)):
            continue
        if not options.tune:
            rows.append(compare(case, *prepared))
        for lr in options.tune:
            tried = case._replace(peer_lr=lr, peer_bfloat16=not options.float32)
            seconds, peer = train_peer(tried, *prepared)
            print(case.name, lr, f"{seconds:.1f} s", quality(peer, prepared[1].val), flush=True)
    print(markdown_table(HEADER, rows))


if __name__ == "__main__":
    main()

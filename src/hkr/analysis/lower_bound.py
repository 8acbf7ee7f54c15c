"""A lower bound on W1 from the Kantorovich-Rubinstein dual: E_a f − E_b f ≤ W1 for every 1-Lipschitz f."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from hkr.certificates import Certifier
from hkr.errors import InputError
from hkr.nn import build_network, freeze
from hkr.optim import Muon
from hkr.transport.samples import point_sets

LEAST_SAMPLES = 10  # a side: 4 to train on, 1 to choose with and 5 to hold out
DUAL_SAMPLE_LIMIT = 100_000

_BATCH = 128
_CHECKS = 20
_FIRST_LAYER_WEIGHTS = 1 << 21


@dataclass(frozen=True)
class LowerBound:
    """`estimate` is E_a f − E_b f on the held-out samples, and [low, high] its confidence interval.

    W1 between the distributions is at least `low`, at that confidence. It may well exceed `high`.
    """

    estimate: float
    low: float
    high: float
    confidence: float
    held_out: tuple[int, int]
    lipschitz_bound: float  # of the network, before it was divided by this


def network_lower_bound(
    a: Any, b: Any, *, steps: int = 400, confidence: float = 0.95, seed: int = 0
) -> LowerBound:
    """Fit a 1-Lipschitz f on half of each set, divide it by its proven bound, and score the other half.

    The interval is Welch's, so it takes the samples for independent draws.

    Args:
        a, b: arrays or tensors of shapes (n, ...) and (m, ...), with at least 10 samples each.
        steps: of training f.
        confidence: of the interval.
        seed: splits the sets, and starts the network.

    Example:
        network_lower_bound(last_year, this_year).low  # above 0 if the distributions differ
    """
    if steps < 1 or not 0 < confidence < 1:
        raise InputError(
            f"steps must be positive and confidence between 0 and 1, not {steps} and {confidence}."
        )
    sets = point_sets(a, b, DUAL_SAMPLE_LIMIT, seed)
    if min(map(len, sets)) < LEAST_SAMPLES:
        raise InputError(f"A held-out bound needs at least {LEAST_SAMPLES} samples in each set.")
    train, val, held_out = zip(*(_split(torch.from_numpy(points), seed) for points in sets), strict=True)
    # W1 ignores a shift and follows a scale, so the network sees data of one size whatever their units.
    pooled = torch.cat(train)
    centre = pooled.mean(dim=0)
    scale = float((pooled - centre).norm()) / math.sqrt(len(pooled)) or 1.0
    inputs = [((part - centre) / scale).float() for part in (*train, *val)]
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        network = _fit(inputs[:2], inputs[2:], steps)
    certifier = Certifier(network, centre.shape)
    first, second = (
        certifier((part - centre) / scale).score * (scale / certifier.bound) for part in held_out
    )
    estimate, error = float(first.mean() - second.mean()), _welch_error(first, second, confidence)
    counts = len(first), len(second)
    return LowerBound(estimate, estimate - error, estimate + error, confidence, counts, certifier.bound)


def _split(points: Tensor, seed: int) -> tuple[Tensor, ...]:
    order = torch.randperm(len(points), generator=torch.Generator().manual_seed(seed))
    return points[order].tensor_split([4 * len(points) // 10, len(points) // 2])


def _fit(train: list[Tensor], val: list[Tensor], steps: int) -> nn.Module:
    """The best function on `val`, among the network's checkpoints and the best linear one on `train`."""
    features = train[0].shape[1]
    width = max(2, min(128, _FIRST_LAYER_WEIGHTS // features))
    network = build_network(f"D{width}-D{width}-D{width}", (features,), classes=2)
    optimizer = Muon(network, lr=0.05)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, total_iters=steps)
    best = _along_the_means(train)
    for step in range(1, steps + 1):
        optimizer.zero_grad()
        batch = torch.cat([part[torch.randint(len(part), (_BATCH,))] for part in train])
        with optimizer.trusted():
            first, second = network(batch).chunk(2)
        (second.mean() - first.mean()).backward()
        optimizer.step()
        schedule.step()
        if (steps - step) % math.ceil(steps / _CHECKS) == 0:
            best = max(best, freeze(network, (features,)), key=lambda f: _gap(f, val))
    return best


def _along_the_means(train: list[Tensor]) -> nn.Module:
    """Optimal for a shift, and in many dimensions it overfits far less than a network."""
    linear = nn.Linear(train[0].shape[1], 1, bias=False).requires_grad_(False)
    difference = train[0].mean(dim=0) - train[1].mean(dim=0)
    direction = difference if difference.any() else linear.weight[0]
    linear.weight.copy_(direction / direction.norm())
    return linear


def _gap(f: Callable[[Tensor], Tensor], sets: list[Tensor]) -> float:
    return float(f(sets[0]).mean() - f(sets[1]).mean())


def _welch_error(first: Tensor, second: Tensor, confidence: float) -> float:
    from scipy.special import stdtrit

    variances = [(float(scores.var()) / len(scores), len(scores) - 1) for scores in (first, second)]
    total = sum(variance for variance, _ in variances)
    if not total:
        return 0.0
    freedom = 1 / sum((variance / total) ** 2 / count for variance, count in variances)
    return float(stdtrit(freedom, (1 + confidence) / 2)) * math.sqrt(total)

"""The settings that follow `progress`, the part of training that is done."""

import math


def learning_rate_factor(schedule: str, progress: float) -> float:
    if schedule == "linear":
        return min(progress / 0.05, (1 - progress) / 0.95)
    if schedule == "one_cycle":
        return math.sin(math.pi / 2 * min(progress / 0.3, (1 - progress) / 0.7)) ** 2
    return 1.0


def ramp(warmup: float, progress: float) -> float:
    """From 0 to 1 over the first `warmup` of training."""
    return min(1.0, progress / warmup) if warmup else 1.0

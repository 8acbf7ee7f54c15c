"""Models that return probabilities. One probability has no sign to flip, and a confident one no gradient."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from hkr.attacks.scores import Classifier, per_sample
from hkr.errors import InputError

_SQUASHING = {"sigmoid", "sigmoid_", "special_expit", "softmax", "special_softmax"}
_PROBE_DISTANCES = (-1e6, -1e3, -1.0, 1.0, 1e3, 1e6)


class _LastSquashed(TorchFunctionMode):
    """Keeps the input of the last sigmoid or softmax, whether a layer, a function or a method."""

    logits: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if args and getattr(func, "__name__", "") in _SQUASHING:
            self.logits = args[0].clone()
        return func(*args, **(kwargs or {}))


def scores_before_squashing(model: Callable[[Tensor], Tensor], x: Tensor) -> tuple[Tensor, bool]:
    """The logits and True if the model returns their sigmoid or softmax. Else its output and False."""
    with _LastSquashed() as seen:
        output = model(x)
    if not isinstance(output, Tensor):
        raise InputError(f"The model must return a tensor of scores, not a {type(output).__name__}.")
    if seen.logits is None or not output.numel() or seen.logits.numel() % len(x):
        return output, False
    logits, given = seen.logits.reshape(len(x), -1), output.reshape(len(x), -1)
    sigmoid, softmax = logits.sigmoid(), logits.softmax(dim=1)
    for written in (sigmoid, torch.cat([1 - sigmoid, sigmoid], dim=1), softmax, softmax[:, 1:2]):
        is_whole = written.shape[1] >= logits.shape[1] or logits.shape[1] == 2
        if is_whole and written.shape == given.shape and _same(written, given):
            # The second of two probabilities, alone, stays one score.
            return (logits.diff(dim=1) if given.shape[1] < logits.shape[1] else logits), True
    return output, False


def refuse_probabilities(model: Classifier, x: Tensor, scores: Tensor, gradient: Tensor) -> None:
    """Refuse one score that is a probability, though its sigmoid is out of sight, as in TorchScript.

    Such a score stays in [0, 1] however far the input moves, and passes ½ on the way.
    """
    if scores.numel() != len(x) or not _in_unit_interval(scores):
        return
    direction = gradient.nan_to_num().sign() + (per_sample(gradient.flatten(1).any(dim=1), x) == 0) * x
    far = torch.cat([model(x + distance * direction) for distance in _PROBE_DISTANCES]).nan_to_num(0.5)
    if _in_unit_interval(far) and far.min() < 0.5 < far.max():
        raise InputError(
            "The model's one score is a probability, as after a Sigmoid, but an attack decides by its sign. "
            "Give the model without its Sigmoid, or `lambda x: torch.logit(model(x))`."
        )


def _same(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first.float(), second.float(), rtol=0, atol=1e-6, equal_nan=True)


def _in_unit_interval(values: Tensor) -> bool:
    return bool(((values >= 0) & (values <= 1)).all())

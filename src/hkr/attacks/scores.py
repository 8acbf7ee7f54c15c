"""Logits, margins and labels, for one score or many."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hkr.errors import InputError
from hkr.losses import class_indices

Classifier = Callable[[Tensor], Tensor]


def as_logits(scores: Tensor) -> Tensor:
    """One column a class: a single score f, of shape (N,) or (N, 1), becomes [-f, f]."""
    if scores.ndim not in (1, 2):
        raise InputError(f"The model must return (N,) or (N, classes) scores, not {tuple(scores.shape)}.")
    if scores.ndim == 2 and scores.shape[1] > 1:
        return scores
    score = scores.reshape(len(scores))
    return torch.stack([-score, score], dim=1)


def margins(logits: Tensor, labels: Tensor) -> Tensor:
    """The label's logit minus the best other one: negative where the prediction is wrong."""
    own = labels[:, None]
    return logits.gather(1, own).squeeze(1) - logits.scatter(1, own, -torch.inf).amax(dim=1)


def per_sample(values: Tensor, like: Tensor) -> Tensor:
    """Shape one value a sample so that it broadcasts over the batch `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def checked_labels(y: Any, scores: Tensor) -> Tensor:
    """Class indices, one for each row of `scores`, from indices or from ±1 for one score."""
    try:
        given = y if isinstance(y, Tensor) else torch.from_numpy(np.array(y, dtype=np.float64))
        labels = class_indices(given, scores.shape[1] if scores.ndim > 1 else 1).reshape(-1)
    except (TypeError, ValueError) as error:
        raise InputError(f"y must hold class indices: {error}.") from None
    if len(labels) != len(scores):
        raise InputError(f"There are {len(scores)} samples but {len(labels)} labels.")
    return labels.to(scores.device, copy=True)

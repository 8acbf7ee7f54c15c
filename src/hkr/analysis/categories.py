"""The change of one category that does a table row's prediction most harm."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from hkr.attacks.scores import Classifier, as_logits, margins
from hkr.attacks.target import untouched

_OPTIONS_AT_ONCE = 256


def with_best_category(
    model: Classifier, original: Tensor, row: Tensor, label: Tensor, groups: Sequence[slice]
) -> Tensor:
    """`row` with the one new category, in a group not yet changed, that lowers its margin most."""
    options = [
        (part, position)
        for part in groups
        if torch.equal(row[part], original[part])
        for position, is_set in enumerate(row[part].tolist(), part.start)
        if not is_set
    ]
    best, lowest = row, math.inf
    for first in range(0, len(options), _OPTIONS_AT_ONCE):
        chunk = options[first : first + _OPTIONS_AT_ONCE]
        trials = row.repeat(len(chunk), 1)
        for trial, (part, position) in zip(trials.numpy(), chunk, strict=True):
            trial[part] = 0
            trial[position] = 1
        with untouched(model):
            margin, index = margins(as_logits(model(trials)), label.expand(len(trials))).min(dim=0)
        if margin < lowest:
            best, lowest = trials[index], float(margin)
    return best

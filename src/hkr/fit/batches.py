"""Training batches as a function of the seed, the epoch and the step alone.

So a resumed run needs no random state, and every process knows the whole global batch.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hkr.data import Dataset
from hkr.errors import InputError
from hkr.fit import augment
from hkr.fit.config import FitConfig
from hkr.losses import class_weights

_BATCHES_FOR_MEANS = 50


class Batch(NamedTuple):
    """A process's share of a global batch. `weights` give the global mean once DDP averages."""

    inputs: Tensor
    labels: Tensor
    weights: Tensor
    seed: int  # for the step's own random draws


class Batches:
    """`model.batch_size` is the global batch, whatever the number of processes."""

    def __init__(self, dataset: Dataset, config: FitConfig) -> None:
        self.samples, self.labels = dataset.train, np.asarray(dataset.train.labels)
        self.classes, self.bounds = len(dataset.classes), dataset.preprocessing.bounds
        self.seed, self.balance, self.augmentation = config.seed, config.model.balance, config.augment
        self.batch_size = min(int(config.model.batch_size), len(self.labels))
        self.steps_per_epoch = len(self.labels) // self.batch_size
        self.augments = augment.is_active(config.augment)
        augment.refuse_unfit(config.augment, dataset.preprocessing)
        self._epoch, self._order = -1, np.empty(0, np.int64)

    def batch(self, epoch: int, step: int, rank: int = 0, ranks: int = 1, device: Any = "cpu") -> Batch:
        if ranks > self.batch_size:
            raise InputError(f"A batch of {self.batch_size} samples cannot be shared by {ranks} processes.")
        if epoch != self._epoch:
            self._epoch, self._order = epoch, self._epoch_order(epoch)
        rows = self._order[step * self.batch_size : (step + 1) * self.batch_size]
        share = slice(rank * len(rows) // ranks, (rank + 1) * len(rows) // ranks)
        labels = torch.from_numpy(self.labels[rows])
        shares = class_weights(labels, self.classes) if self.balance else torch.ones(len(rows)) / len(rows)
        weights = (shares * ranks).float()
        inputs = _send(self.samples.inputs(rows[share]), device)
        if self.augments:
            generator = np.random.default_rng([self.seed, epoch, step, 1])
            draws = generator.uniform(-1, 1, (len(rows), augment.DRAWS))
            mine = _send(torch.from_numpy(draws[share]).float(), device)
            if self.augmentation.splice:
                others = self.samples.inputs(self._classmates(rows, generator)[share])
                inputs = augment.splice(inputs, _send(others, device), mine, self.augmentation.splice)
            inputs = augment.augment(inputs, mine, self.augmentation, self.bounds)
        seed = hash((self.seed, epoch, step, rank)) % 2**32
        return Batch(inputs, _send(labels[share], device), _send(weights[share], device), seed)

    def first_inputs(self, device: Any = "cpu") -> Iterator[Tensor]:
        """Enough whole batches to measure the means of centring layers on."""
        steps = range(min(self.steps_per_epoch, _BATCHES_FOR_MEANS))
        return (self.batch(0, step, device=device).inputs for step in steps)

    def _classmates(self, rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """The same rows, shuffled within each class."""
        shuffled, classmates = generator.permutation(rows), np.empty_like(rows)
        classmates[self.labels[rows].argsort()] = shuffled[self.labels[shuffled].argsort(kind="stable")]
        return classmates

    def _epoch_order(self, epoch: int) -> np.ndarray:
        generator = np.random.default_rng([self.seed, epoch])
        order = generator.permutation(len(self.labels))
        if self.balance is not True:
            return order
        # The classes take turns, and a small class repeats, so every batch holds them in equal parts.
        by_class = np.split(
            order[self.labels[order].argsort(kind="stable")], np.bincount(self.labels).cumsum()[:-1]
        )
        turns = np.stack([np.resize(rows, -(-len(order) // self.classes)) for rows in by_class], axis=1)
        return generator.permuted(turns, axis=1).ravel()


def _send(tensor: Tensor, device: Any) -> Tensor:
    # A copy from pageable memory would make the host wait for the GPU.
    return (
        tensor.pin_memory().to(device, non_blocking=True)
        if str(device).startswith("cuda")
        else tensor.to(device)
    )

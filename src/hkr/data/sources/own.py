"""What the sources of users' data share: they make the splits that the data does not bring."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
import pydantic

from hkr.data.labels import some
from hkr.data.sources import Source
from hkr.data.splits import TEST, TRAIN, VAL, hold_out
from hkr.errors import InputError

Fraction = Annotated[float, pydantic.Field(gt=0, lt=1)]


class SplitSource(Source):
    test_fraction: Fraction = 0.2
    val_fraction: Fraction = 0.1

    def split(
        self, labels: np.ndarray, classes: Sequence[str], given: np.ndarray | None = None
    ) -> tuple[list[np.ndarray], list[str]]:
        """The training, validation and test indices, and notes. `given` marks the data's own splits."""
        given = np.full(len(labels), TRAIN) if given is None else given
        train, val, test = (np.flatnonzero((given == part) & (labels >= 0)) for part in (TRAIN, VAL, TEST))
        notes = []
        if unlabelled := int((labels < 0).sum()):
            notes.append(f"Samples without a label were left out: {unlabelled:,} in all.")
        if len(classes) < 2 or not len(train):
            raise InputError("Training needs samples of two classes or more.")
        if len(classes) > len(labels) / 2:
            raise InputError(
                f"{len(labels):,} samples have {len(classes):,} different labels: these are not classes."
            )
        if len(val) and not len(test):
            val, test = test, val
            notes.append("The data has no test split, so its validation split is the test split.")
        if not len(test):
            train, test = self._carve(train, labels, self.test_fraction)
        if not len(val):
            train, val = self._carve(train, labels, self.val_fraction)
        if untested := [classes[index] for index in np.setdiff1d(labels[train], labels[test])]:
            notes.append(f"These classes have no test sample: {some(untested)}.")
        return [train, val, test], notes

    def _carve(self, pool: np.ndarray, labels: np.ndarray, fraction: float) -> tuple[np.ndarray, np.ndarray]:
        kept, held = hold_out(labels[pool], math.ceil(len(pool) * fraction), self.seed)
        return pool[kept], pool[held]

"""What the sources of users' data share: they make the splits that the data does not bring."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
import pydantic

from hkr.data import splits
from hkr.data.copies import Copies
from hkr.data.folds import UNUSED, Fold
from hkr.data.labels import some
from hkr.data.samples import Dataset
from hkr.data.sources import Source
from hkr.errors import InputError

Fraction = Annotated[float, pydantic.Field(gt=0, lt=1)]
_AMOUNT = re.compile(r"[$€£¥]? ?([-+]?\d*[.,]?\d+(e[-+]?\d+)?)([.,]\d+)* ?[$€£¥%]?")


class SplitSource(Source):
    """`splitting="plain"` draws within each class, whatever groups, times and copies the data has."""

    test_fraction: Fraction = 0.2
    val_fraction: Fraction = 0.1
    splitting: Literal["auto", "plain"] = "auto"
    _fold: Fold | None = pydantic.PrivateAttr(None)

    def load_fold(self, fold: Fold) -> Dataset:
        """One fold of all samples, or of the data's own training split, with its own preprocessing."""
        source = self.model_copy()
        source._fold = fold
        return source.load()

    def make_splits(
        self,
        labels: np.ndarray,
        classes: Sequence[str],
        given: np.ndarray | None = None,
        groups: splits.Column | None = None,
        times: splits.Column | None = None,
        copies: Copies | None = None,
    ) -> tuple[list[np.ndarray], list[str], np.ndarray, str]:
        """`hkr.data.splits.split` with this source's settings, the `Samples.ties` and the `Dataset.split`."""
        if len(classes) > max(1, len(labels) / 2):
            raise InputError(
                f"{len(labels):,} samples have {len(classes):,} different labels: these are not classes, "
                "but names or measurements."
            )
        if self.splitting == "plain":
            groups = times = copies = None
        sets = copies.sets() if copies else None
        ties = splits.known_ties(len(labels), groups, times, sets)
        if self._fold is not None:
            given = np.full(len(labels), splits.TRAIN) if given is None else given
            pool = (given == splits.TRAIN) & (labels >= 0)
            given = np.where(given == splits.VAL, splits.VAL, UNUSED)
            units, moments = (None if np.isnan(tie).all() else tie for tie in ties[pool].T)
            given[pool] = self._fold.split(labels[pool], units, moments, self.seed)
        parts, notes = splits.split(
            labels,
            classes,
            given=given,
            groups=groups,
            times=times,
            copies=sets,
            test_fraction=self.test_fraction,
            val_fraction=self.val_fraction,
            seed=self.seed,
        )
        is_given = given is not None and (given[parts[splits.TEST]] != splits.TRAIN).all()
        return (
            parts,
            notes,
            ties,
            "given" if is_given else "groups" if groups else "time" if times else "random",
        )


def refuse_measurement(labels: np.ndarray, classes: Sequence[str], advice: str) -> None:
    """Refuse labels such as prices. `advice` says how to mark numbers that are classes after all."""
    amounts = [_AMOUNT.fullmatch(name) for name in classes]
    if len(classes) <= 10 or not all(amounts):
        return
    numbers = np.array([float(amount[1].replace(",", ".")) for amount in amounts if amount])
    sizes, whole = np.bincount(labels[labels >= 0]), (numbers % 1 == 0).all()
    sparse = bool(np.median(sizes) < 5)
    if whole and 0 <= numbers.min() <= 1 and numbers.max() < 1.1 * len(classes):
        measured = len(classes) > 20 and sparse
    elif len(classes) <= 20:
        measured = sparse
    else:
        measured = len(classes) > 50 or (sizes < 10).mean() > 0.25
    if measured:
        raise InputError(
            f"The labels are {len(classes):,} different numbers, such as {some(classes, 3)}: "
            f"a measurement, not classes. Sort them into a few bands first. If they are classes, {advice}."
        )

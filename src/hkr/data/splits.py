"""The training, validation and test splits: the data's own first, then by group, by time, or at random."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hkr.data.labels import some
from hkr.errors import InputError

TRAIN, VAL, TEST = range(3)
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval", "evaluation"), VAL),
    **dict.fromkeys(("test", "testing", "holdout"), TEST),
}
_TITLES = ("training", "validation", "test")


class Column(NamedTuple):
    """One value a sample, and the name that messages give them."""

    name: str
    values: np.ndarray


def split_named(name: str) -> int | None:
    """The split that a name such as seg_train, TestSet or val2017 stands for."""
    words = (
        re.sub("(set|data|images?)$", "", word.lower()) for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name)
    )
    return next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), None)


def split(
    labels: np.ndarray,
    classes: Sequence[str],
    *,
    given: np.ndarray | None = None,
    groups: Column | None = None,
    times: Column | None = None,
    copies: np.ndarray | None = None,
    test_fraction: float = 0.2,
    val_fraction: float = 0.1,
    seed: int = 0,
) -> tuple[list[np.ndarray], list[str]]:
    """The indices of the three splits, and sentences for the user. The first says how they were made.

    Each array has one entry a sample. `labels` are class indices, and -1 leaves a sample out. `given` is
    TRAIN, VAL or TEST: a split that it lacks is cut from TRAIN. Samples with one number in `groups` or in
    `copies` share a split, where -1 is none. `times` are numbers, and NaN counts as the earliest.

    >>> wards = Column("ward", np.arange(100) // 5)
    >>> (train, val, test), notes = split(np.arange(100) % 2, ["no", "yes"], groups=wards)
    """
    given = np.full(len(labels), TRAIN) if given is None else given
    train, val, test = (np.flatnonzero((given == part) & (labels >= 0)) for part in (TRAIN, VAL, TEST))
    if len(classes) < 2 or not len(train):
        raise InputError("Training needs samples of two classes or more.")
    units = _units([ties for ties in (groups and groups.values, copies) if ties is not None])
    times = None if groups else times
    method, way_out = _method(groups, times, copies)
    notes = []
    if len(val) and not len(test):
        val, test = test, val
        notes.append("The data has no test split, so its validation split is the test split.")
    if len(test):
        how = "The data's own splits are kept" + f", and validation is split off {method}" * (not len(val))
        if units is not None and (shared := int(np.isin(units[test], units[train]).sum())):
            notes.append(f"Test samples with a copy, or one of their group, in training: {shared:,}.")
    else:
        how = f"Samples are split {method}"

    def cut(pool: np.ndarray, fraction: float, every_class: bool) -> tuple[np.ndarray, np.ndarray]:
        ties = np.arange(len(pool)) if units is None else np.unique(units[pool], return_inverse=True)[1]
        if times:
            held = _latest(times.values[pool], ties, labels[pool], fraction, every_class)
        elif units is not None:
            held = _whole_units(ties, labels[pool], fraction, seed)
        else:
            held = np.zeros(len(pool), bool)
            held[hold_out(labels[pool], math.ceil(len(pool) * fraction), seed)[1]] = True
        if way_out and (held.all() or not held.any()):
            raise InputError(f"There are too few different samples to split them {method}. {way_out}")
        return pool[~held], pool[held]

    if not len(test):
        train, test = cut(train, test_fraction, every_class=False)
    if not len(val):
        train, val = cut(train, val_fraction, every_class=True)
    for title, part in zip(_TITLES, (train, val, test), strict=True):
        sizes = np.bincount(labels[part], minlength=len(classes))
        if absent := [name for name, size in zip(classes, sizes, strict=True) if not size]:
            if part is train:
                raise InputError(
                    f"{how}, which leaves no training sample of {some(absent)}. {way_out}".strip()
                )
            notes.append(f"These classes have no {title} sample: {some(absent)}.")
    if unlabelled := int((labels < 0).sum()):
        notes.append(f"Samples without a label were left out: {unlabelled:,} in all.")
    counts = f"{len(train):,} for training, {len(val):,} for validation and {len(test):,} for the test"
    return [train, val, test], [f"{how}: {counts}.", *notes]


def known_ties(
    count: int, groups: Column | None, times: Column | None, copies: np.ndarray | None
) -> np.ndarray:
    """(count, 2): what `split` goes by, as the `ties` of `Samples`."""
    known = np.full((count, 2), np.nan)
    if (
        units := _units([each for each in (groups and groups.values, copies) if each is not None])
    ) is not None:
        known[:, 0] = units
    if times and not groups:
        known[:, 1] = times.values
    return known


def _method(groups: Column | None, times: Column | None, copies: np.ndarray | None) -> tuple[str, str]:
    """Words for the way of splitting, and advice for when it cannot work."""
    together = (
        "" if copies is None else f", with copies kept together ({(copies >= 0).sum():,} samples have one)"
    )
    if groups:
        return f"by the groups in '{groups.name}'{together}", "data.group=none ignores the groups."
    if times:
        return f"by time in '{times.name}', the latest last{together}", "data.time=none ignores the time."
    return f"at random within each class{together}", together and "data.splitting=plain ignores copies."


def _units(ties: list[np.ndarray]) -> np.ndarray | None:
    """A number for each sample, shared by all that any chain of ties joins."""
    if not ties:
        return None
    count = len(ties[0])
    ties = [np.unique(np.where(t < 0, -1 - np.arange(count), t), return_inverse=True)[1] for t in ties]
    if len(ties) == 1:
        return ties[0]
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(count, bool), (ties[0], count + ties[1])), shape=(2 * count, 2 * count))
    return np.asarray(csgraph.connected_components(links, directed=False)[1][ties[0]])


def least(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The least value in each unit."""
    lowest = np.full(units.max() + 1, values.max())
    np.minimum.at(lowest, units, values)
    return lowest


def _latest(
    times: np.ndarray, units: np.ndarray, labels: np.ndarray, fraction: float, every_class: bool
) -> np.ndarray:
    """A mask of the latest samples. Equal times stay together, and a copy goes with its first occurrence."""
    times = least(np.nan_to_num(times.astype(np.float64), nan=-np.inf), units)[units]

    def late(among: np.ndarray) -> np.ndarray:
        moments, which, counts = np.unique(among, return_inverse=True, return_counts=True)
        from_here = counts[::-1].cumsum()[::-1]
        misses = np.abs(from_here[1:] - math.ceil(len(among) * fraction))
        return which > (misses.argmin() if len(moments) > 1 else 0)

    held = late(times)
    # A model chosen on a night in which nothing happened is the one that predicts nothing.
    if every_class and len(np.unique(labels[held])) < len(np.unique(labels)):
        for label in np.unique(labels):
            held[labels == label] = late(times[labels == label])
        held = least(held, units)[units]
    return held


def _whole_units(units: np.ndarray, labels: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """A mask of whole units, drawn within strata: a unit's stratum is the rarest class that it holds."""
    rarity = np.bincount(labels).argsort(kind="stable").argsort()
    strata, sizes = least(rarity[labels], units), np.bincount(units)
    # By first position, so that renaming the groups leaves the split as it is.
    draws = np.random.default_rng(seed).random(len(units))[least(np.arange(len(units)), units)]
    held = np.zeros(len(sizes), bool)
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        quota = fraction * sizes[members].sum()
        members = members[np.lexsort((draws[members], sizes[members] > max(quota, 2 * sizes[members].min())))]
        wanted = np.count_nonzero(sizes[members].cumsum() - sizes[members] / 2 <= quota)
        held[members[: min(max(wanted, 1), len(members) - 1)]] = True
    return held[units]


def hold_out(labels: np.ndarray, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Indices to keep and about `count` to hold out, each in order and in the classes' proportions.

    Every class of two samples or more is on both sides. A class of one is kept.
    """
    sizes = np.bincount(labels)
    shares = sizes * count / max(1, len(labels))
    quotas = np.floor(shares).astype(np.int64)
    quotas[np.argsort(quotas - shares, kind="stable")[: count - quotas.sum()]] += 1
    quotas = np.minimum(np.maximum(quotas, 1), sizes - 1)
    # Drawn by position, so renaming or reordering the classes leaves the split as it is.
    order = np.random.default_rng(seed).random(len(labels)).argsort()
    order = order[labels[order].astype(np.min_scalar_type(len(sizes))).argsort(kind="stable")]
    rank_in_class = np.arange(len(labels)) - (np.cumsum(sizes) - sizes)[labels[order]]
    held = np.zeros(len(labels), bool)
    held[order] = rank_in_class < quotas[labels[order]]
    return np.flatnonzero(~held), np.flatnonzero(held)

"""A tolerance, matched to a model's columns."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from hkr.data.labels import key, some, tidy
from hkr.data.preprocessing import Preprocessing
from hkr.data.tables.preprocessing import NumericFeature, TablePreprocessing
from hkr.errors import InputError, did_you_mean
from hkr.tolerances.axes import Axes
from hkr.tolerances.setting import ANY, NONE, Allowance, parse_tolerance


@dataclass(frozen=True)
class Tolerance:
    """Each value may be off by `amount` plus `percent` of its size, and the `free` categories may be any.

    `amount` and `percent` have one entry a flattened input. `setting` is plain data that gives this tolerance
    again. `ignored` are the named columns that the model does not use. As text, it describes the box.
    """

    setting: Allowance | dict[str, Allowance]
    axes: Axes = field(repr=False)
    amount: np.ndarray = field(repr=False)
    percent: np.ndarray = field(repr=False)
    free: tuple[slice, ...] = ()
    ignored: tuple[str, ...] = ()

    @classmethod
    def of(cls, given: Any, preprocessing: Preprocessing) -> Self | None:
        """From any form of the `tolerance` setting. None and "none" give None.

        >>> print(Tolerance.of({"Age": 2, "region": "any"}, run.preprocessing))
        age ±2, region any; other columns fixed
        """
        if (setting := parse_tolerance(given)) is None or setting == NONE:
            return None
        axes = Axes.of(preprocessing)
        amount, percent = np.zeros((2, len(axes.scale)))
        if axes.table is None:
            if not isinstance(setting, float):
                raise InputError(
                    f"tolerance: an image or a signal takes one number, in {preprocessing.units}, "
                    "and no columns or percentage."
                )
            return cls(setting, axes, setting * axes.scale, percent)
        numeric, columns, free = {f.name: f for f in axes.table.numeric}, axes.columns, []
        if isinstance(setting, dict):
            setting = allowances = _by_own_names(setting, axes)
        elif not (allowances := dict.fromkeys(numeric, setting)):
            raise InputError("tolerance: the model has no column of numbers. Name its categories with `any`.")
        for name, allowance in allowances.items():
            if name in numeric:
                amount[columns[name]], percent[columns[name]] = _of_a_number(numeric[name], allowance)
            elif name in columns and allowance != ANY:
                raise InputError(
                    f"tolerance: '{name}' holds categories, which have no amounts. "
                    f"Write {name}:any to free it, or leave it out to fix it."
                )
            elif name in columns:
                free.append(columns[name])
        return cls(
            setting, axes, amount, percent, tuple(free), tuple(n for n in allowances if n not in columns)
        )

    @classmethod
    def unlimited(cls, preprocessing: Preprocessing) -> Self:
        """Any change to any column of a table or a vector. Only the ranges then limit a `Region`."""
        axes = Axes.of(preprocessing)
        free = tuple(axes.table.category_slices()) if axes.table else ()
        return cls(ANY, axes, np.full_like(axes.scale, np.inf), np.zeros_like(axes.scale), free)

    @property
    def moves(self) -> np.ndarray:
        """A mask of the inputs that are not fixed."""
        moves = (self.amount > 0) | (self.percent > 0)
        for group in self.free:
            moves[group] = True
        return moves

    @property
    def groups(self) -> list[list[int]]:
        """The inputs of each free category, as a `Verifier` takes them."""
        return [list(range(group.start, group.stop)) for group in self.free]

    def reach(self, values: np.ndarray) -> np.ndarray:
        """How far these values (N, inputs) may be off."""
        return self.amount + np.abs(values) * self.percent / 100

    def __str__(self) -> str:
        preprocessing, table = self.axes.preprocessing, self.axes.table
        if table is None:
            box = f"{_shown(self.setting)} on every value of the network's input, in {preprocessing.units}"
            if preprocessing.bounds:
                return f"{box}, cut to that range"
            own = [f"±{amount:.4g}" for amount in self.amount.reshape(preprocessing.shape[0], -1)[:, 0]]
            return f"{box} ({', '.join(own)} in the data's own units{', by channel' * (len(own) > 1)})"
        if not isinstance(self.setting, dict):
            fixed = "; categories fixed" * bool(table.categorical)
            return f"{_shown(self.setting)} on every column of numbers, in its own unit{fixed}"
        numeric = {feature.name: feature for feature in table.numeric}
        used = {name: allowance for name, allowance in self.setting.items() if name not in self.ignored}
        parts = [", ".join(f"{name} {_shown(size, numeric.get(name))}" for name, size in used.items())]
        if len(used) < len(self.axes.columns):
            parts.append("other columns fixed" if used else "every column that the model uses is fixed")
        if self.ignored:
            parts.append(
                f"the model does not use {some(self.ignored, len(self.ignored))}, so any change there is safe"
            )
        return "; ".join(filter(None, parts))


def refuse_percentage(name: str) -> None:
    raise InputError(
        f"tolerance: '{name}' is written in percent, so a percentage could be points or a share of the "
        "cell. Give an amount: 0.02 for 2 points where the cells end in %, and 2 where they do not."
    )


def _by_own_names(setting: dict[str, Allowance], axes: Axes) -> dict[str, Allowance]:
    table: TablePreprocessing = axes.table  # type: ignore[assignment]
    names = list(dict.fromkeys([*axes.columns, *table.columns]))
    spellings: dict[str, list[str]] = {}
    for name in names:
        spellings.setdefault(key(name), []).append(name)
    for position, name in enumerate(table.columns or names):
        if name in (f"x{position}", f"x[{position}]"):  # the names that an array's columns are given
            spellings.setdefault(str(position), [name])
    allowances: dict[str, Allowance] = {}
    for typed, allowance in setting.items():
        found = spellings.get(key(typed), [])
        found = [name for name in found if name == tidy(typed)] or found
        if not found and table.label and key(typed) == key(table.label):
            raise InputError(f"tolerance: '{typed}' is the label, and no input of the model.")
        if not found:
            hint = did_you_mean(typed, names) or f" The columns are {some(names, 12)}."
            raise InputError(f"tolerance: there is no column '{typed}'.{hint}")
        if len(found) > 1:
            raise InputError(f"tolerance: '{typed}' could be any of {some(found)}. Spell it exactly.")
        if found[0] in allowances:
            raise InputError(f"tolerance: the column '{found[0]}' is given twice.")
        allowances[found[0]] = allowance
    return allowances


def _of_a_number(feature: NumericFeature, allowance: Allowance) -> tuple[float, float]:
    """The amount and the percentage."""
    if allowance == ANY:
        raise InputError(
            f"tolerance: '{feature.name}' holds numbers, and `any` is for categories. Give an amount, "
            "or train with the column in data.categorical."
        )
    if isinstance(allowance, str):
        if feature.percent or "%" in feature.name:
            refuse_percentage(feature.name)
        return 0.0, float(allowance.removesuffix("%"))
    if feature.percent and allowance > (feature.high or 0) - (feature.low or 0):
        raise InputError(
            f"tolerance: the cells of '{feature.name}' end in % and count as fractions, so {allowance:g} is "
            f"{100 * allowance:g} points, more than their whole range. For {allowance:g} points, "
            f"write {allowance / 100:g}."
        )
    return allowance, 0.0


def _shown(allowance: Any, feature: NumericFeature | None = None) -> str:
    if isinstance(allowance, str):
        return allowance if allowance == ANY else f"±{allowance}"
    if feature and feature.percent:
        return f"±{allowance:.15g} ({100 * allowance:.15g} percentage points)"
    return f"±{allowance:.15g} {feature.unit if feature else ''}".rstrip()

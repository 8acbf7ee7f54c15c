"""Figures with their intervals as text, in no more digits than the interval supports."""

import math
from collections.abc import Mapping
from typing import Any

from hkr.reports.text import MISSING, number, percent, round_down

_AS_FRACTIONS = ("auc", "average_precision")


def percent_within(value: float, low: float, high: float) -> str:
    """Such as "78 % (72 to 84)". The ends are rounded outward, and 0 and 100 % mean none and all."""
    value_text, low_text, high_text = _rounded(value, low, high, 100)
    return f"{value_text} % ({low_text} to {high_text})"


def percent_of(share: float | None, count: int) -> str:
    """A share of `count` samples, where a table has no room for its interval."""
    if share is None or not count:
        return MISSING
    half = 2 * math.sqrt(share * (1 - share) / count) + 2 / count
    return f"{_rounded(share, share - half, share + half, 100)[0]} %"


def share_text(figures: Mapping[str, Any], key: str) -> str:
    """A run of format 1 has no intervals."""
    if key not in figures.get("intervals", ()):
        return percent(figures.get(key))
    low, high = figures["intervals"][key]
    if key in _AS_FRACTIONS:
        return "{} ({} to {})".format(*_rounded(figures[key], low, high, 1))
    return percent_within(figures[key], low, high)


def spread_text(folds: Mapping[str, Any], key: str) -> str:
    """A figure's mean and standard deviation over the folds, such as "78 ± 3 %"."""
    if key not in folds:
        return ""
    mean, spread = folds[key]["mean"], folds[key]["std"]
    if spread is None:
        return MISSING
    if key == "mean_radius":
        unit, sign, mean_text = 1, "", round_down(mean, 2)
    else:
        unit, sign = (1, "") if key in _AS_FRACTIONS else (100, " %")
        mean_text = _rounded(mean, mean - spread, mean + spread, unit)[0]
    return f"{mean_text} ± {unit * spread:.{len(mean_text.partition('.')[2])}f}{sign}"


def radius_text(figures: Mapping[str, Any], key: str) -> str:
    """Rounded down. Every average of the radii has as many digits as their mean."""
    low, high = figures.get("intervals", {}).get("mean_radius", (0, 0))
    if key not in figures or not low < high:
        return round_down(figures.get(key))
    digits = min(max(_place(high) - _place((high - low) / 2) + 1, 2), 4)
    ends = f" ({round_down(low, digits)} to {number(high, digits)})" if key == "mean_radius" else ""
    return round_down(figures[key], digits) + ends


def _rounded(value: float, low: float, high: float, unit: int) -> list[str]:
    """To the first digit of half the interval's width, but to hundredths at least."""
    places = min(max(-_place((high - low) / 2), 2), 4) if high > low else 2
    steps = 10**places
    nearest = min(max(round(value * steps), int(value > 0)), steps - int(value < 1))
    ends = math.floor(round(low * steps, 6)), math.ceil(round(high * steps, 6))
    return [f"{count * unit / steps:.{places - _place(unit)}f}" for count in (nearest, *ends)]


def _place(value: float) -> int:
    return math.floor(math.log10(value))

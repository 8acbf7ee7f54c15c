"""Which samples count as right at a radius ε. Every accuracy at ε is the mean of one of these masks."""

import math

import numpy as np


def is_certified(is_right: np.ndarray, radius: np.ndarray | float, eps: float) -> np.ndarray:
    """Right, and proved to stay so beyond `eps`. A radius of NaN proves nothing."""
    return is_right & (radius > eps)


def is_classified_right(outcome: np.ndarray) -> np.ndarray:
    return ~np.isin(outcome, ("misclassified", "unreadable"))


def withstands(
    outcome: np.ndarray, distance: np.ndarray, eps: float, radius: np.ndarray | float = np.nan
) -> np.ndarray:
    """Right, with no example found within `eps`. Where the attack had no answer, `radius` decides."""
    is_right = is_classified_right(outcome)
    if eps == 0:
        return is_right
    return (outcome == "failed") | (distance > eps) | is_certified(is_right, radius, eps)


def round_radii(middle: float) -> list[float]:
    """Six round radii in equal steps, which reach about twice `middle`."""
    third = middle / 3
    decade = 10.0 ** math.floor(math.log10(third))
    step = min((k * decade for k in (1, 2, 2.5, 5, 10)), key=lambda s: abs(math.log(s / third)))
    return [float(f"{k * step:.3g}") for k in range(1, 7)]

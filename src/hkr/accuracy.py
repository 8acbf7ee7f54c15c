"""Which samples count as right at a radius ε. Every accuracy at ε is the mean of one of these masks."""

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

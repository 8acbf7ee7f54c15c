"""Moved to `hkr.decisions.calibration`."""

from hkr.decisions.calibration import class_scores as class_scores

"""Choosing a model for vectors on held-out rows: its encoding, temperature, margin and length of training."""

from hkr.fit.selection.folds import make_folds
from hkr.fit.selection.problem import Problem
from hkr.fit.selection.search import Selection, select

__all__ = ["Problem", "Selection", "make_folds", "select"]

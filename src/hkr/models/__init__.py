"""Whole networks: the paper's notation for them, and their starting weights."""

from hkr.models.building import build_network
from hkr.models.initialisation import fit_to_data

__all__ = ["build_network", "fit_to_data"]

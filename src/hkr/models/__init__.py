"""Whole networks: the paper's notation for them, named architectures, and starting weights."""

from hkr.models.building import build_network
from hkr.models.filter_bank import FilterBank
from hkr.models.initialisation import fit_to_data
from hkr.models.pooled import pooled_network

__all__ = ["FilterBank", "build_network", "fit_to_data", "pooled_network"]

"""Orthogonalised momentum that moves orthogonal weights along their manifold."""

from hkr.optim.muon import Muon

__all__ = ["Muon"]

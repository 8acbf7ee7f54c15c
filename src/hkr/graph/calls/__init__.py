"""What each torch function that a forward pass may call adds to the graph."""

from hkr.graph.calls import arithmetic, gates, layers, moves, reductions, resampling
from hkr.graph.calls.table import HANDLERS

__all__ = ["HANDLERS", "arithmetic", "gates", "layers", "moves", "reductions", "resampling"]

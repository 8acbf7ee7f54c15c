"""What each torch function that a forward pass may call adds to the graph."""

from hkr.graph.calls import arithmetic, layers, moves, reductions
from hkr.graph.calls.table import HANDLERS, TAKE_SQUARES

__all__ = ["HANDLERS", "TAKE_SQUARES", "arithmetic", "layers", "moves", "reductions"]

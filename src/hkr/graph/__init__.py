"""Capturing a module as a graph of operations, folding it and running it. A chain is the simplest graph."""

from hkr.graph.description import describe, rebuild
from hkr.graph.freezing import freeze
from hkr.graph.graph import INPUT, Graph, Node

__all__ = ["INPUT", "Graph", "Node", "describe", "freeze", "rebuild"]

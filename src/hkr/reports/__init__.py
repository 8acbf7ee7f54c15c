"""Figures, tables and the HTML page. They read run folders and compute nothing about a model."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hkr.reports.page import write_report
    from hkr.reports.results import results_table
    from hkr.reports.sweep import write_sweep_summary

__all__ = ["results_table", "write_report", "write_sweep_summary"]

_MODULE_OF = {"results_table": "results", "write_report": "page", "write_sweep_summary": "sweep"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that a command that only prints text does not import matplotlib.
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)

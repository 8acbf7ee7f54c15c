"""Figures, tables and the HTML page. They read run folders and compute nothing about a model."""

from typing import TYPE_CHECKING

from hkr.lazy import lazy_exports

if TYPE_CHECKING:
    from hkr.reports.page import write_report as write_report
    from hkr.reports.results import results_table as results_table
    from hkr.reports.sweep import write_sweep_summary as write_sweep_summary

# A command that only prints text should not import matplotlib.
__getattr__, __all__ = lazy_exports(
    __name__, {"page": ["write_report"], "results": ["results_table"], "sweep": ["write_sweep_summary"]}
)

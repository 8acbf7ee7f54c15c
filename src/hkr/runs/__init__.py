"""The run folder. It is data: reading one unpickles nothing and imports nothing that it names."""

from typing import TYPE_CHECKING

from hkr.lazy import lazy_exports

if TYPE_CHECKING:
    from hkr.runs.results import Results as Results
    from hkr.runs.results import read_results as read_results
    from hkr.runs.run import Run as Run
    from hkr.runs.run import load as load

__getattr__, __all__ = lazy_exports(
    __name__, {"results": ["Results", "read_results"], "run": ["Run", "load"]}
)

"""Training without Lightning or Hydra: the step, its batches and schedules, `auto`, and a plain loop."""

from typing import TYPE_CHECKING

from hkr.lazy import lazy_exports

if TYPE_CHECKING:
    from hkr.fit.config import FitConfig as FitConfig
    from hkr.fit.loop import Fitted as Fitted
    from hkr.fit.loop import fit as fit

__getattr__, __all__ = lazy_exports(__name__, {"config": ["FitConfig"], "loop": ["Fitted", "fit"]})

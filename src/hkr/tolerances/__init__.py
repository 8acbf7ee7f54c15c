"""Tolerances in the user's units, the boxes that they make, and the verdict on each sample."""

from typing import TYPE_CHECKING

from hkr.lazy import lazy_exports

if TYPE_CHECKING:
    from hkr.tolerances.boxes import Box as Box
    from hkr.tolerances.boxes import box_of as box_of
    from hkr.tolerances.judge import Decisions as Decisions
    from hkr.tolerances.judge import Judge as Judge
    from hkr.tolerances.tolerance import Tolerance as Tolerance

__getattr__, __all__ = lazy_exports(
    __name__, {"boxes": ["Box", "box_of"], "judge": ["Decisions", "Judge"], "tolerance": ["Tolerance"]}
)

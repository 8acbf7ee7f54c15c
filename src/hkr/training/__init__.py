"""The Lightning pipeline: from a config to a finished run folder."""

from typing import TYPE_CHECKING

from hkr.lazy import lazy_exports

if TYPE_CHECKING:
    from hkr.training.entry import train as train

# A config is checked before Lightning, which takes seconds, is imported.
__getattr__, __all__ = lazy_exports(__name__, {"entry": ["train"]})

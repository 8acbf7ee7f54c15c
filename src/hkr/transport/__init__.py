"""Exact optimal transport: between sets of samples, and between the pixels of two images."""

from typing import Any

from hkr.lazy import lazy_exports

_exported, __all__ = lazy_exports(
    __name__,
    {
        "hinge": ["HINGE_SAMPLE_LIMIT", "hinge_optimum"],
        "images": ["image_distance"],
        "samples": ["SAMPLE_LIMIT", "SubsampleWarning", "sample_distance"],
        "sinkhorn": ["sinkhorn_projection"],
    },
)


def __getattr__(name: str) -> Any:
    if name == "network_lower_bound":  # It trains a network, but programs know it under this name too.
        from hkr.analysis import network_lower_bound

        return network_lower_bound
    return _exported(name)

"""Exact optimal transport: between sets of samples, and between the pixels of two images."""

from hkr.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "dual": ["LowerBound", "network_lower_bound"],
        "hinge": ["HINGE_SAMPLE_LIMIT", "hinge_optimum"],
        "images": ["image_distance"],
        "samples": ["SAMPLE_LIMIT", "SubsampleWarning", "sample_distance"],
        "sinkhorn": ["sinkhorn_projection"],
    },
)

"""Classifiers whose every prediction comes with a proven robustness radius."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hkr import attacks, data, nn, transport
    from hkr.certificates import Certificate, certify, lipschitz_bound
    from hkr.losses import HingeKRLoss, KRLoss, centre
    from hkr.nn import freeze
    from hkr.optim import Muon
    from hkr.runs import load

__all__ = [
    "Certificate",
    "HingeKRLoss",
    "KRLoss",
    "Muon",
    "attacks",
    "centre",
    "certify",
    "data",
    "freeze",
    "lipschitz_bound",
    "load",
    "nn",
    "transport",
]

# Names load on first use, so that help and mistyped commands answer before torch is imported.
_MODULE_OF = {
    "Certificate": "certificates",
    "certify": "certificates",
    "lipschitz_bound": "certificates",
    "HingeKRLoss": "losses",
    "KRLoss": "losses",
    "centre": "losses",
    "freeze": "nn",
    "Muon": "optim",
    "load": "runs",
}


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(importlib.import_module(f"hkr.{_MODULE_OF[name]}"), name)
    if name in (*__all__, "certificates", "losses"):
        return importlib.import_module(f"hkr.{name}")
    raise AttributeError(f"module 'hkr' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__

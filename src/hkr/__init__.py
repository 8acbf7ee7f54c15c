"""Classifiers whose every prediction comes with a proven robustness radius."""

from typing import TYPE_CHECKING

from hkr.lazy import lazy_exports

if TYPE_CHECKING:
    from hkr import attacks as attacks
    from hkr import data as data
    from hkr import nn as nn
    from hkr import ops as ops
    from hkr import transport as transport
    from hkr.certificates import bound_report as bound_report
    from hkr.certificates import certify as certify
    from hkr.certificates import lipschitz_bound as lipschitz_bound
    from hkr.certificates.boxes import verify as verify
    from hkr.cuda_graph import CudaGraph as CudaGraph
    from hkr.estimator import HKRClassifier as HKRClassifier
    from hkr.export import export_model as export_model
    from hkr.graph import freeze as freeze
    from hkr.losses import HingeKRLoss as HingeKRLoss
    from hkr.losses import KRLoss as KRLoss
    from hkr.losses import centre as centre
    from hkr.optim import Muon as Muon
    from hkr.runs import load as load
    from hkr.training import train as train

__version__ = "0.1.0"

# Names load on first use, so that help and mistyped commands answer before torch is imported.
__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "certificates": ["Certificate", "bound_report", "certify", "lipschitz_bound"],
        "certificates.boxes": ["verify"],
        "cuda_graph": ["CudaGraph"],
        "losses": ["HingeKRLoss", "KRLoss", "centre"],
        "export": ["export_model"],
        "estimator": ["HKRClassifier"],
        "graph": ["freeze"],
        "nn": [],
        "ops": [],
        "optim": ["Muon"],
        "runs": ["load"],
        "training": ["train"],
        "attacks": [],
        "data": [],
        "transport": [],
    },
)

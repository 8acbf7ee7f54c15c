"""Attacks on any PyTorch classifier, and the check of what they return. Tensors in, tensors out."""

import os

from hkr.lazy import lazy_exports

# foolbox imports GitPython for its model zoo, and that import fails where there is no git program.
os.environ.setdefault("GIT_PYTHON_REFRESH", "quiet")

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "catalogue": ["Attack", "accuracy_at", "run_attack"],
        "counterfactual": ["Counterfactuals", "counterfactuals"],
        "deepfool": ["deepfool_attack"],
        "nearest": ["pull_back"],
        "pgd": ["pgd_attack"],
        "sinkhorn": ["sinkhorn_attack"],
        "target": ["NoGradientWarning"],
        "verdict": ["AttackResult", "judge"],
        "wasserstein": ["wasserstein_attack"],
        "wasserstein_foolbox": ["SinkhornAttack", "WassersteinAttack"],
    },
)

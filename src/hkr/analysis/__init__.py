"""Attack and explain a run on the user's data, and compare data sets."""

from hkr.lazy import lazy_exports

__getattr__, __all__ = lazy_exports(
    __name__,
    {
        "attack": ["AttackFindings", "attack_run"],
        "explanation": ["Explanation", "explain", "write_explanations"],
        "lower_bound": ["LowerBound", "network_lower_bound"],
        "violations": ["CertificateViolation", "refuse_violations"],
    },
)

from hkr.analysis.attack import attack_run as evaluate_attack  # noqa: F401

"""Set what an attack found against the certificate: radius ≤ true distance ≤ distance found."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from hkr.attacks.verdict import AttackResult, l2
from hkr.certificates import Certificate
from hkr.space import Norm


class CertificateViolation(RuntimeError):
    """An example lies inside a certified radius, which only a bug in the certificate can cause."""


def certified_radius(certificate: Certificate, norm: Norm, dimension: int) -> Tensor:
    """The radii in an attack's norm. They are NaN if the certificate does not cover that norm."""
    if certificate.norm == norm:
        return certificate.radius
    if (certificate.norm, norm) == ("l2", "linf"):
        return certificate.radius / math.sqrt(dimension) * (1 - 2.0**-50)  # rounded down
    return torch.full_like(certificate.radius, torch.nan)


def refuse_violations(
    ids: Sequence[str], radius: Tensor, norm: str, x: Tensor, result: AttackResult, attack_norm: Norm = "l2"
) -> None:
    """Raise if an attack on the samples `x` disproved one of their radii, which are in `norm`."""
    if norm == "l2":  # Any example has an L2 distance, whichever attack found it.
        distance = l2(x, result.examples).where(result.fooled, torch.nan)
    elif norm == attack_norm:
        distance = result.distance
    else:
        return
    for i in (distance < radius).nonzero().flatten().tolist():
        raise CertificateViolation(
            f"THE CERTIFICATE IS WRONG. Sample '{ids[i]}' changes class at the {norm} distance "
            f"{float(distance[i])}, inside its radius {float(radius[i])}. "
            "Do not rely on this model's radii, and please report the bug."
        )

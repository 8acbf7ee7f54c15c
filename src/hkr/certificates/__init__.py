"""Upper bounds on Lipschitz constants, and the radii that follow from them."""

from hkr.certificates.bounds import lipschitz_bound
from hkr.certificates.radii import Certificate, Certifier, certify
from hkr.certificates.report import BoundReport, bound_report

__all__ = ["BoundReport", "Certificate", "Certifier", "bound_report", "certify", "lipschitz_bound"]

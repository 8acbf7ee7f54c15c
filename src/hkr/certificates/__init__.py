"""Upper bounds on Lipschitz constants, and the radii that follow from them."""

from hkr.certificates.bounds import LayerBound, layer_bounds, lipschitz_bound
from hkr.certificates.radii import Certificate, Certifier, certify

__all__ = ["Certificate", "Certifier", "LayerBound", "certify", "layer_bounds", "lipschitz_bound"]

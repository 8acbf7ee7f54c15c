"""Whether a prediction holds on a whole box of inputs. docs/verdicts.md has the argument."""

from hkr.certificates.boxes.counterexamples import Allowed
from hkr.certificates.boxes.verifier import BROKEN, PROVED, UNDECIDED, Verdicts, Verifier, verify

__all__ = ["BROKEN", "PROVED", "UNDECIDED", "Allowed", "Verdicts", "Verifier", "verify"]

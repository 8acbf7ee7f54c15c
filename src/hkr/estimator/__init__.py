"""scikit-learn's interface to the defaults of `hkr train data=table`."""

from hkr.estimator.classifier import HKRClassifier

__all__ = ["HKRClassifier"]

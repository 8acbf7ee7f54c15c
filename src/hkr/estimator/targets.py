"""Labels and weights, by scikit-learn's conventions."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from hkr.data import limits
from hkr.errors import InputError


def weighted_targets(
    y: Any, sample_weight: Any, class_weight: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The classes, and each row's class index and weight. A row of weight 0 is to be left out."""
    if y is None:
        raise InputError("HKRClassifier requires y to be passed, but the target y is None.")
    y = column_or_1d(y, warn=True)
    if (gaps := pd.isna(y)).any():
        raise InputError(f"y has no label in row {gaps.argmax()}: it holds NaN or None. Leave such rows out.")
    check_classification_targets(y)
    weights = np.ones(len(y))
    if sample_weight is not None:
        given = np.full(len(y), sample_weight) if np.isscalar(sample_weight) else sample_weight
        weights = check_array(given, dtype=np.float64, ensure_2d=False, ensure_non_negative=True)
        if weights.shape != y.shape:
            raise InputError(f"sample_weight has the shape {weights.shape}, and y has {y.shape}.")
        if not weights.any():
            raise InputError("sample_weight is zero for every row, so no class has a weight.")
    classes, labels = np.unique(y, return_inverse=True)
    if class_weight == "balanced":
        weights = weights / np.bincount(labels, weights).clip(min=np.finfo(float).tiny)[labels]
    elif class_weight is not None:
        weights = weights * compute_class_weight(class_weight, classes=classes, y=y)[labels]
    classes = classes[np.unique(labels[weights > 0])]
    if len(classes) < 2:
        raise InputError("Fitting needs two classes or more with a weight, and y has one class.")
    limits.check(len(classes), limits.CLASSES, "y", "classes")
    return classes, np.searchsorted(classes, y), weights

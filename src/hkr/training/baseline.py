"""The linear baseline: logistic regression, whose radius is exact."""

import math
import warnings

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from torch import nn

from hkr.data import Dataset, Samples
from hkr.fit.certified import capped_by_class

_MAX_VALUES = 1 << 23
_CROSS_VALIDATED_UP_TO = 1 << 17
_FOLDS = 5
_INVERSE_PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0)

Arrays = tuple[np.ndarray, np.ndarray]


def fit_baseline(dataset: Dataset) -> tuple[nn.Module, int]:
    """The model and its number of training samples. Large data is subsampled within each class.

    The penalty is chosen by cross-validation on small data, and on the validation split otherwise.
    """
    classes, features = len(dataset.classes), math.prod(dataset.preprocessing.shape)
    limit = max(2, min(_MAX_VALUES // features, 50_000) // classes)
    x, y = _arrays(dataset.train, limit)
    centre = x.mean(0)
    scale = (x - centre).std() or 1.0
    x = (x - centre) / scale
    held_x, held_y = _arrays(dataset.val, limit)
    splits = [((x, y), ((held_x - centre) / scale, held_y))]
    if x.size <= _CROSS_VALIDATED_UP_TO and np.bincount(y).min() >= _FOLDS:
        folds = np.argsort(np.argsort(y, kind="stable")) % _FOLDS
        splits = [((x[folds != k], y[folds != k]), (x[folds == k], y[folds == k])) for k in range(_FOLDS)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", module="sklearn.metrics")
        scores = np.mean([_held_out_accuracies(*split) for split in splits], axis=0)
        fitted = _regression(_INVERSE_PENALTIES[scores.argmax()]).fit(x, y)
    layer = nn.Linear(features, len(fitted.coef_), device="meta")
    layer.weight = nn.Parameter(torch.tensor(fitted.coef_ / scale).float())
    layer.bias = nn.Parameter(torch.tensor(fitted.intercept_ - fitted.coef_ @ centre / scale).float())
    return nn.Sequential(nn.Flatten(), layer), len(y)


def _held_out_accuracies(train: Arrays, held_out: Arrays) -> list[float]:
    regression, accuracies = _regression(1.0), []
    for inverse_penalty in _INVERSE_PENALTIES:
        regression.set_params(C=inverse_penalty, warm_start=True, max_iter=30).fit(*train)
        accuracies.append(balanced_accuracy_score(held_out[1], regression.predict(held_out[0])))
    return accuracies


def _regression(inverse_penalty: float) -> LogisticRegression:
    return LogisticRegression(C=inverse_penalty, class_weight="balanced", max_iter=100)


def _arrays(samples: Samples, limit: int) -> Arrays:
    rows = capped_by_class(samples.labels, limit)
    return samples.inputs(rows).flatten(1).numpy(), np.asarray(samples.labels)[rows]

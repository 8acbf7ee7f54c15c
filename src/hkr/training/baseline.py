"""The linear baseline: logistic regression, whose radius is exact."""

import math
import warnings

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_sample_weight
from torch import nn

from hkr.data import Dataset, Samples
from hkr.fit.certified import capped_by_class
from hkr.fit.deciding import HeldScores

_MAX_VALUES = 1 << 23
_CROSS_VALIDATED_UP_TO = 1 << 17
_FOLDS = 5
_INVERSE_PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0)

Arrays = tuple[np.ndarray, np.ndarray]


def fit_baseline(dataset: Dataset, balance: bool) -> tuple[nn.Module, HeldScores, int]:
    """The model, its held-out scores and its number of training samples. Large data is subsampled.

    The penalty is chosen by cross-validation on small data, and on the validation split otherwise.
    """
    classes, features = len(dataset.classes), math.prod(dataset.preprocessing.shape)
    limit = max(2, min(_MAX_VALUES // features, 50_000) // classes)
    x, y = _arrays(dataset.train, limit, balance)
    centre = x.mean(0)
    scale = (x - centre).std() or 1.0
    x = (x - centre) / scale
    held_x, held_y = _arrays(dataset.val, limit, balance)
    splits = [((x, y), ((held_x - centre) / scale, held_y))]
    if x.size <= _CROSS_VALIDATED_UP_TO and np.bincount(y).min() >= _FOLDS:
        folds = np.argsort(np.argsort(y, kind="stable")) % _FOLDS
        splits = [((x[folds != k], y[folds != k]), (x[folds == k], y[folds == k])) for k in range(_FOLDS)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        accuracies, scores = zip(*(_try_penalties(*split, balance) for split in splits), strict=True)
        best = np.mean(accuracies, axis=0).argmax()
        fitted = LogisticRegression().fit(x, y, _INVERSE_PENALTIES[best] * _weights(y, balance))
    held = HeldScores(
        torch.from_numpy(np.concatenate([each[best] for each in scores])),
        np.concatenate([labels for _, (_, labels) in splits]),
    )
    layer = nn.Linear(features, len(fitted.coef_), device="meta")
    layer.weight = nn.Parameter(torch.tensor(fitted.coef_ / scale).float())
    layer.bias = nn.Parameter(torch.tensor(fitted.intercept_ - fitted.coef_ @ centre / scale).float())
    return nn.Sequential(nn.Flatten(), layer), held, len(y)


def _try_penalties(train: Arrays, held_out: Arrays, balance: bool) -> tuple[list[float], list[np.ndarray]]:
    """The held-out accuracy and scores for each penalty."""
    regression = LogisticRegression(max_iter=30, warm_start=True)
    (x, y), accuracies, scores = held_out, [], []
    for inverse_penalty in _INVERSE_PENALTIES:
        regression.fit(*train, inverse_penalty * _weights(train[1], balance))
        accuracies.append(regression.score(x, y, _weights(y, balance)))
        scores.append(regression.decision_function(x).reshape(len(x), -1))
    return accuracies, scores


def _weights(y: np.ndarray, balance: bool) -> np.ndarray:
    """Their mean is 1. Scaling them sets the penalty in every version of scikit-learn, unlike `C`."""
    return compute_sample_weight("balanced" if balance else None, y)


def _arrays(samples: Samples, limit: int, balance: bool) -> Arrays:
    """`limit` samples of each class or, without `balance`, as many in all in the classes' proportions."""
    sizes = np.bincount(np.asarray(samples.labels))
    rows = capped_by_class(samples.labels, limit if balance else np.ceil(sizes * limit / sizes.mean()))
    return samples.inputs(rows).flatten(1).numpy(), np.asarray(samples.labels)[rows]

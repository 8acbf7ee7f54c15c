"""The scikit-learn classifier."""

import numbers
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, check_random_state

from hkr.data import Samples
from hkr.data.flags import SAMPLES_TO_STOP
from hkr.data.labels import some
from hkr.data.tables.encode import Encoder
from hkr.data.tables.features import FeatureOptions
from hkr.decisions.calibration import class_scores
from hkr.decisions.rule import log_costs
from hkr.decisions.settings import DecisionKeys
from hkr.errors import InputError
from hkr.estimator import rows
from hkr.estimator.saving import as_run, save_run
from hkr.estimator.targets import weighted_targets
from hkr.fit.config import SLACK, FitConfig
from hkr.fit.selecting import select_for_samples
from hkr.runs.certifying import FlaggedCertificate
from hkr.schema import parse

_ROWS_AT_ONCE = 1024


class HKRClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier for tables whose every prediction has a proven radius. It needs no tuning.

    It takes data frames and arrays, with text columns and gaps, and chooses its model by cross-validation
    as `hkr train data=table` does.

    Args:
        tolerance: How far each cell may be off, as in {"age": 2, "income": "5%"}, for training and verdicts.
        threshold: Predict the second of two classes above this probability.
        costs: What it costs to miss a sample of a class, as in {"fraud": 20}. The other classes cost 1.
        slack: The held-out AUC that may be given up for larger radii. A tolerance decides in its place.
        class_weight: "balanced", or a weight for each class. The probabilities follow the weights.
        numeric: Columns to read as numbers even if they look like identifiers, by name or position.
        categorical: Columns to read as categories, whatever they hold.
        random_state: Decides the folds and the training. Nothing global is seeded.

    Attributes:
        classes_: The labels, sorted.
        candidates_: A data frame of every candidate's held-out figures.
        run_: The frozen model with its certifier and preprocessing, as a `Run` without a folder.
        notes_: Sentences on how the columns were read, and on what was chosen.

    Example:
        >>> model = hkr.HKRClassifier(random_state=0).fit(frame, y)
        >>> model.predict_proba(frame), model.certify(frame).radius  # (N, classes), (N,)
    """

    def __init__(
        self,
        *,
        tolerance: Any = None,
        threshold: float | Mapping[Any, float] | None = None,
        costs: Mapping[Any, float] | None = None,
        slack: float = SLACK,
        class_weight: Mapping[Any, float] | str | None = None,
        numeric: Sequence[str | int] = (),
        categorical: Sequence[str | int] = (),
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.tolerance = tolerance
        self.threshold = threshold
        self.costs = costs
        self.slack = slack
        self.class_weight = class_weight
        self.numeric = numeric
        self.categorical = categorical
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit on a table (N, D) and labels (N,). Rows with equal `groups` (N,) are held out together."""
        table, by_name = rows.as_table(X), rows.has_names(X)
        classes, labels, weights = weighted_targets(y, sample_weight, self.class_weight)
        check_consistent_length(table, labels, groups)
        names = list(table.columns) if by_name else [f"x{index}" for index in range(table.shape[1])]
        frame, kept = rows.named(table, names), weights > 0
        options = self._options(frame, isinstance(table, np.ndarray), getattr(y, "name", None))
        groups = None if groups is None else np.asarray(groups)[kept]
        learned = rows.learn_features(frame[kept], options, labels[kept], groups)
        config = self._config()
        decision = parse(DecisionKeys, {"threshold": self.threshold, "costs": self.costs})
        log_costs(decision, class_names := [str(label) for label in classes])  # refuses an unknown class
        selection = select_for_samples(learned.samples, learned.preprocessing, weights[kept], config)
        self.run_ = as_run(selection, learned, class_names, config).deciding(decision)
        self._encoder = Encoder(learned.preprocessing)
        self._calibration: Any = self.run_.calibration
        self.classes_, self.n_features_in_ = classes, len(names)
        self.candidates_, self.notes_ = pd.DataFrame(selection.table()), [*learned.notes, selection.account()]
        self.__dict__.pop("feature_names_in_", None)
        if by_name:
            self.feature_names_in_ = np.array(names, object)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The logits of the probabilities, shifted by any threshold or costs: (N,), or else (N, classes)."""
        return (self._scores(X) * self._calibration.scale).squeeze(1).numpy()

    def predict_proba(self, X: Any) -> np.ndarray:
        """(N, classes), calibrated on held-out rows."""
        scores = self._scores(X)
        return self._calibration.probabilities(scores).numpy()

    def predict(self, X: Any) -> np.ndarray:
        predictions = class_scores(self._scores(X)).argmax(1).numpy()
        return np.asarray(self.classes_[predictions])

    def certify(self, X: Any, tolerance: Any = None, **options: Any) -> FlaggedCertificate:
        """As `Run.certify`: `prediction` (N,) indexes `classes_`, and `radius` is in standard deviations."""
        table = self._table(X)
        if isinstance(table, np.ndarray):
            table = rows.named(table, self._encoder.preprocessing.columns)
        return self.run_.certify(table, tolerance, **options)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a run folder for `hkr.load` and the commands. It holds none of the rows."""
        check_is_fitted(self)
        save_run(self.run_, self.candidates_.to_dict("list"), Path(path).expanduser().absolute(), overwrite)

    def _config(self) -> FitConfig:
        seed = self.random_state
        seed = int(seed if isinstance(seed, numbers.Integral) else check_random_state(seed).randint(2**31))
        model = {"select": True, "slack": self.slack}
        return parse(FitConfig, {"seed": seed, "tolerance": self.tolerance, "model": model})

    def _options(self, frame: pd.DataFrame, is_array: bool, label: object) -> FeatureOptions:
        def names(columns: Sequence[str | int]) -> list[str]:
            listed = [columns] if isinstance(columns, str) else columns
            return [name if isinstance(name, str) else frame.columns[name] for name in listed]

        # An array's columns have no names to judge them by, and a frame may declare its categories.
        numeric = [*(frame.columns if is_array else ()), *names(self.numeric)]
        categorical = [*frame.select_dtypes("category").columns.difference(numeric), *names(self.categorical)]
        label = label if isinstance(label, str) else "label"
        return FeatureOptions(
            numeric=tuple(numeric), categorical=tuple(categorical), label=None if label in frame else label
        )

    def _table(self, X: Any) -> Any:
        """Columns are matched by name where both tables have names, and else by position."""
        check_is_fitted(self)
        if rows.has_names(X) and hasattr(self, "feature_names_in_"):
            return rows.as_table(X) if hasattr(X, "columns") else X
        if (table := rows.as_table(X)).shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        names = self._encoder.preprocessing.columns
        return table if isinstance(table, np.ndarray) else rows.named(table, names)

    def _scores(self, X: Any) -> torch.Tensor:
        inputs = rows.network_inputs(self._table(X), self._encoder)
        if len(inputs) >= SAMPLES_TO_STOP:
            surveyed = Samples(inputs[:: 1 + len(inputs) // _ROWS_AT_ONCE])
            if strayed := surveyed.compared_with(self.run_.preprocessing).findings.mostly_strayed():
                message = f"Mostly outside the training range, as with another unit: {some(strayed)}."
                warnings.warn(message, stacklevel=3)
        with torch.no_grad():
            batches = torch.from_numpy(inputs).split(_ROWS_AT_ONCE)
            return torch.cat([self.run_.certifier.graph(batch.double()) for batch in batches])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

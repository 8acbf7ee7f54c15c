"""`model.select`: when a run chooses its model on held-out samples, and does not train one fixed network."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch

from hkr.data import Dataset, Preprocessing, Samples
from hkr.errors import InputError
from hkr.fit.config import SLACK, TRAINING_SECTIONS, FitConfig
from hkr.fit.reach import Reach

if TYPE_CHECKING:
    from hkr.fit.selection import Selection

Search = Callable[[Dataset, FitConfig], "Selection"]

_MOST_VALUES = 1 << 29  # the search holds the training split in memory
_MOST_IMAGES = 5000  # with more, a search would take minutes


def search_for(dataset: Dataset, config: FitConfig) -> Search | None:
    """The search for this kind of data and model, if there is one."""
    shape, family = dataset.preprocessing.shape, config.model.family
    if len(shape) == 1:
        return _search_vectors if family != "cnn" and len(dataset.train) * shape[0] <= _MOST_VALUES else None
    return _search_patterns if family == "cnn" or (family == "auto" and len(shape) == 2) else None


def selects(config: FitConfig, dataset: Dataset) -> bool:
    """By default, wherever there is a search and the user has asked for no particular network or training.

    Images must also be few, and look like textures.
    """
    asked, search = next(_asked_for(config), None), search_for(dataset, config)
    if config.model.select is True and asked:
        raise InputError(f"{asked} has no effect with model.select=true: add model.select=false.")
    if config.model.select is True and not search:
        raise InputError(f"model.select=true has no candidates for model={config.model.name} on this data.")
    select = bool(config.model.select and search and not asked)
    if select and config.model.select == "auto" and len(dataset.preprocessing.shape) == 3:
        select = _are_few_textures(dataset, config)
    if config.model.slack != SLACK and (config.tolerance not in (None, "none") or not select):
        raise InputError("model.slack has no effect with a tolerance, or where the model is not selected.")
    return select


def _asked_for(config: FitConfig) -> Iterator[str]:
    defaults = type(config)()
    for section, free in TRAINING_SECTIONS.items():
        usual = dict(getattr(defaults, section))
        for key, value in getattr(config, section):
            if key not in free and (key not in usual or value != usual[key]):
                yield f"{section}.{key}={value}"
    if (accelerator := getattr(config.trainer, "accelerator", "auto")) not in ("auto", "cpu"):
        yield f"trainer.accelerator={accelerator}"
    if getattr(config, "cuda_graphs", False):
        yield "cuda_graphs=true"


def _are_few_textures(dataset: Dataset, config: FitConfig) -> bool:
    if len(dataset.train) > _MOST_IMAGES:
        return False
    from hkr.fit.selection.patterns import looks_like_textures

    return looks_like_textures(dataset, config)


def _search_patterns(dataset: Dataset, config: FitConfig) -> "Selection":
    from hkr.fit.selection.patterns import select_patterns

    return select_patterns(dataset, config)


def _search_vectors(dataset: Dataset, config: FitConfig) -> "Selection":
    labels = np.asarray(dataset.train.labels)
    weights = 1 / np.bincount(labels)[labels] if config.model.balance else np.ones(len(labels))
    return select_for_samples(dataset.train, dataset.preprocessing, weights, config)


def select_for_samples(
    samples: Samples, preprocessing: Preprocessing, weights: np.ndarray, config: FitConfig
) -> "Selection":
    """`select` on labelled vectors, with folds that respect their groups and times."""
    from hkr.fit.selection import Problem, make_folds, select  # it imports scikit-learn

    labels, seed = np.asarray(samples.labels), config.seed
    folds = make_folds(labels, groups=samples.groups, times=samples.times, seed=seed)
    y, reach = torch.from_numpy(labels), Reach.of(config.tolerance, preprocessing)
    problem = Problem(samples.inputs(), y, torch.from_numpy(weights), reach=reach, slack=config.model.slack)
    return select(problem, folds, seed)

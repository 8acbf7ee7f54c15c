"""The search for signals and textures, whose classes differ in patterns that can lie anywhere."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from hkr.data import Dataset
from hkr.fit.certified import capped_by_class
from hkr.fit.config import FitConfig
from hkr.fit.margin import class_gaps, least_margin
from hkr.fit.reach import Reach
from hkr.fit.selection.fixed import try_filter_banks, try_raw
from hkr.fit.selection.folds import make_folds
from hkr.fit.selection.problem import Folds, Problem
from hkr.fit.selection.search import Selection
from hkr.fit.selection.trained import Trained, try_trained
from hkr.fit.selection.trials import HeldOut, Trial, most_accurate

# Candidates are tried on at most so many rows and values, and on folds until so many rows are held out.
_ROWS, _VALUES = 2000, 1 << 25
_HELD_SIGNALS, _HELD_IMAGES = 400, 150
# The pooled network's margins as shares of d (see `fit.margin`), the most robust first.
_SIGNAL_SHARES: tuple[float, ...] = (1 / 32, 1 / 256)
_TEXTURE_SHARES: tuple[float, ...] = (1 / 512,)
_SIGNAL_STEPS, _TEXTURE_STEPS = 1200, 2400  # of one candidate, over its folds and the last fit
_LONGEST_TRAINED_SIGNAL = 2048
_SCREENED_ROWS = 600
_WORTH_OF_RADIUS = 5  # a radius e times as large is worth this much log loss for each unit of slack


@torch.no_grad()
def select_patterns(dataset: Dataset, config: FitConfig) -> Selection:
    """The most robust of the models that are most accurate on held-out training samples, fitted on them all.

    A linear model and filter banks cost next to nothing. Networks cost seconds, and are tried until one
    is chosen, the most robust first: for images the usual CNN and the pooled network, and for signals the
    pooled network at a large and a small margin.
    """
    search = _Search(dataset, config, _ROWS)
    problem, folds, held = search.problem, search.folds, search.held
    trials: list[Trial[Any]] = [
        *try_raw(problem, folds, held),
        *try_filter_banks(problem, folds, held, config.seed),
    ]
    networks = _networks(dataset, config, len(folds.held))
    # A class's only sample is trained on even while it is held out, and then every candidate seems right.
    if 2 * (folds.trained & folds.held).sum() > len(held.rows):
        trials, networks = [next(trial for trial in trials if trial.recipe.is_safest)], []
    rival = _choose(trials, held)
    for recipe in networks:
        if trial := try_trained(recipe, dataset.train.subset(search.rows), folds, held, rival):
            trials.append(trial)
            if _choose(trials, held) is trial:
                break
    chosen = _choose(trials, held)
    selection = Selection.of(chosen.recipe.fit(dataset.train, search.weights), chosen, trials, held)
    return replace(selection, held_rows=torch.from_numpy(search.rows)[held.rows])


@torch.no_grad()
def looks_like_textures(dataset: Dataset, config: FitConfig) -> bool:
    """Whether the place of a pixel tells little, and pooled filters much. It takes about a second."""
    search = _Search(dataset, config, _SCREENED_ROWS)
    arguments = search.problem, search.folds, search.held
    by_chance = 1 - float(search.problem.class_shares.max())
    by_place = 1 - most_accurate(try_raw(*arguments)).accuracy.value
    if by_place < by_chance / 3:
        return False
    return 1 - most_accurate(try_filter_banks(*arguments, config.seed)).accuracy.value < by_place / 3


class _Search:
    """The `rows` of the training split on which candidates are tried, and their folds."""

    def __init__(self, dataset: Dataset, config: FitConfig, most_rows: int) -> None:
        shape, labels = dataset.preprocessing.shape, np.asarray(dataset.train.labels)
        counts = np.bincount(labels)
        weights = 1 / counts[labels] if config.model.balance else np.ones(len(labels))
        self.weights = torch.from_numpy(weights / weights.mean())
        most_rows = min(most_rows, _VALUES // math.prod(shape))
        # A rare class keeps more than its share of the rows, and each of them then counts for less.
        kept = np.minimum(
            counts, np.maximum(counts * most_rows // len(labels), most_rows // (2 * len(counts)) + 2)
        )
        self.rows = capped_by_class(labels, kept)
        samples, y = dataset.train.subset(self.rows), labels[self.rows]
        row_weights = torch.from_numpy(weights[self.rows] * (counts / kept)[y])
        reach = Reach.of(config.tolerance, dataset.preprocessing)
        self.problem = Problem(
            samples.inputs(), torch.from_numpy(y), row_weights, reach=reach, slack=config.model.slack
        )
        trained, held = make_folds(y, groups=samples.groups, times=samples.times, seed=config.seed)
        wanted = _HELD_SIGNALS if len(shape) == 2 else _HELD_IMAGES
        count = 1 + int((held.sum(1).cumsum(0) < wanted).sum())
        self.folds = Folds(trained[:count], held[:count])
        self.held = HeldOut(self.problem, self.folds)


def _choose(trials: list[Trial[Any]], held: HeldOut) -> Trial[Any]:
    """Few samples cannot tell accuracies five points apart, so the usual choice gets only some of the trials.

    They match the one of least log loss in accuracy and AUC, or their radius pays for their log loss.
    """
    surest = min(trials, key=lambda trial: trial.log_loss)

    def matches(trial: Trial[Any]) -> bool:
        return min(trial.accuracy.value - surest.accuracy.value, trial.auc.value - surest.auc.value) > -1e-9

    def cost(trial: Trial[Any]) -> float:
        return trial.log_loss - _WORTH_OF_RADIUS * held.slack * math.log(trial.radius or math.ulp(0))

    return held.choose([each for each in trials if held.reach or matches(each) or cost(each) <= cost(surest)])


def _networks(dataset: Dataset, config: FitConfig, folds: int) -> list[Trained]:
    _, *sides = dataset.preprocessing.shape
    if len(sides) == 1 and sides[0] > _LONGEST_TRAINED_SIGNAL:
        return []
    gap = class_gaps(dataset.train, config.seed, torch.nn.Flatten())[0]
    if len(sides) == 2:
        usual, shares, steps = [Trained.usual(dataset, config)], _TEXTURE_SHARES, _TEXTURE_STEPS
    else:
        usual, shares, steps = [], _SIGNAL_SHARES, _SIGNAL_STEPS
    margins = dict.fromkeys(max(share * gap, least_margin(config, dataset, gap)) for share in shares)
    return usual + [Trained.pooled(dataset, config, margin, steps // (folds + 1)) for margin in margins]

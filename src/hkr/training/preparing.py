"""From a config and its data to what trains on them, for a job and for each of its folds."""

from hkr.config.training import TrainConfig
from hkr.data import Dataset, Samples
from hkr.decisions.rule import log_costs
from hkr.fit.auto import resolve_auto
from hkr.fit.deciding import reserve_for_sets
from hkr.fit.selecting import selects
from hkr.tolerances.tolerance import Tolerance
from hkr.training.fit import Training
from hkr.training.selecting import Selecting


def prepare(config: TrainConfig, whole: Dataset) -> tuple[TrainConfig, Dataset, Samples | None]:
    """The config without `auto`s, the data that training may see, and the samples kept for the sets."""
    # Both refuse a wrong name before the work.
    log_costs(config, whole.classes)
    Tolerance.of(config.tolerance, whole.preprocessing)
    dataset, reserved = reserve_for_sets(whole) if config.coverage else (whole, None)
    return resolve_auto(config, dataset, selects(config, dataset)), dataset, reserved


def make_training(config: TrainConfig, dataset: Dataset) -> Training | Selecting:
    return Selecting(config, dataset) if config.model.select else Training(config, dataset)

"""The plain training loop: one process, no folder, and the weights that `hkr train` gives in float32."""

from dataclasses import dataclass

import torch
from torch import nn

from hkr.data import Dataset
from hkr.fit.auto import resolve_auto
from hkr.fit.batches import Batches
from hkr.fit.config import FitConfig
from hkr.fit.objectives import make_learner
from hkr.fit.seeding import seeded
from hkr.fit.validation import Validation


@dataclass(frozen=True)
class Fitted:
    """The trained network in eval mode, a row for each epoch, and the config with no `auto` left."""

    network: nn.Module
    history: list[dict[str, float]]
    config: FitConfig


def fit(dataset: Dataset, config: FitConfig | None = None, device: torch.device | str = "cpu") -> Fitted:
    """Train a network on `dataset.train`, validating on `dataset.val`. The test split is not read.

    Args:
        dataset: Labelled samples, as from `hkr.data.load`.
        config: The settings; by default an hKR MLP with everything at `auto`.
        device: Where to train. The result is on the CPU.

    Example:
        >>> moons = hkr.data.load({"source": "two_moons", "samples": 400, "noise": 0.05})
        >>> fitted = fit(moons, FitConfig(seed=1, model={"lam": 50}))
        >>> hkr.certify(fitted.network, moons.test.inputs()).radius  # (N,)
    """
    config, device = resolve_auto(config or FitConfig(), dataset), torch.device(device)
    batches, validation = Batches(dataset, config), Validation(config, dataset)
    epochs, steps = int(config.trainer.max_epochs), batches.steps_per_epoch
    with seeded(config.seed), torch.enable_grad():
        learner = make_learner(config, dataset, batches).to(device)
        optimizer = learner.make_optimizer(device)
        learner.start(optimizer)
        for epoch in range(epochs):
            for step in range(steps):
                progress = (epoch * steps + step + 0.5) / (epochs * steps)
                loss = learner.loss(batches.batch(epoch, step, device=device), progress)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            row = learner.finish_epoch()
            if validation.is_due(epoch + 1, is_last=epoch + 1 == epochs):
                validation.validate(learner.network, row)
    validation.restore_best(learner.network)
    learner.finish(dataset)
    return Fitted(learner.network, learner.history, config)

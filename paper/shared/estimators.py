"""The paper's estimators of W1: its networks trained with the KR loss alone (section D.3)."""

from typing import NamedTuple

from paper.shared.jobs import Experiment
from paper.shared.settings import Budget

ACTIVATIONS = {"fullsort": "FullSort", "groupsort2": "GroupSort2", "prelu": "ConstPReLU", "relu": "ReLU"}
DATA_NAMES = {"two_moons": "Two moons", "mnist_08": "MNIST 0-8"}


class Estimator(NamedTuple):
    """No Björck steps leaves spectral normalisation."""

    data: str
    network: str
    activation: str
    bjorck_steps: int = 15

    @property
    def constraint(self) -> str:
        return f"Björck, {self.bjorck_steps} steps" if self.bjorck_steps else "Spectral norm"

    @property
    def name(self) -> str:
        return f"{DATA_NAMES[self.data]}: {self.network}, {self.constraint}, {ACTIVATIONS[self.activation]}"

    def experiment(self, budget: Budget) -> Experiment:
        # The paper's convolutions never take FullSort, which it keeps for dense layers.
        convolutions = "groupsort2" if self.activation == "fullsort" else self.activation
        constraint = f"bjorck model.bjorck_steps={self.bjorck_steps}" if self.bjorck_steps else "spectral"
        activations = f"model.activation={self.activation}"
        if self.network == "CNN":
            activations += f" model.conv_activation={convolutions}"
        overrides = (
            f"recipe=paper data={self.data} model=hkr_{self.network.lower()} model.lam=0 "
            f"{activations} model.constraint={constraint}"
        )
        return Experiment(self.name, overrides, budget)

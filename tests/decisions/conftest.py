import pytest
import torch
from torch import nn

import hkr


@pytest.fixture(scope="session")
def linear():
    """A frozen linear model with these weights, one row a score."""

    def of(*rows):
        layer = nn.Linear(len(rows[0]), len(rows), bias=False)
        layer.weight.data = torch.tensor(rows, dtype=torch.float32)
        return hkr.freeze(layer)

    return of

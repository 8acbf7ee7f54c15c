import numpy as np
import pytest
import torch
from sklearn import linear_model

from hkr.fit.selection import Problem
from hkr.fit.selection.ridge import Ridge


@pytest.mark.parametrize("classes", [2, 4])
def test_both_solvers_agree_with_scikit_learn(classes):
    torch.manual_seed(0)
    x, y, weights = torch.randn(30, 50) + 3, torch.arange(30) % classes, torch.rand(30) + 0.5
    ridge, mask = Ridge(Problem(x, y, weights), x, torch.rand(50) + 0.1), torch.arange(30) < 22
    weights = weights / weights.mean()
    targets = 2 * y[:, None] - 1 if classes == 2 else torch.eye(classes)[y]
    seen = (x * ridge.gains).double().numpy()
    oracle = linear_model.Ridge(0.3).fit(seen[mask], targets[mask].numpy(), weights[mask].numpy())
    batches = zip(*(each[mask].split(8) for each in (x, y, weights)), strict=True)
    for head in *ridge.heads(mask, [0.3]), ridge.streamed_head(batches, 0.3):
        np.testing.assert_allclose(head(x), oracle.predict(seen).reshape(30, -1), atol=1e-4)

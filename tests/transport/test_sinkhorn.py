import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from scipy.special import wrightomega

from hkr.errors import InputError
from hkr.transport import image_distance
from hkr.transport.sinkhorn import lambert_w_of_exp, sinkhorn_projection


def primal_projection(x, w, eps, regularization, reach):
    """The projection of unit-mass images by SLSQP, with one variable for each allowed move."""
    pixels = np.argwhere(np.ones(x.shape))
    moves = pixels[:, None] - pixels
    source, sink = np.nonzero((moves[..., 0] == 0) & (np.abs(moves).max(2) <= reach))
    costs = np.linalg.norm(moves[source, sink], axis=1)
    leaves, arrives = np.eye(x.size)[:, source], np.eye(x.size)[:, sink]

    def objective(plan):
        miss = arrives @ plan - w.ravel()
        value = regularization * miss @ miss / 2 + plan @ np.log(plan)
        return value, regularization * arrives.T @ miss + np.log(plan) + 1

    result = minimize(
        objective,
        x.ravel()[source] / leaves.sum(1)[source],
        jac=True,
        method="SLSQP",
        bounds=[(1e-12, 1)] * len(costs),
        constraints=[
            {"type": "eq", "fun": lambda plan: leaves @ plan - x.ravel(), "jac": lambda _: leaves},
            {"type": "ineq", "fun": lambda plan: eps - costs @ plan, "jac": lambda _: -costs},
        ],
        options={"maxiter": 1000, "ftol": 1e-12},
    )
    assert result.success
    return (arrives @ result.x).reshape(x.shape)


@pytest.mark.parametrize(
    ("shape", "eps", "regularization", "window"),
    [((1, 3, 3), 0.2, 50, 3), ((1, 2, 4), 0.3, 100, 5), ((2, 2, 2), 0.1, 20, 3), ((1, 3, 3), 5, 30, 3)],
)
def test_the_projection_solves_the_primal_problem(shape, eps, regularization, window):
    random = np.random.default_rng(0)
    x = random.uniform(0.2, 1, shape)
    x /= x.sum()
    w = x + random.normal(0, 0.08, shape)
    expected = primal_projection(x, w, eps, regularization, window // 2)
    assert np.abs(expected - x).max() > 0.01

    batch = [0.7 * torch.from_numpy(image)[None] for image in (x, w)]  # the mass need not be 1
    z = sinkhorn_projection(*batch, eps, window=window, regularization=regularization)
    np.testing.assert_allclose(z[0] / 0.7, expected, atol=1e-5)


@pytest.mark.parametrize("regularization", [3000, 1e6])
def test_a_large_regularization_stays_finite_and_moves_toward_the_target(regularization):
    x = torch.zeros(1, 1, 7, 7)
    x[..., 3, 3] = 1
    target = x.roll(1, 3)
    z = sinkhorn_projection(x, target, 0.5, regularization=regularization)
    assert z.isfinite().all() and image_distance(x, z) <= 0.5
    assert z[0, 0, 3, 4] == pytest.approx(0.5, abs=0.01)


def test_lambert_w_matches_scipy_far_past_overflow():
    t = torch.cat([torch.linspace(-50, 50, 501), torch.logspace(2, 30, 29)]).double()
    np.testing.assert_allclose(lambert_w_of_exp(t), wrightomega(t.numpy()), rtol=1e-10)


def test_refuses_a_bad_target_or_regularization():
    x = torch.rand(1, 1, 3, 3)
    with pytest.raises(InputError, match="target"):
        sinkhorn_projection(x, x * torch.nan, 0.1)
    with pytest.raises(InputError, match="regularization"):
        sinkhorn_projection(x, x, 0.1, regularization=0)

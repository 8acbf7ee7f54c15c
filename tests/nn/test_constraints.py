import pytest
import torch

from hkr.nn.constraints import MatrixConstraint, bjorck, power_iteration
from hkr.nn.gram_schmidt import orthonormal_rows


@pytest.mark.parametrize("shape", [(1, 5), (4, 4), (3, 9), (2, 3, 5)])
def test_orthonormal_rows_are_those_of_a_qr_factorisation(shape):
    torch.manual_seed(0)
    matrix = torch.randn(shape, dtype=torch.float64, requires_grad=True)
    q, r = torch.linalg.qr(matrix.mT)
    expected = (q * r.diagonal(dim1=-2, dim2=-1).sign()[..., None, :]).mT
    torch.testing.assert_close(orthonormal_rows(matrix), expected, atol=1e-8, rtol=0)
    assert torch.autograd.gradcheck(orthonormal_rows, matrix)


@pytest.mark.parametrize("matrix", [torch.zeros(4, 6), torch.ones(4, 6), torch.ones(64, 64) * 1e20])
@pytest.mark.parametrize("kind", ["orthogonal", "spectral", "bjorck"])
def test_a_degenerate_matrix_stays_finite_and_contracts(matrix, kind):
    result = MatrixConstraint(kind, matrix)(matrix.double(), exact=True)
    assert torch.linalg.matrix_norm(result, ord=2) <= 1 + 1e-3


@pytest.mark.parametrize("steps", [1, 4, 7, 15])
def test_bjorck_follows_equation_37(steps):
    torch.manual_seed(steps)
    matrix = torch.randn(5, 8, dtype=torch.float64)
    expected = matrix = matrix / torch.linalg.matrix_norm(matrix, ord=2)
    for _ in range(steps):
        expected = expected @ (torch.eye(8) + 0.5 * (torch.eye(8) - expected.T @ expected))
    torch.testing.assert_close(bjorck(matrix, steps), expected)


def test_bjorck_reaches_the_polar_factor_even_from_a_large_norm():
    torch.manual_seed(0)
    matrix = 3 * torch.randn(5, 20, dtype=torch.float64)
    u, _, vh = torch.linalg.svd(matrix, full_matrices=False)
    torch.testing.assert_close(bjorck(matrix, 25), u @ vh)


def test_bjorck_is_differentiated_through():
    torch.manual_seed(0)
    matrix = (0.2 * torch.randn(3, 4, dtype=torch.float64)).requires_grad_()
    assert torch.autograd.gradcheck(lambda m: bjorck(m, 3), matrix)


def test_power_iteration_rises_to_the_norm():
    torch.manual_seed(0)
    matrix, direction = torch.randn(6, 9), torch.randn(6, 1)
    exact = torch.linalg.matrix_norm(matrix, ord=2)
    for _ in range(30):
        estimate, direction = power_iteration(matrix, direction)
        assert estimate <= exact * (1 + 1e-6)
    assert estimate.item() == pytest.approx(exact.item(), rel=1e-4)

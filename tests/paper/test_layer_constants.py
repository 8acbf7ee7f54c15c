import pytest
import torch
from torch import nn

from paper.layer_constants import measured_norm, paper_constants


@pytest.mark.parametrize(("kernel", "stride", "size"), [(3, 1, 6), (5, 2, 9), (3, 3, 8)])
def test_the_measured_norm_is_the_jacobians_largest_singular_value(kernel, stride, size):
    torch.manual_seed(0)
    layer, shape = nn.Conv2d(2, 3, kernel, stride, padding=kernel // 2).double(), (2, size, size)
    jacobian = torch.autograd.functional.jacobian(layer, torch.zeros(shape, dtype=torch.float64))
    exact = float(torch.linalg.matrix_norm(jacobian.flatten(0, 2).flatten(1), ord=2))
    assert 0.999 * exact <= measured_norm(layer, shape) <= exact * (1 + 1e-12)
    assert exact <= paper_constants(layer, shape)[0] * (1 + 1e-12)


def test_overlapping_max_pooling_exceeds_the_papers_constant():
    # One pixel can be the maximum of four windows.
    assert measured_norm(nn.MaxPool2d(3, 2), (1, 8, 8)) == pytest.approx(2)
    assert measured_norm(nn.MaxPool2d(2, 2), (1, 8, 8)) == pytest.approx(1)
    assert paper_constants(nn.MaxPool2d(3, 2), (1, 8, 8)) == (1, None)

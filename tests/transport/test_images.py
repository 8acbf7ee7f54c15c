import numpy as np
import pytest
import torch
from scipy.optimize import linprog

from hkr.errors import InputError
from hkr.transport import image_distance


def spot(row, column):
    image = torch.zeros(6, 9)
    image[row, column] = 1
    return image


def test_one_pixel_moves_by_its_euclidean_distance():
    assert image_distance(spot(0, 1), spot(3, 5)).item() == pytest.approx(5)
    assert image_distance(spot(0, 1), spot(0, 1)).item() == 0
    assert image_distance(torch.zeros(4, 4), torch.zeros(4, 4)).item() == 0


def test_units_are_pixels_per_unit_of_the_mass_of_all_channels():
    x = torch.stack([spot(0, 0), spot(1, 1), spot(2, 2), spot(3, 3)])
    z = x.clone()
    z[2] = spot(2, 4)
    assert image_distance(x, z).item() == pytest.approx(2 / 4)
    assert image_distance(2 * x - 1, 2 * z - 1, bounds=(-1, 1)).item() == pytest.approx(2 / 4)
    as_bytes = [(255 * image).byte().numpy() for image in (x, z)]
    assert image_distance(*as_bytes, bounds=(0, 255)).item() == pytest.approx(2 / 4)


def test_agrees_with_a_linear_program_over_all_plans():
    x, z = torch.rand(2, 3, 1, 3, 4, generator=torch.Generator().manual_seed(0))
    pixels = np.argwhere(np.ones((3, 4)))
    costs = np.linalg.norm(pixels[:, None] - pixels, axis=2).ravel()
    margins = np.vstack([np.kron(np.eye(12), np.ones(12)), np.kron(np.ones(12), np.eye(12))])
    for a, b, distance in zip(x.double(), z.double(), image_distance(x, z), strict=True):
        masses = torch.cat([a.flatten() / a.sum(), b.flatten() / b.sum()]).numpy()
        assert distance.item() == pytest.approx(linprog(costs, A_eq=margins, b_eq=masses).fun, rel=1e-7)


def test_a_shift_of_thousands_of_float32_pixels_is_exact():
    x = torch.zeros(48, 48)
    x[:44, :45] = torch.rand(44, 45, generator=torch.Generator().manual_seed(0))
    assert image_distance(x, x.roll((4, 3), (0, 1))).item() == pytest.approx(5, rel=1e-9)


@pytest.mark.parametrize(
    ("x", "z", "cause"),
    [
        (spot(0, 0), spot(0, 0).T, "one shape"),
        (spot(0, 0), -spot(0, 0), "outside the bounds"),
        (spot(0, 0), spot(0, 0) * torch.nan, "outside the bounds"),
        (spot(0, 0), spot(0, 0) * 0, "blank"),
        (torch.stack([spot(0, 0), spot(0, 0)]), torch.stack([spot(0, 0), spot(0, 0) / 2]), "shares"),
        (torch.ones(200, 200).triu(), torch.ones(200, 200).tril(), "at most 10,000"),
    ],
)
def test_refuses_what_it_cannot_measure(x, z, cause):
    with pytest.raises(InputError, match=cause):
        image_distance(x, z)

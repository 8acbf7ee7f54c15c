"""Images as piles of mass, and the exact Wasserstein distance between two of them."""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hkr.errors import InputError
from hkr.space import Bounds, InputSpace
from hkr.transport.samples import pot

IMAGE_DISTANCE_LIMIT = 10_000
"""The most pixels of one channel in which two images may differ: the solver's memory is quadratic."""

_SHARE_TOLERANCE = 1e-5


def pixel_mass(images: Tensor, bounds: Bounds) -> Tensor:
    """Map a batch from `bounds` to [0, 1], in float64. A pixel outside the bounds is an error."""
    space = InputSpace.of(bounds, images)
    if not space.is_bounded:
        raise InputError(f"bounds must be the lowest and the highest pixel value, not {bounds}.")
    space.check(images)
    return unchecked_mass(images, space).clamp_(0, 1)


def unchecked_mass(images: Tensor, bounds: Bounds) -> Tensor:
    space = InputSpace.of(bounds, images)
    return (images.detach().double() - space.low) / space.scale


def rounding_mass(mass: Tensor, space: InputSpace, dtype: torch.dtype) -> Tensor:
    """For each image of a batch, the most mass that storing its pixels as `dtype` adds or removes."""
    magnitude = (mass + abs(space.low) / space.scale).flatten(1).sum(1)
    return magnitude * max(torch.finfo(dtype).eps, 1e-12) if dtype.is_floating_point else magnitude * 0


def image_distance(x: Tensor | ArrayLike, z: Tensor | ArrayLike, bounds: Bounds = (0, 1)) -> Tensor:
    """The exact W1 between images, in pixels moved per unit of mass: the units of an attack's `eps`.

        min ⟨Π, C⟩  over Π ≥ 0  with  Π1 = x / Σx  and  Πᵀ1 = z / Σz

    C is the Euclidean distance between pixels, and mass stays in its channel.

    Args:
        x, z: two batches of shape (N, C, H, W), or two images of shape (C, H, W) or (H, W).
        bounds: black and white, each a number or one for each channel.

    Returns:
        N distances in float64, or one for two images.

    Example:
        image_distance(x, wasserstein_attack(model, x, y, eps=0.1))  # at most 0.1 each
    """
    x, z = torch.as_tensor(x).cpu(), torch.as_tensor(z).cpu()
    if x.shape != z.shape or not 2 <= x.ndim <= 4:
        raise InputError(
            f"image_distance needs two images or batches of one shape, not {tuple(x.shape)} "
            f"and {tuple(z.shape)}."
        )
    batch_shape = (1,) * (4 - x.ndim) + x.shape
    difference, tolerance = torch.zeros(batch_shape, dtype=torch.float64), torch.tensor(_SHARE_TOLERANCE)
    for sign, images in (1, x), (-1, z):
        space = InputSpace.of(bounds, batch := images.reshape(batch_shape)).on("cpu")
        mass = pixel_mass(batch, space)
        total = mass.sum((1, 2, 3))
        total = total.where(total > 0, math.inf)
        difference += sign * mass / total.view(-1, 1, 1, 1)
        tolerance = tolerance + rounding_mass(mass, space, images.dtype) / total
    unbalanced = difference.sum((2, 3)).abs().amax(1) > tolerance
    if unbalanced.any():
        raise InputError(
            f"The images of pair {int(unbalanced.nonzero()[0])} have no Wasserstein distance: one is "
            "blank, or their channels hold different shares of the mass."
        )
    distances = [sum(map(_cost_of_levelling, image)) for image in difference.numpy()]
    return torch.tensor(distances, dtype=torch.float64).reshape(x.shape[:-3])


def _cost_of_levelling(difference: np.ndarray) -> float:
    """W1 depends only on the difference of two images, so the mass that they share never moves."""
    from scipy.spatial.distance import cdist

    sources, sinks = difference > 0, difference < 0
    if not (sources.any() and sinks.any()):
        return 0.0
    if (changed := np.count_nonzero(difference)) > IMAGE_DISTANCE_LIMIT:
        raise InputError(
            f"The images differ in {changed:,} pixels of one channel; the exact distance takes at most "
            f"{IMAGE_DISTANCE_LIMIT:,}."
        )
    supply, demand = difference[sources], -difference[sinks]
    costs = cdist(np.argwhere(sources), np.argwhere(sinks))
    cost, log = pot().emd2(
        supply / supply.sum(), demand / demand.sum(), costs, numItermax=2**31 - 1, log=True
    )
    if log["warning"] is not None:
        raise RuntimeError(f"The exact transport solver failed: {log['warning']}")
    return float(cost * min(supply.sum(), demand.sum()))

"""Images as piles of mass, and the exact Wasserstein distance between two of them."""

import math

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from hkr.errors import InputError

Bounds = tuple[float, float]

WASSERSTEIN_UNITS = "pixels moved per unit of image mass"

IMAGE_DISTANCE_LIMIT = 10_000
"""The most pixels of one channel in which two images may differ: the solver's memory is quadratic."""

_SHARE_TOLERANCE = 1e-5


def pixel_mass(images: Tensor, bounds: Bounds) -> Tensor:
    """Map a batch from `bounds` to [0, 1], in float64. A pixel outside the bounds is an error."""
    low, high = bounds
    if not -math.inf < low < high < math.inf:
        raise InputError(f"bounds must be the lowest and the highest pixel value, not {bounds}.")
    mass = unchecked_mass(images, bounds)
    # Normalising in float32 can leave a black or white pixel a rounding error past its bound.
    inside = ((mass - 0.5).abs() <= 0.5 + 1e-6).flatten(1).all(1)
    if not inside.all():
        index = int(inside.logical_not().nonzero()[0])
        raise InputError(
            f"Image {index} has pixels from {images[index].min():g} to {images[index].max():g}, "
            f"outside the bounds ({low:g}, {high:g})."
        )
    return mass.clamp_(0, 1)


def unchecked_mass(images: Tensor, bounds: Bounds) -> Tensor:
    return (images.detach().double() - bounds[0]) / (bounds[1] - bounds[0])


def rounding_mass(mass: Tensor, bounds: Bounds, dtype: torch.dtype) -> Tensor:
    """For each image of a batch, the most mass that storing its pixels as `dtype` adds or removes."""
    low, high = bounds
    magnitude = mass.flatten(1).sum(1) + math.prod(mass.shape[1:]) * abs(low) / (high - low)
    return magnitude * max(torch.finfo(dtype).eps, 1e-12) if dtype.is_floating_point else magnitude * 0


def image_distance(x: Tensor | ArrayLike, z: Tensor | ArrayLike, bounds: Bounds = (0, 1)) -> Tensor:
    """The exact W1 between images, in pixels moved per unit of mass: the units of an attack's `eps`.

        min ⟨Π, C⟩  over Π ≥ 0  with  Π1 = x / Σx  and  Πᵀ1 = z / Σz

    C is the Euclidean distance between pixels, and mass stays in its channel. Batches of shape
    (N, C, H, W) give N distances in float64; single images, (C, H, W) or (H, W), give one.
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
        mass = pixel_mass(images.reshape(batch_shape), bounds)
        total = mass.sum((1, 2, 3))
        total = total.where(total > 0, math.inf)
        difference += sign * mass / total.view(-1, 1, 1, 1)
        tolerance = tolerance + rounding_mass(mass, bounds, images.dtype) / total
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
    import ot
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
    cost, log = ot.emd2(supply / supply.sum(), demand / demand.sum(), costs, numItermax=2**31 - 1, log=True)
    if log["warning"] is not None:
        raise RuntimeError(f"The exact transport solver failed: {log['warning']}")
    return float(cost * min(supply.sum(), demand.sum()))

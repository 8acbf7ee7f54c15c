"""Random changes of images and signals: one resampling for all geometry, then brightness and contrast."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from hkr.data.preprocessing import Preprocessing
from hkr.errors import InputError
from hkr.fit.config import AugmentConfig

DRAWS = 10
_FOR_SIGNALS = ("shift", "zoom")


def is_active(settings: AugmentConfig) -> bool:
    return any(settings.model_dump().values())


def refuse_unfit(settings: AugmentConfig, preprocessing: Preprocessing) -> None:
    axes = len(preprocessing.shape) - 1
    for key in (key for key, value in settings if value):
        if axes < (1 if key in _FOR_SIGNALS else 2):
            kinds = "images and signals" if key in _FOR_SIGNALS else "images"
            raise InputError(f"augment.{key} applies to {kinds} only.")
    if settings.jitter and preprocessing.bounds is None:
        raise InputError("augment.jitter needs pixels of a known range, and these are in units of their own.")


def splice(images: Tensor, others: Tensor, draws: Tensor, share: float) -> Tensor:
    """Cut `share` of the images along a straight line, and take one side from `others`.

    A rare class then has far more combinations than a network can learn by heart.
    """
    chosen, turn, offset = draws[:, 7:, None, None, None].unbind(1)
    down, across = (torch.linspace(-1, 1, size, device=images.device) for size in images.shape[-2:])
    beyond = (math.pi * turn).cos() * across + (math.pi * turn).sin() * down[:, None] > offset / 2
    return torch.where(beyond & (chosen < 2 * share - 1), others, images)


def augment(
    images: Tensor, draws: Tensor, settings: AugmentConfig, bounds: tuple[float, float] | None
) -> Tensor:
    """`draws` holds `DRAWS` numbers for each image, uniform in [−1, 1]. A signal is an image of one row."""
    if images.ndim == 3:
        return augment(images[:, :, None], draws, settings, bounds)[:, :, 0]
    right, down, turn, zoom, side, brightness, contrast = draws[:, :7].unbind(1)
    height, width = images.shape[-2:]
    # Whole-pixel moves alone keep the images as sharp as those of the test split.
    whole_pixels = not (settings.rotate or settings.zoom) and settings.shift % 1 == 0
    moves = torch.stack([right, down]) * (settings.shift + 0.499 * whole_pixels)
    right, down = moves.round() if whole_pixels else moves
    angle, scale = turn * math.radians(settings.rotate), 1 + zoom * settings.zoom
    mirror = torch.where(side < 0, -1.0, 1.0) if settings.flip else 1.0
    cos, sin = scale * angle.cos(), scale * angle.sin()
    rows = [
        cos * mirror,
        -sin * height / width,
        2 * right / width,
        sin * mirror * width / height,
        cos,
        2 * down / height,
    ]
    grid = F.affine_grid(torch.stack(rows, 1).reshape(-1, 2, 3), list(images.shape), align_corners=False)
    images = F.grid_sample(
        images, grid, "nearest" if whole_pixels else "bilinear", "border", align_corners=False
    )
    if bounds is None:
        return images
    if settings.jitter:
        gain = (1 + settings.jitter * contrast).reshape(-1, 1, 1, 1)
        lift = (settings.jitter * (bounds[1] - bounds[0]) / 2 * brightness).reshape(-1, 1, 1, 1)
        images = torch.addcmul(images.mean((1, 2, 3), keepdim=True) * (1 - gain) + lift, images, gain)
    return images.clamp_(*bounds)

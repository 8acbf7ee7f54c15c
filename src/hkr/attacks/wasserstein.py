"""The default Wasserstein attack: mirror ascent on a local transport plan."""

from typing import Any

from torch import Tensor

from hkr.attacks.scores import Classifier
from hkr.attacks.wasserstein_search import search
from hkr.space import Bounds
from hkr.transport.mirror import mirror_step


def wasserstein_attack(
    model: Classifier,
    x: Any,
    y: Any,
    eps: float | Tensor = 0.1,
    bounds: Bounds = (0, 1),
    window: int | None = None,
    steps: int = 30,
    early_stop: bool = True,
    step_size: float | None = None,
) -> Tensor:
    """Move the pixel mass of images so that `model` mistakes them.

    Args:
        model, y: as for `deepfool_attack`.
        x: images of shape (N, C, H, W).
        eps: one radius, or one for each image: 0.1 moves a tenth of the mass by one pixel.
        bounds: black and white, each a number or one for each channel.
        window: mass stays in a square of this odd size around its pixel. By default it grows with `eps`.
        steps: model gradients.
        early_stop: whether an image stops changing once it fools the model, so that a misclassified one
            comes back as it is.
        step_size: the most that a step adds to a pixel's log-weight. By default, fewer steps are larger.

    Returns:
        Images shaped like `x`. Each lies within `bounds`, has its source's mass in each channel, and is at
        most `eps` from it by `hkr.transport.image_distance`.

    Example:
        attacked = wasserstein_attack(model, x, y, eps=0.1)
    """
    if step_size is None:
        step_size = default_step_size(steps)
    return search(mirror_step, model, x, y, eps, bounds, window, steps, early_stop, step_size)


def default_step_size(steps: int) -> float:
    return 26 / max(steps, 1) ** (1 / 3)

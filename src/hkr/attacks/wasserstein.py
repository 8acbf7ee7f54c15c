"""The default Wasserstein attack: mirror ascent on a local transport plan."""

from torch import Tensor

from hkr.attacks.scores import Classifier
from hkr.attacks.wasserstein_search import search
from hkr.transport.images import Bounds
from hkr.transport.mirror import mirror_step


def wasserstein_attack(
    model: Classifier,
    x: Tensor,
    y: Tensor,
    eps: float | Tensor = 0.1,
    bounds: Bounds = (0, 1),
    window: int = 5,
    steps: int = 30,
    early_stop: bool = True,
    step_size: float | None = None,
) -> Tensor:
    """Move the pixel mass of images x, of shape (N, C, H, W), so that `model` mistakes them.

    Every image returned lies within `bounds`, has x's mass in each channel, and is at most `eps` from x
    by `hkr.transport.image_distance`: 0.1 moves a tenth of the mass by one pixel. No mass leaves the
    `window` × `window` square around its pixel. y holds class indices, or ±1 for one score.

    With `early_stop`, an image stops changing once it fools the model, so a misclassified one comes back
    as it is. Without it every image takes every step. `step_size` is the most that a step
    adds to a pixel's log-weight; by default, fewer steps are larger.

        attacked = wasserstein_attack(model, x, y, eps=0.1)
    """
    if step_size is None:
        step_size = default_step_size(steps)
    return search(mirror_step, model, x, y, eps, bounds, window, steps, early_stop, step_size)


def default_step_size(steps: int) -> float:
    return 26 / max(steps, 1) ** (1 / 3)

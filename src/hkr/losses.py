"""The Kantorovich-Rubinstein loss and its hinge regularisation (Serrurier and others, 2020).

Scores have the shape (N,) or (N, 1) for two classes, or (N, classes). Labels are class indices,
or ±1 for one score. Every mean is taken within each class and then over the classes.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hkr.nn.head import find_head


class HingeKRLoss(nn.Module):
    """−2·mean(r) + λ·mean((margin − r)₊), where r is a sample's signed margin.

    For one score r = y·f, and this is Eq. 5: E₋f − E₊f + λ·hinge. For many, r is the least gap
    (f_y − f_j)/‖w_y − w_j‖ to another class. A `temperature` above 0 softens that minimum and the
    hinge; by default it is 0 for one score and an eighth of the margin for many. `lam=math.inf`
    leaves the hinge alone.
    """

    def __init__(self, lam: float = 10.0, margin: float = 1.0, temperature: float | None = None) -> None:
        super().__init__()
        if not (lam >= 0 and 0 <= margin < math.inf and (temperature is None or temperature >= 0)):
            raise ValueError(f"lam={lam}, margin={margin} and temperature={temperature} cannot be negative")
        self.lam = lam
        self.margin = margin
        self.temperature = temperature

    def forward(self, scores: Tensor, y: Tensor, head: Tensor | None = None) -> Tensor:
        """`head` holds the rows w of the last layer. Without it, ‖w_y − w_j‖ is taken as √2."""
        scores = _as_columns(scores, y)
        y = class_indices(y, scores.shape[1]).reshape(-1)
        return self.per_sample(scores, y, head) @ class_weights(y, max(2, scores.shape[1])).to(scores.dtype)

    def per_sample(
        self,
        scores: Tensor,
        y: Tensor,
        head: Tensor | None = None,
        scale: Tensor | float = 1.0,
        kr_weight: Tensor | float = 1.0,
    ) -> Tensor:
        """Each sample's term, from scores (N, outputs) and class indices (N,).

        `scale` multiplies the margin and `kr_weight` the KR term; each is a number or has the shape (N,).
        """
        temperature = self.temperature
        if temperature is None:
            temperature = 0.0 if scores.shape[1] == 1 else self.margin / 8
        margins = signed_margins(scores, y, head, temperature)
        shortfall = self.margin * scale - margins
        hinge = F.softplus(shortfall, beta=1 / temperature) if temperature else F.relu(shortfall)
        return hinge if self.lam == math.inf else self.lam * hinge - 2 * kr_weight * margins

    def extra_repr(self) -> str:
        return f"lam={self.lam}, margin={self.margin}, temperature={self.temperature}"


class KRLoss(HingeKRLoss):
    """E₋f − E₊f, whose least value over 1-Lipschitz functions is −W1 (Eq. 1b)."""

    def __init__(self, temperature: float = 0.0) -> None:
        super().__init__(lam=0.0, temperature=temperature)


def signed_margins(scores: Tensor, y: Tensor, head: Tensor | None = None, temperature: float = 0.0) -> Tensor:
    """How far each sample is on its own class's side: y·f, or the (soft) least gap to another class."""
    if scores.shape[1] == 1:
        return scores[:, 0] * (2 * y - 1)
    gaps = scores.gather(1, y[:, None]) - scores
    if head is None:
        gaps = gaps / math.sqrt(2)
    else:
        with torch.autocast(head.device.type, enabled=False):
            gram = head @ head.T
        lengths = gram.diagonal()
        gaps = gaps * (lengths[:, None] + lengths - 2 * gram).clamp_min(1e-12).rsqrt()[y]
    gaps = gaps.scatter(1, y[:, None], math.inf)
    return -temperature * (-gaps / temperature).logsumexp(1) if temperature else gaps.amin(1)


def class_weights(y: Tensor, classes: int) -> Tensor:
    """Sample weights that sum to 1 and give each class that is present the same share."""
    counts = torch.zeros(classes, dtype=torch.long, device=y.device).index_add_(0, y, torch.ones_like(y))
    return 1 / (counts[y] * (counts > 0).sum()).to(torch.float32 if y.is_mps else torch.float64)


def class_indices(y: Tensor, outputs: int) -> Tensor:
    """Check labels against a network with `outputs` scores, and return them as class indices."""
    if not isinstance(y, Tensor):
        raise TypeError(f"labels must be a tensor of class indices, not a {type(y).__name__}")
    indices = y.long()
    if outputs == 1 and y.is_signed() and bool((y.abs() == 1).all()):
        return (indices + 1) // 2
    if not bool(((indices == y) & (indices >= 0) & (indices < max(2, outputs))).all()):
        wanted = "0 and 1, or -1 and 1," if outputs == 1 else f"0 to {outputs - 1}"
        raise ValueError(
            f"labels must be {wanted} for {outputs} score(s), but are {y.unique()[:12].tolist()}"
        )
    return indices


def kr_estimate(scores: Tensor, y: Tensor) -> float:
    """E₊f − E₋f for one score: a lower bound on the W1 of the two classes' samples, if f is 1-Lipschitz."""
    return -KRLoss()(scores, y).item()


@torch.no_grad()
def centre(network: nn.Module, x: Tensor, y: Tensor) -> None:
    """Shift the last bias so that the two classes' mean scores are opposite: the classifier of Eq. 2."""
    centre_on_scores(find_head(network, x[:2]), network(x), y)


@torch.no_grad()
def centre_on_scores(head: nn.Linear | None, scores: Tensor, y: Tensor) -> None:
    scores = _as_columns(scores, y)
    y = class_indices(y, 1).reshape(-1)
    if head is None or head.bias is None or scores.shape[1] != 1 or len(y.unique()) != 2:
        raise ValueError("centring needs both classes, and a last Linear layer with one score and a bias")
    head.bias.sub_((scores[:, 0] @ class_weights(y, 2).to(scores)).to(head.bias))


def _as_columns(scores: Tensor, y: Tensor) -> Tensor:
    if isinstance(y, Tensor) and (scores.ndim not in (1, 2) or not 0 < len(scores) == len(y) == y.numel()):
        raise ValueError(f"scores of shape {tuple(scores.shape)} do not fit labels of shape {tuple(y.shape)}")
    return scores.reshape(len(scores), -1)

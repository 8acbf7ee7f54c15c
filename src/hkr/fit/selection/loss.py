"""The soft form of `hkr.HingeKRLoss` for a batch of networks, each with its own settings."""

import torch
from torch import Tensor
from torch.nn import functional as F

from hkr.fit.selection.networks import Networks

_NEGLIGIBLE = -30.0  # below it the gradient would be a denormal number, which is slow
_HEAD_AT_START = 0.1  # keeps distances between the head's rows, which start at 0, from vanishing


class Loss:
    """softplus((margin − r)/T) − (2/λ)·r/T, where r is a row's soft least lead over another class."""

    def __init__(self, networks: Networks) -> None:
        self.networks = networks
        self.margins, self.pulls = networks.each("margin") / networks.temperatures, 2 / networks.each("lam")

    def __call__(self, x: Tensor, y: Tensor) -> Tensor:
        """From rows (B, D) and labels (B,) to losses (networks, B)."""
        leads = self._leads(self.networks(x) / self.networks.temperatures, y)
        return (F.softplus((self.margins - leads).clamp_min(_NEGLIGIBLE)) - self.pulls * leads)[:, 0]

    def _leads(self, scores: Tensor, y: Tensor) -> Tensor:
        if scores.shape[1] == 1:
            return scores * (2 * y - 1)
        # A radius is a gap over the distance between two rows of the head, which is about √2.
        gram = self.networks.head @ self.networks.head.mT
        lengths = gram.diagonal(dim1=1, dim2=2)
        factors = ((lengths[:, :, None] + lengths[:, None] - 2 * gram + _HEAD_AT_START) / 2).rsqrt()
        gaps = (scores - scores.gather(1, y.expand(len(scores), 1, -1))) * factors.index_select(2, y)
        gaps = gaps.add(torch.arange(scores.shape[1])[:, None] == y, alpha=-1e9)
        nearest = gaps.detach().amax(1, keepdim=True)
        return -nearest - (gaps - nearest).clamp_min(_NEGLIGIBLE).exp().sum(1, keepdim=True).log()

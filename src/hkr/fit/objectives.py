"""What each variant minimises. CE and 1LIP differ only in their layers, and hKR in its loss too."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hkr.data import Dataset
from hkr.fit.batches import Batches
from hkr.fit.config import FitConfig
from hkr.fit.learner import Learner
from hkr.fit.network import make_network
from hkr.losses import HingeKRLoss, centre_on_scores
from hkr.nn.head import find_head, scores_and_rows


class CrossEntropyLearner(Learner):
    def sample_losses(self, x: Tensor, y: Tensor, margin_share: Tensor | float) -> Tensor:
        logits = self(x).float().reshape(len(x), -1) / (self.config.model.temperature or 1)
        if logits.shape[1] == 1:
            return F.binary_cross_entropy_with_logits(logits[:, 0], y.float(), reduction="none")
        return F.cross_entropy(logits, y, reduction="none")


class HingeKRLearner(Learner):
    """With λ = 0 it is the KR classifier, which is centred after training."""

    margin_scales: Tensor
    kr_weights: Tensor | None

    def __init__(self, network: nn.Module, config: FitConfig, dataset: Dataset, examples: Tensor) -> None:
        super().__init__(network, config, dataset, examples)
        model, sizes = config.model, torch.as_tensor(dataset.train.labels).bincount()
        self.hinge_kr = HingeKRLoss(float(model.lam), float(model.margin), model.temperature)
        vars(self)["head"] = find_head(network, examples[:2])  # no submodule: the network holds it already
        scales = (float(model.rare_margin) * (sizes.log().mean() - sizes.log())).exp()
        self.register_buffer("margin_scales", scales, persistent=False)
        # KR compares class means, also where the hinge counts samples. Else a shift would lower it for ever.
        kr_weights = None if model.balance else sizes.sum() / (len(sizes) * sizes)
        self.register_buffer("kr_weights", kr_weights, persistent=False)

    def sample_losses(self, x: Tensor, y: Tensor, margin_share: Tensor | float) -> Tensor:
        head = vars(self)["head"]
        scores, rows = scores_and_rows(self, head, x) if head else (self(x).float(), None)
        kr_weight = 1.0 if self.kr_weights is None else self.kr_weights[y]
        scale = self.margin_scales[y] * margin_share
        return self.hinge_kr.per_sample(scores.reshape(len(x), -1), y, rows, scale, kr_weight)

    def finish(self, dataset: Dataset) -> None:
        super().finish(dataset)
        if self.hinge_kr.lam == 0 and len(dataset.classes) == 2:
            with torch.no_grad():
                scores = torch.cat([self(x) for x in dataset.train.batches(1024)])
            centre_on_scores(vars(self)["head"], scores, torch.as_tensor(dataset.train.labels))


def make_learner(config: FitConfig, dataset: Dataset, batches: Batches) -> Learner:
    """The learner of a config without `auto`. Its starting weights are drawn from torch's generator."""
    examples = batches.batch(epoch=0, step=0).inputs
    kind = HingeKRLearner if config.model.loss == "hinge_kr" else CrossEntropyLearner
    return kind(make_network(config.model, dataset, examples), config, dataset, examples)

"""The LightningModules of the CE, 1LIP and hKR variants: shells over the learners of `hkr.fit`."""

from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from hkr.config.training import TrainConfig
from hkr.cuda_graph import CudaGraph
from hkr.errors import InputError
from hkr.fit.batches import Batch, Batches
from hkr.fit.learner import Learner


class Classifier(pl.LightningModule):
    """Lets Lightning drive a `Learner` over its batches."""

    def __init__(self, learner: Learner, batches: Batches, config: TrainConfig) -> None:
        super().__init__()
        self.learner, self.batches, self.config = learner, batches, config
        self.total_steps, self.replays = 1, False

    @property
    def network(self) -> nn.Module:
        return self.learner.network

    def forward(self, x: Tensor) -> Tensor:
        return self.learner(x)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.learner.make_optimizer(self.device)

    def train_dataloader(self) -> range:
        # Lightning may read ahead, so it is given step numbers, and a batch is cut when it is used.
        return range(self.batches.steps_per_epoch)

    def transfer_batch_to_device(self, step: Any, device: torch.device, dataloader_idx: int) -> Batch:
        return self.batches.batch(self.current_epoch, step, self.global_rank, self.trainer.world_size, device)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if checkpoint["state_dict"].keys() != self.state_dict().keys():
            raise InputError(
                "The checkpoint is of another network or version. Start anew with overwrite=true."
            )

    def on_train_start(self) -> None:
        self.total_steps = max(1, int(self.trainer.estimated_stepping_batches))
        self.replays = self._can_replay()
        self.learner.start(self.trainer.optimizers[0], CudaGraph if self.replays else None)

    def on_train_end(self) -> None:
        self.learner.stop()

    def training_step(self, batch: Batch, step: int) -> Tensor:
        return self.learner.loss(batch, (self.global_step + 0.5) / self.total_steps)

    # A replayed step has done the work of these two.
    def backward(self, *arguments: Any, **options: Any) -> None:
        if not self.replays:
            super().backward(*arguments, **options)

    def optimizer_step(
        self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Any = None
    ) -> None:
        if self.replays:
            optimizer_closure()
        else:
            super().optimizer_step(epoch, batch_idx, optimizer, optimizer_closure)

    def _can_replay(self) -> bool:
        """Only where Lightning would do nothing between the loss and the optimiser."""
        trainer = self.trainer
        return (
            self.config.cuda_graphs
            and self.device.type == "cuda"
            and isinstance(trainer.strategy, pl.strategies.SingleDeviceStrategy)
            and trainer.precision != "16-mixed"
            and trainer.accumulate_grad_batches == 1
            and not (trainer.gradient_clip_val or getattr(self.config.trainer, "detect_anomaly", False))
        )


class CrossEntropyClassifier(Classifier):
    """CE: cross-entropy on free layers."""


class LipschitzClassifier(CrossEntropyClassifier):
    """1LIP: cross-entropy on constrained layers."""


class HingeKRClassifier(Classifier):
    """hKR: the hinge-regularised Kantorovich-Rubinstein loss."""


def make_module(learner: Learner, batches: Batches, config: TrainConfig) -> Classifier:
    if config.model.loss == "hinge_kr":
        return HingeKRClassifier(learner, batches, config)
    kind = CrossEntropyClassifier if config.model.constraint == "none" else LipschitzClassifier
    return kind(learner, batches, config)

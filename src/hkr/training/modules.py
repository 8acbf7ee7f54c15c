"""The LightningModules. The CE and 1LIP variants differ only in their layers, and hKR in its loss too."""

import math
from contextlib import nullcontext
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.nn import functional as F

import hkr.nn
from hkr.cuda_graph import CudaGraph
from hkr.data import Dataset
from hkr.errors import InputError
from hkr.losses import HingeKRLoss
from hkr.nn.plain import leaves
from hkr.optim import Muon
from hkr.training.adversary import make_adversary
from hkr.training.config import TrainConfig
from hkr.training.datamodule import Batch
from hkr.training.precision import has_fast_bfloat16
from hkr.training.schedule import learning_rate_factor, ramp

_STEPS_BETWEEN_GPU_CHECKS = 100


class Classifier(pl.LightningModule):
    """Trains `network` on the class-balanced mean of a loss, and keeps the curves in `history`."""

    def __init__(self, network: nn.Module, config: TrainConfig, dataset: Dataset, spread: float) -> None:
        super().__init__()
        bounds = dataset.preprocessing.bounds
        if config.adversary.name == "wasserstein" and bounds is None:
            raise InputError("adversary=wasserstein moves pixel mass, so it needs images.")
        self.network, self.spread = network, spread
        self.config, self.settings, self.bounds = config, config.model, bounds
        self.history: list[dict[str, float]] = []
        self.channels_last = any(isinstance(layer, nn.Conv2d) for layer in network.modules())
        self.loss_sum = torch.zeros(())  # no buffer, since DDP would overwrite it with the first rank's
        self.steps_summed, self.total_steps = 0, 1
        self.replayed_step: CudaGraph | None = None

    def sample_losses(self, x: Tensor, y: Tensor, margin_share: Tensor | float) -> Tensor:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return self.network(self._laid_out(x))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        if self.settings.optimizer == "adam":
            return torch.optim.AdamW(
                self.parameters(), self.settings.lr, weight_decay=self.settings.weight_decay, fused=True
            )
        return Muon(
            self,
            self.settings.lr,
            self.settings.momentum,
            vector_scale=self.spread / 32,  # biases are lengths, so their steps follow the data's scale
            weight_decay=self.settings.weight_decay,
            polar_dtype=torch.bfloat16 if has_fast_bfloat16(self.device) else None,
        )

    def on_train_start(self) -> None:
        self.total_steps = max(1, int(self.trainer.estimated_stepping_batches))
        replays = self._can_replay()
        self.replayed_step = CudaGraph(self._whole_step) if replays else None
        self.adversary = make_adversary(self, self.config.adversary, self.bounds, replays)
        for group in self.trainer.optimizers[0].param_groups:
            group["capturable"] = replays  # set here, since a checkpoint may come from another device

    def on_train_end(self) -> None:
        self.replayed_step = None
        del self.adversary

    def training_step(self, batch: Batch, step: int) -> Tensor:
        settings, adversary = self.settings, self.config.adversary
        progress = (self.global_step + 0.5) / self.total_steps
        if adversary.name != "none":
            # A random start must not depend on where a run was resumed.
            torch.manual_seed(hash((self.config.seed, self.current_epoch, step, self.global_rank)) % 2**32)
        optimizer = self.trainer.optimizers[0]
        with optimizer.trusted() if isinstance(optimizer, Muon) else nullcontext():
            loss = (self.replayed_step or self._loss)(
                self.adversary(batch.inputs, batch.labels, adversary.eps * ramp(adversary.warmup, progress)),
                batch.labels,
                batch.weights,
                settings.lr * learning_rate_factor(settings.schedule, progress),
                ramp(settings.margin_warmup, progress),
            )
        self.loss_sum = self.loss_sum + loss.detach()
        self.steps_summed += 1
        if self.device.type == "cpu" or self.steps_summed % _STEPS_BETWEEN_GPU_CHECKS == 0:
            self._stop_if_diverged(self.loss_sum.item())
        return loss

    # A replayed step has done the work of these two.
    def backward(self, *arguments: Any, **options: Any) -> None:
        if not self.replayed_step:
            super().backward(*arguments, **options)

    def optimizer_step(
        self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Any = None
    ) -> None:
        if self.replayed_step:
            optimizer_closure()
        else:
            super().optimizer_step(epoch, batch_idx, optimizer, optimizer_closure)

    def finish_epoch(self) -> dict[str, float]:
        """Add this epoch's row to the history, and return it for callbacks to fill."""
        loss = float(self.trainer.strategy.reduce(self.loss_sum.clone())) / max(1, self.steps_summed)
        self._stop_if_diverged(loss)
        self.loss_sum.zero_()
        self.steps_summed = 0
        self.history.append({"epoch": self.current_epoch + 1, "loss": loss})
        return self.history[-1]

    # As part of the state dict, the history goes into checkpoints and comes back from spawned processes.
    def get_extra_state(self) -> Any:
        return self.history

    def set_extra_state(self, state: Any) -> None:
        self.history = list(state)

    def _loss(self, x: Tensor, y: Tensor, weights: Tensor, lr: Any, margin_share: Any) -> Tensor:
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = lr
        return (self.sample_losses(x, y, margin_share) * weights).sum()

    def _whole_step(self, *arguments: Any) -> Tensor:
        optimizer = self.trainer.optimizers[0]
        optimizer.zero_grad()
        loss = self._loss(*arguments)
        with torch.autocast(self.device.type, enabled=False):
            loss.backward()
            optimizer.step()
        return loss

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

    def _laid_out(self, x: Tensor) -> Tensor:
        return x.contiguous(memory_format=torch.channels_last) if self.channels_last and x.ndim == 4 else x

    def _stop_if_diverged(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise InputError(
                f"Training diverged by step {self.global_step + 1}: the loss is {loss}. Lower model.lr."
            )


class CrossEntropyClassifier(Classifier):
    """The CE variant on free layers, and the 1LIP variant on spectrally normalised ones."""

    def sample_losses(self, x: Tensor, y: Tensor, margin_share: Tensor | float) -> Tensor:
        logits = self(x).float() / (self.settings.temperature or 1)
        if logits.shape[1] == 1:
            return F.binary_cross_entropy_with_logits(logits[:, 0], y.float(), reduction="none")
        return F.cross_entropy(logits, y, reduction="none")


class HingeKRClassifier(Classifier):
    """The hKR variant. With λ = 0 it is the KR classifier, which is centred after training."""

    margin_scales: Tensor

    def __init__(self, network: nn.Module, config: TrainConfig, dataset: Dataset, spread: float) -> None:
        super().__init__(network, config, dataset, spread)
        self.loss = HingeKRLoss(float(config.model.lam), float(config.model.margin), config.model.temperature)
        log_sizes = torch.as_tensor(dataset.train.labels).bincount().log()
        scales = (float(config.model.rare_margin) * (log_sizes.mean() - log_sizes)).exp()
        self.register_buffer("margin_scales", scales, persistent=False)

    def sample_losses(self, x: Tensor, y: Tensor, margin_share: Tensor | float) -> Tensor:
        scale = self.margin_scales[y] * margin_share
        *body, head = leaves(self.network)
        if not isinstance(head, nn.Linear):
            return self.loss.per_sample(self(x).float(), y, None, scale)
        x = self._laid_out(x)
        for layer in body:
            x = layer(x)
        with torch.autocast(x.device.type, enabled=False):
            rows = head.constrained_weight() if isinstance(head, hkr.nn.Linear) else head.weight
            return self.loss.per_sample(F.linear(x.float(), rows, head.bias), y, rows, scale)


MODULES = {"cross_entropy": CrossEntropyClassifier, "hinge_kr": HingeKRClassifier}

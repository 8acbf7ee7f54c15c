"""The training step of a network: its loss on a batch, its optimiser, and the curve of its loss."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from hkr.data import Dataset
from hkr.errors import InputError
from hkr.fit.adversary import make_adversary
from hkr.fit.batches import Batch, Batches
from hkr.fit.config import FitConfig
from hkr.fit.precision import has_fast_bfloat16
from hkr.fit.reach import Reach
from hkr.fit.schedule import learning_rate_factor, ramp
from hkr.models.initialisation import input_spread
from hkr.nn import kernels_composed_together, recompute_means
from hkr.optim import Muon

_STEPS_BETWEEN_GPU_CHECKS = 100


class Learner(nn.Module):
    """A network in training. A subclass gives the loss of each sample, and a loop drives the steps."""

    def __init__(self, network: nn.Module, config: FitConfig, dataset: Dataset, examples: Tensor) -> None:
        super().__init__()
        self.bounds = dataset.preprocessing.bounds
        if config.adversary.name == "wasserstein" and self.bounds is None:
            raise InputError("adversary=wasserstein moves pixel mass, so it needs images.")
        self.network, self.config, self.spread = network, config, input_spread(network, examples)
        self.reach = Reach.of(config.tolerance, dataset.preprocessing)
        self.history: list[dict[str, float]] = []
        self.channels_last = any(isinstance(layer, nn.Conv2d) for layer in network.modules())
        self._loss_sum = torch.zeros(())  # no buffer, since DDP would overwrite it with the first rank's
        self._steps_summed, self._probes = 0, examples[:8].clone()

    def sample_losses(self, x: Tensor, y: Tensor, margin_share: Tensor | float) -> Tensor:
        raise NotImplementedError

    def finish(self, dataset: Dataset) -> None:
        """Whatever follows the last step. The network is then on the CPU, in eval mode."""
        self.cpu().eval()
        recompute_means(self, Batches(dataset, self.config).first_inputs())

    def forward(self, x: Tensor) -> Tensor:
        return self.network(self.laid_out(x))

    def laid_out(self, x: Tensor) -> Tensor:
        return x.contiguous(memory_format=torch.channels_last) if self.channels_last and x.ndim == 4 else x

    def make_optimizer(self, device: torch.device) -> torch.optim.Optimizer:
        model = self.config.model
        if model.optimizer == "adam":
            return torch.optim.AdamW(
                self.parameters(), float(model.lr), weight_decay=model.weight_decay, fused=True
            )
        return Muon(
            self,
            float(model.lr),
            model.momentum,
            vector_scale=self.spread / 32,  # biases are lengths, so their steps follow the data's scale
            weight_decay=model.weight_decay,
            polar_dtype=torch.bfloat16 if has_fast_bfloat16(device) else None,
        )

    def start(self, optimizer: torch.optim.Optimizer, replay: Callable[..., Any] | None = None) -> None:
        """Prepare for steps. With `replay`, such as `CudaGraph`, `loss` also takes the optimiser's step."""
        self._optimizer = optimizer
        probes = self._probes.to(next(self.parameters()).device)
        self._adversary = make_adversary(self, self.config, self.bounds, probes, replay, self.reach)
        self._step = replay(self._whole_step) if replay else self._weighted_loss
        for group in optimizer.param_groups:
            group["capturable"] = replay is not None  # set here: a checkpoint may come from another device

    def stop(self) -> None:
        del self._optimizer, self._adversary, self._step

    def loss(self, batch: Batch, progress: float) -> Tensor:
        """The loss of a batch when the part `progress` of training is done. It sets the learning rate."""
        model, adversary = self.config.model, self.config.adversary
        if adversary.name != "none" or self.reach:
            torch.manual_seed(batch.seed)  # a random start must not depend on where a run was resumed
        with self._optimizer.trusted() if isinstance(self._optimizer, Muon) else nullcontext():
            loss = self._step(
                self._adversary(batch.inputs, batch.labels, adversary.eps * ramp(adversary.warmup, progress)),
                batch.labels,
                batch.weights,
                float(model.lr) * learning_rate_factor(model.schedule, progress),
                ramp(model.margin_warmup, progress),
            )
        self._loss_sum = self._loss_sum + loss.detach()
        self._steps_summed += 1
        if loss.is_cpu or self._steps_summed % _STEPS_BETWEEN_GPU_CHECKS == 0:
            self._stop_if_diverged(self._loss_sum.item())
        return loss

    def finish_epoch(self, average: Callable[[Tensor], Any] = float) -> dict[str, float]:
        """Add this epoch's row to the history, and return it. `average` joins the processes' sums."""
        loss = float(average(self._loss_sum.clone())) / max(1, self._steps_summed)
        self._stop_if_diverged(loss)
        self._loss_sum.zero_()
        self._steps_summed = 0
        self.history.append({"epoch": len(self.history) + 1, "loss": loss})
        return self.history[-1]

    # As part of the state dict, the history goes into checkpoints and comes back from spawned processes.
    def get_extra_state(self) -> Any:
        return self.history

    def set_extra_state(self, state: Any) -> None:
        self.history = list(state)

    def _weighted_loss(self, x: Tensor, y: Tensor, weights: Tensor, lr: Any, margin_share: Any) -> Tensor:
        for group in self._optimizer.param_groups:
            group["lr"] = lr
        with kernels_composed_together(self.network):
            return (self.sample_losses(x, y, margin_share) * weights).sum()

    def _whole_step(self, *arguments: Any) -> Tensor:
        self._optimizer.zero_grad()
        loss = self._weighted_loss(*arguments)
        with torch.autocast(loss.device.type, enabled=False):
            loss.backward()
            self._optimizer.step()
        return loss

    def _stop_if_diverged(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise InputError(
                f"Training diverged in epoch {len(self.history) + 1}: the loss is {loss}. Lower model.lr."
            )

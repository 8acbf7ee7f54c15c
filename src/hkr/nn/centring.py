"""Batch centring: batch normalisation without the division, which would change the Lipschitz constant."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, distributed

from hkr import ops
from hkr.errors import InputError
from hkr.nn.head import evaluating
from hkr.ops.sorting import channel_dim

torch.fx.wrap("channel_dim")


class BatchCentering(torch.nn.Module):
    """Subtracts each channel's mean from vectors (N, C), signals (N, C, L) or images (N, C, H, W).

    In training mode that is the mean of the batch. Under DDP it is the mean over all processes, gradient
    included, so all of them must call the layer together. In eval mode it is `running_mean`, which makes
    the layer a shift, with a Lipschitz constant of 1.

    Args:
        num_features: The number of channels, C.
        momentum: The weight of each batch in `running_mean`, as in `torch.nn.BatchNorm1d`.
        fixed: Subtract `running_mean` in training mode too, and leave it as it was set. That adds no noise,
            and suits an input whose mean hardly moves in training.

    Example:
        >>> net = torch.nn.Sequential(hkr.nn.Conv2d(3, 16, 3), hkr.nn.BatchCentering(16), hkr.nn.HalfAbs())
    """

    running_mean: Tensor

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.1,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        fixed: bool = False,
    ) -> None:
        super().__init__()
        if not 0 <= momentum <= 1:
            raise ValueError(f"momentum={momentum} must lie between 0 and 1")
        self.num_features, self.momentum, self.fixed = num_features, momentum, fixed
        self.register_buffer("running_mean", torch.zeros(num_features, device=device, dtype=dtype))

    def forward(self, input: Tensor) -> Tensor:
        mean = self.running_mean
        if self.training and not self.fixed:
            mean = self._mean_over_processes(input)
            self.running_mean.lerp_(mean.detach().to(self.running_mean.dtype), self.momentum)
        dim = channel_dim(input)
        return (input.movedim(dim, -1) - mean).movedim(-1, dim)

    def frozen_copy(self) -> torch.nn.Module:
        return ops.Shift(-self.running_mean)

    def extra_repr(self) -> str:
        return f"{self.num_features}, " + ("fixed=True" if self.fixed else f"momentum={self.momentum}")

    def batch_mean(self, input: Tensor) -> Tensor:
        if input.shape[1:2] != (self.num_features,):
            raise ValueError(
                f"{self} takes (N, {self.num_features}, ...), not the shape {tuple(input.shape)}"
            )
        return input.mean([0, *range(2, input.ndim)])

    def _mean_over_processes(self, input: Tensor) -> Tensor:
        mean = self.batch_mean(input)
        if not (distributed.is_available() and distributed.is_initialized()):
            if input.shape.numel() == self.num_features:
                raise InputError("Batch centring would turn a single sample into zeros: use larger batches.")
            return mean
        # The shares of a batch can differ in size, so the count is summed along with the values.
        precise = mean.to(torch.promote_types(mean.dtype, torch.float32))
        sums = _SumOverProcesses.apply(torch.cat([precise, precise.new_ones(1)]) * len(input))
        return (sums[:-1] / sums[-1]).to(mean.dtype)


class _SumOverProcesses(torch.autograd.Function):
    """Each process's loss depends on every process's term, so the gradients are summed too."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _SumOverProcesses.apply(gradient)


@torch.no_grad()
def recompute_means(network: torch.nn.Module, batches: Iterable[Tensor]) -> None:
    """Set the running mean of each `BatchCentering` to its mean over `batches`, with the present weights.

    A running mean lags behind the weights, so call this after training and before freezing. It leaves
    fixed layers alone, reads no batch if there are no others, and involves no other process.

    Args:
        network: Any module. It runs in eval mode, but each batch is centred on its own means.
        batches: Inputs (N, ...) on the network's device, drawn as in training.

    Example:
        >>> hkr.nn.recompute_means(net, (x for x, y in loader))
    """
    layers = [layer for layer in network.modules() if isinstance(layer, BatchCentering) and not layer.fixed]
    if not layers:
        return
    means = {layer: layer.running_mean.clone() for layer in layers}
    counts = dict.fromkeys(layers, 0)

    def centre_on_batch(layer: Any, inputs: tuple[Tensor]) -> None:
        layer.running_mean.copy_(layer.batch_mean(inputs[0]))
        counts[layer] += len(inputs[0])
        means[layer].lerp_(layer.running_mean, len(inputs[0]) / counts[layer])

    with evaluating(network), ExitStack() as stack:
        for layer in layers:
            stack.enter_context(layer.register_forward_pre_hook(centre_on_batch))
            stack.callback(layer.running_mean.copy_, means[layer])
        for batch in batches:
            network(batch)

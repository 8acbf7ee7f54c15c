"""Orthogonalised momentum, which suits weights that are themselves orthogonal."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.Optimizer):
    """Muon (Jordan and others, 2024) for matrices and kernels, and Adam for the other parameters.

    A matrix moves by `lr` times the polar factor of its momentum, so `lr` is about the angle by
    which an orthogonal layer turns in a step. Unlike `torch.optim.Muon` it takes a whole network.
    Give the bases of orthogonal convolutions, which are stacks of matrices, a group with `stacked=True`;
    `Muon.for_network` does.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 0.02,
        momentum: float = 0.9,
        vector_scale: float = 0.2,
        polar_steps: int = 5,
        polar_dtype: torch.dtype | None = None,
    ) -> None:
        self.polar_dtype = polar_dtype
        defaults = {"lr": lr, "momentum": momentum, "vector_scale": vector_scale, "polar_steps": polar_steps}
        super().__init__(params, {**defaults, "stacked": False})

    @classmethod
    def for_network(cls, network: torch.nn.Module, **settings: Any) -> "Muon":
        groups: dict[bool, list[Tensor]] = defaultdict(list)
        for name, parameter in network.named_parameters():
            groups["bases" in name.split(".")].append(parameter)
        return cls([{"params": params, "stacked": stacked} for stacked, params in groups.items()], **settings)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                if parameter.ndim < 2:
                    self._adam_step(parameter, group)
                else:
                    by_shape[parameter.shape].append(parameter)
            for parameters in by_shape.values():
                self._matrix_step(parameters, group)
        return loss

    def _momentum(self, parameter: Any, group: dict[str, Any]) -> Tensor:
        state = self.state[parameter]
        if "momentum" not in state:
            state["momentum"] = torch.zeros_like(parameter)
        return state["momentum"].lerp_(parameter.grad, 1 - group["momentum"])

    def _matrix_step(self, parameters: list[Any], group: dict[str, Any]) -> None:
        nesterov = torch.stack([p.grad.lerp(self._momentum(p, group), group["momentum"]) for p in parameters])
        matrices = nesterov.flatten(0, -3) if group["stacked"] else nesterov.flatten(2)
        updates = polar_factor(matrices.to(self.polar_dtype), group["polar_steps"])
        updates = updates.to(nesterov.dtype).reshape(nesterov.shape)
        for parameter, update in zip(parameters, updates, strict=True):
            parameter.addcmul_(update, torch.as_tensor(group["lr"]), value=-1)

    def _adam_step(self, parameter: Any, group: dict[str, Any]) -> None:
        momentum, state = self._momentum(parameter, group), self.state[parameter]
        if "square" not in state:
            state["square"] = parameter.grad.square()
        square = state["square"].lerp_(parameter.grad.square(), 0.01)
        step = momentum / square.sqrt().add_(1e-8)
        parameter.addcmul_(step, torch.as_tensor(group["lr"]), value=-group["vector_scale"])


def polar_factor(matrices: Tensor, steps: int) -> Tensor:
    """Roughly UVᵀ for each USVᵀ of a batch, by Muon's quintic Newton-Schulz iteration."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return polar_factor(matrices.mT, steps).mT
    x = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp_min(1e-30)
    if x.shape[-2] == 1:
        return x
    for _ in range(steps):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x

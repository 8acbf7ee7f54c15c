"""The optimiser: its state, and which step each parameter takes."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hkr.nn.constrained import ConstrainedLayer
from hkr.nn.constraints import MatrixConstraint
from hkr.nn.gram_schmidt import orthonormal_rows
from hkr.optim.batches import MatrixBatch, Stack, plan_batches
from hkr.optim.matrix_steps import polar_factor, step_along_manifold

_POLAR_DTYPE_FROM = 48  # rows and columns; smaller matrices are faster in float32


class Muon(torch.optim.Optimizer):
    """Muon (Jordan and others, 2024) for a network's matrices and kernels, and Adam for its vectors.

    It keeps the parameters of orthogonal layers orthogonal itself, so a forward pass inside
    `with optimizer.trusted():` can apply them as they are, which is much faster.

    Args:
        network: The module to train, whose layers tell which matrices are orthogonal.
        lr: A matrix moves by `lr` times the polar factor of its momentum, so this is about the angle by
            which a layer turns in a step.
        momentum: The share of the average gradient that a step keeps.
        vector_scale: A vector's entries move by about `lr * vector_scale`.
        weight_decay: Shrinks the matrices that are not orthogonal.
        polar_dtype: `torch.bfloat16` speeds up large matrices, where the device has units for it.

    Example:
        optimizer = hkr.Muon(net, lr=0.05)
        with optimizer.trusted():
            loss(net(x), y).backward()
        optimizer.step()
    """

    def __init__(
        self,
        network: torch.nn.Module,
        lr: float = 0.05,
        momentum: float = 0.8,
        vector_scale: float = 0.2,
        weight_decay: float = 0.0,
        polar_dtype: torch.dtype | None = None,
    ) -> None:
        self.polar_dtype = polar_dtype
        layers = [
            m
            for m in network.modules()
            if isinstance(m, ConstrainedLayer) and m.constraint.kind == "orthogonal"
        ]
        self.constraints = [
            m for layer in layers for m in layer.children() if isinstance(m, MatrixConstraint)
        ]
        orthogonal = {matrix: shape for layer in layers for matrix, shape in layer.matrix_shapes().items()}
        as_one_matrix = {p: (len(p), p[0].numel()) for p in network.parameters() if p.ndim > 1}
        self.matrix_shapes = as_one_matrix | orthogonal
        self._plans: dict[Any, list[MatrixBatch]] = {}
        groups = defaultdict(list)
        for parameter in network.parameters():
            groups[parameter.ndim > 1, parameter in orthogonal, parameter.device, parameter.dtype].append(
                parameter
            )
        super().__init__(
            [{"params": params, "matrix": key[0], "orthogonal": key[1]} for key, params in groups.items()],
            {"lr": lr, "momentum": momentum, "vector_scale": vector_scale, "weight_decay": weight_decay},
        )

    def __getstate__(self) -> dict[str, Any]:
        # torch's optimisers copy and pickle only their groups and state.
        own = {name: getattr(self, name) for name in ("polar_dtype", "constraints", "matrix_shapes")}
        return {**super().__getstate__(), **own, "_plans": {}}

    @contextmanager
    def trusted(self) -> Iterator[None]:
        """Inside, orthogonal layers skip their constraint. `freeze` never does, so no proof rests on it."""
        for constraint in self.constraints:
            constraint.kept_by_optimizer = True
        try:
            yield
        finally:
            for constraint in self.constraints:
                constraint.kept_by_optimizer = False

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            if parameters := [parameter for parameter in group["params"] if parameter.grad is not None]:
                (self._matrix_step if group["matrix"] else self._vector_step)(parameters, group)
        return loss

    def _matrix_step(self, parameters: list[Any], group: dict[str, Any]) -> None:
        gradients, lr = [parameter.grad for parameter in parameters], group["lr"]
        is_new = [not self.state[parameter] for parameter in parameters]
        momenta = self._averages("momentum", parameters, gradients, group["momentum"])
        directions = torch._foreach_lerp(gradients, momenta, group["momentum"])
        for batch in self._batches(parameters):
            weights = batch.gather(parameters)
            dtype = self.polar_dtype if batch.shape[0] >= _POLAR_DTYPE_FROM else None
            # Products of transposed bfloat16 matrices are many times slower.
            rough = partial(Tensor.to, dtype=dtype, memory_format=torch.contiguous_format)
            direction = rough(batch.gather(directions))
            if group["orthogonal"]:
                if any(is_new[member] for member in batch.members):
                    weights = orthonormal_rows(weights)  # another optimiser may have trained them before
                weights.sub_(step_along_manifold(rough(weights), direction, lr))
            else:
                weights.mul_(1 - lr * group["weight_decay"]).sub_(polar_factor(direction, lr))
            batch.scatter(weights, parameters)

    def _batches(self, parameters: list[Any]) -> list[MatrixBatch]:
        stacks, like = tuple(map(self._as_stack, parameters)), parameters[0]
        if (key := (stacks, like.device, like.dtype)) not in self._plans:
            self._plans[key] = plan_batches(stacks, like)
        return self._plans[key]

    def _as_stack(self, parameter: Tensor) -> Stack:
        rows, columns = self.matrix_shapes[parameter]
        return Stack(parameter.numel() // (rows * columns), rows, columns)

    def _vector_step(self, parameters: list[Any], group: dict[str, Any]) -> None:
        gradients = [parameter.grad for parameter in parameters]
        momenta = self._averages("momentum", parameters, gradients, group["momentum"])
        sizes = torch._foreach_sqrt(
            self._averages("square", parameters, torch._foreach_mul(gradients, gradients), 0.99)
        )
        torch._foreach_add_(sizes, 1e-8)
        rate = group["lr"] * group["vector_scale"]
        if isinstance(rate, Tensor):  # `value` takes only a number
            torch._foreach_div_(sizes, rate)
            rate = 1.0
        torch._foreach_addcdiv_(parameters, momenta, sizes, value=-rate)

    def _averages(self, name: str, parameters: list[Any], values: Any, decay: float) -> list[Tensor]:
        for parameter, value in zip(parameters, values, strict=True):
            if name not in self.state[parameter]:
                self.state[parameter][name] = value.clone()
        averages = [self.state[parameter][name] for parameter in parameters]
        torch._foreach_lerp_(averages, values, 1 - decay)
        return averages

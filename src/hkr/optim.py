"""Orthogonalised momentum that moves orthogonal weights along their manifold."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hkr.nn.constrained import ConstrainedLayer
from hkr.nn.constraints import orthonormal_rows

# Muon usually takes five. Three trained as well on the validation split, for less work.
_POLAR_STEPS = 3
_POLAR_DTYPE_FROM = 48  # rows and columns; smaller matrices are faster in float32


class Muon(torch.optim.Optimizer):
    """Muon (Jordan and others, 2024) for a network's matrices and kernels, and Adam for its vectors.

    A matrix moves by `lr` times the polar factor of its momentum, so `lr` is about the angle by which
    a layer turns in a step. A vector's entries move by about `lr * vector_scale`. `weight_decay`
    shrinks the matrices that are not orthogonal. `polar_dtype=torch.bfloat16` speeds up large matrices.

    It keeps the parameters of orthogonal layers orthogonal itself, so a forward pass inside
    `with optimizer.trusted():` can apply them as they are, which is much faster.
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
        self.constraints = [layer.constraint for layer in layers]
        orthogonal = {matrix: shape for layer in layers for matrix, shape in layer.matrix_shapes().items()}
        # Matrices of one shape are updated together, which saves most of the calls.
        groups = defaultdict(list)
        for parameter in network.parameters():
            matrix = (len(parameter), parameter[0].numel()) if parameter.ndim > 1 else None
            groups[orthogonal.get(parameter, matrix), parameter in orthogonal].append(parameter)
        super().__init__(
            [{"params": params, "matrix": key[0], "orthogonal": key[1]} for key, params in groups.items()],
            {"lr": lr, "momentum": momentum, "vector_scale": vector_scale, "weight_decay": weight_decay},
        )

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
        shape, gradients = group["matrix"], [parameter.grad for parameter in parameters]
        weights = _gather(parameters, shape)
        if group["orthogonal"] and not all(self.state[parameter] for parameter in parameters):
            weights = orthonormal_rows(weights)  # another optimiser may have trained them before
        momenta = self._averages("momentum", parameters, gradients, group["momentum"])
        direction = _gather(torch._foreach_lerp(gradients, momenta, group["momentum"]), shape)
        dtype = self.polar_dtype if min(shape) >= _POLAR_DTYPE_FROM else None
        # Products of transposed bfloat16 matrices are many times slower.
        rough = partial(Tensor.to, dtype=dtype, memory_format=torch.contiguous_format)
        direction, lr = rough(direction), group["lr"]
        if group["orthogonal"]:
            weights.sub_(_step_along_manifold(rough(weights), direction, lr))
        else:
            weights.mul_(1 - lr * group["weight_decay"]).sub_(polar_factor(direction).mul_(lr))
        _scatter(weights, parameters, shape)

    def _vector_step(self, parameters: list[Any], group: dict[str, Any]) -> None:
        gradients = [parameter.grad for parameter in parameters]
        momenta = self._averages("momentum", parameters, gradients, group["momentum"])
        sizes = torch._foreach_sqrt(
            self._averages("square", parameters, torch._foreach_mul(gradients, gradients), 0.99)
        )
        torch._foreach_add_(sizes, 1e-8)
        steps = torch._foreach_div(momenta, sizes)
        torch._foreach_mul_(steps, group["lr"] * group["vector_scale"])
        torch._foreach_sub_(parameters, steps)

    def _averages(self, name: str, parameters: list[Any], values: Any, decay: float) -> list[Tensor]:
        for parameter, value in zip(parameters, values, strict=True):
            if name not in self.state[parameter]:
                self.state[parameter][name] = value.clone()
        averages = [self.state[parameter][name] for parameter in parameters]
        torch._foreach_lerp_(averages, values, 1 - decay)
        return averages


def polar_factor(matrices: Tensor) -> Tensor:
    """Roughly UVᵀ for each wide matrix USVᵀ of a batch, by Muon's quintic Newton-Schulz iteration."""
    rows, columns = matrices.shape[-2:]
    x = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp_min(1e-30)
    if rows == 1:
        return x
    identity = _identities(x)

    def factor(gram: Tensor) -> Tensor:
        return torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315).add_(identity, alpha=3.4445)

    if columns <= 2 * rows:
        for _ in range(_POLAR_STEPS):
            x = factor(x.bmm(x.mT)).bmm(x)
        return x
    # The same steps on the small Gram matrix alone. Many more of them would amplify its rounding.
    gram = x.bmm(x.mT)
    product = step = factor(gram)
    for _ in range(_POLAR_STEPS - 1):
        gram = step.bmm(gram).bmm(step)
        step = factor(gram)
        product = step.bmm(product)
    return product.bmm(x)


def _step_along_manifold(weights: Tensor, direction: Tensor, lr: Tensor | float) -> Tensor:
    """What to subtract from matrices with orthonormal rows, so that they turn by `lr` and stay so."""
    # Only the part that keeps the rows orthonormal. The rest is often far larger.
    overlap = direction.bmm(weights.mT)
    step = polar_factor(direction.baddbmm_(overlap + overlap.mT, weights, alpha=-0.5)).mul_(lr)
    # A tangent step leaves the singular values near `growth`. Dividing by it and taking one Björck step
    # multiplies the moved matrices by I − excess.
    moved, growth = weights - step, (1 + lr**2 / 2) ** 0.5
    excess = _identities(moved).baddbmm_(moved, moved.mT, beta=-1).mul_(0.5 / growth**3)
    excess.diagonal(dim1=-2, dim2=-1).add_(1 - 1.5 / growth + 0.5 / growth**3)
    return step.baddbmm_(excess, moved)


def _identities(matrices: Tensor) -> Tensor:
    return torch.diag_embed(matrices.new_ones(matrices.shape[:-1]))


def _gather(tensors: Any, shape: tuple[int, ...]) -> Tensor:
    """The tensors' matrices of this shape as one batch, transposed if they are tall."""
    parts = [tensor.reshape(-1, *shape) for tensor in tensors]
    matrices = parts[0] if len(parts) == 1 else torch.cat(parts)
    return matrices.mT if shape[0] > shape[1] else matrices


def _scatter(matrices: Tensor, parameters: list[Any], shape: tuple[int, ...]) -> None:
    matrices = matrices.mT if shape[0] > shape[1] else matrices
    parts = matrices.split([parameter.numel() // (shape[0] * shape[1]) for parameter in parameters])
    for parameter, part in zip(parameters, parts, strict=True):
        parameter.copy_(part.reshape(parameter.shape))

"""What every frozen operation declares: its arguments, its bound, its rounding error and its export."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import torch
from torch import Tensor, nn

from hkr.errors import InputError

Shape = tuple[int, ...]
Map = Callable[..., Tensor]
Add = Callable[..., int]
"""Appends an operation that reads the given places, and returns the place of its output."""

MAX_VALUES = 1 << 25
"""In one sample, at any point of a network."""

STORED_TYPES: dict[str, type["Operation"]] = {}
OPERATION_OF: dict[type, type["Operation"]] = {}
"""By exact type, since a subclass may compute anything."""


class NotCertifiable(InputError):
    """A network, or a part of one, for which no bound can be proved."""


class Constants(NamedTuple):
    """At inputs x, the computed output is within `error_slope·Σ‖x‖ + error_offset` of the true one."""

    lipschitz: float
    error_slope: float = 0.0
    error_offset: float = 0.0


class Operation(nn.Module):
    """A node of a frozen graph. It treats each sample by itself, and computes in its input's dtype.

    A subclass registers with `stored_as`, its fixed name in run folders. One that is stored as
    "torch.NAME" also stands for its last base class, the torch layer of that name.
    """

    stored_as: ClassVar[str]
    arguments: ClassVar[tuple[str, ...]] = ()
    """The attributes that the constructor takes, apart from tensors."""
    keeps_places: ClassVar[bool] = False
    """Whether value i of a flattened sample depends on value i of the input alone."""
    picks_by_rank: ClassVar[bool] = False
    """Whether each output is the k-th largest of some inputs, which is exact and rises with each of them."""

    def __init_subclass__(cls, stored_as: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if stored_as:
            cls.stored_as, STORED_TYPES[stored_as], OPERATION_OF[cls] = stored_as, cls, cls
            if stored_as.startswith("torch."):
                OPERATION_OF[cls.__bases__[-1]] = cls

    def check(self, *before: Shape) -> None:
        """Raise a `ValueError` for settings or input shapes under which `constants` would not hold."""

    def constants(self, before: Shape, after: Shape) -> Constants:
        """For float64 weights, and samples of these shapes at the first input and at the output."""
        raise NotImplementedError

    def pull_back(self, weights: Tensor, lipschitz: float, bounds: Sequence[float]) -> list[Tensor]:
        """Weights v for each input, such that Σ wᵢ·Δoutputᵢ² ≤ Σ vⱼ·Δinputⱼ² for any change.

        Weights are one number, or one for each value of a flattened sample. Where several inputs meet,
        `bounds` are their Lipschitz bounds. The caller allows for a few roundings.
        """
        return [(weights if self.keeps_places else weights.max()) * lipschitz * lipschitz]

    # Over a box, an operation is relaxed by the first of `expand`, `linear_part` and `kinks` that it has.
    # With none of them, all that is known is `reach`.

    def expand(self, add: Add, source: int, before: Shape) -> int | None:
        """Add simpler operations that equal this one in exact arithmetic, and return the last one's place."""
        return None

    def linear_part(self) -> tuple[Map, Map] | None:
        """For x ↦ Wx + b: the maps W and |W|, the second up to its sign."""
        return None

    def adjoint(self, weights: Tensor, *before: Shape) -> Sequence[Tensor]:
        """For x ↦ Wx + b: Wᵀ·weights, in one part for each input."""
        with torch.enable_grad():
            zeros = [weights.new_zeros(len(weights), *shape).requires_grad_() for shape in before]
            total = (self.forward(*zeros) * weights).sum()
        return torch.autograd.grad(total, zeros, create_graph=weights.requires_grad)

    def kinks(self) -> Tensor | None:
        """For functions of each value by itself: where they bend, in rising order, as (K,) or (values, K).

        They are straight elsewhere, unless K is 0, which stands for any curve. With M functions of each of
        C values, output m·C + c belongs to value c.
        """
        return None

    def curvature(self) -> float:
        """For a curve: a Lipschitz constant of its slope."""
        return math.inf

    def reach(self, lipschitz: float, radius: Tensor, centre: Tensor, sides: Tensor) -> Tensor:
        """How far each output moves in L2, if the input moves by `radius`, and no value by over `sides`."""
        return lipschitz * radius

    def restricted(self, moving: Tensor) -> "tuple[Operation, Tensor | None] | None":
        """On vectors: the same changes from the `moving` inputs alone, and the outputs kept (None: all)."""
        return None

    def portable(self, *inputs: Tensor) -> Tensor:
        """`forward` in operators that onnxruntime computes in float64, within the same rounding error."""
        return self.forward(*inputs)

    def output_shape(self, *before: Shape) -> Shape:
        self.check(*before)
        try:
            after = self._infer_shape(*before)
        except (RuntimeError, IndexError) as error:
            raise ValueError(f"it cannot take samples of shape {before[0]}: {error}") from None
        if not 0 < math.prod(after) <= MAX_VALUES:
            raise ValueError(f"it gives samples of shape {after}, and the limit is {MAX_VALUES:,} values")
        return after

    def _infer_shape(self, *before: Shape) -> Shape:
        # An empty batch costs nothing.
        return tuple(self.forward(*(torch.zeros(0, *s, dtype=torch.float64) for s in before)).shape[1:])

    @classmethod
    def settings(cls, layer: nn.Module) -> dict[str, Any]:
        """The `arguments` of this operation, or of the torch layer that it stands for, as plain data."""
        return {name: getattr(layer, name) for name in cls.arguments}

    @classmethod
    def restore(cls, settings: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Self:
        """The operation with these `settings`, and `tensors` as its state."""
        return cls(**settings, **tensors)


class Adding(Operation):
    """A linear map whose entries all have one sign."""

    def linear_part(self) -> tuple[Map, Map]:
        return self.forward, self.forward


class Weighted(Operation):
    """An operation whose constructor makes room for parameters, as torch's layers do."""

    @classmethod
    def settings(cls, layer: nn.Module) -> dict[str, Any]:
        settings = super().settings(layer)
        return settings | ({"bias": settings["bias"] is not None} if "bias" in settings else {})

    @classmethod
    def restore(cls, settings: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Self:
        layer = cls(**settings, device="meta")
        try:
            layer.load_state_dict(tensors, assign=True)
        except RuntimeError:
            raise ValueError(f"the weights of {layer} do not have the shapes that it declares") from None
        return layer.requires_grad_(False)


def as_operation(layer: nn.Module) -> Operation:
    """A copy on the CPU, which shares nothing, of an operation or of a torch layer that has one."""
    kind, tensors = OPERATION_OF[type(layer)], {}
    for name, tensor in layer.state_dict().items():
        if type(tensor) is not Tensor or tensor.is_complex() or tensor.is_meta:
            raise ValueError(f"its {name} is not a plain tensor of real numbers")
        tensors[name] = tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
    return kind.restore(kind.settings(layer), tensors)


def require_rank(shape: Shape, rank: int) -> None:
    # With one dimension fewer, torch would take the batch for the channels.
    if len(shape) != rank:
        raise ValueError(f"it needs samples of {rank} dimensions, not of shape {shape}")

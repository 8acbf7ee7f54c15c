"""The space in which a network's inputs lie, and in which distances between them are measured."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import torch
from torch import Tensor

from hkr.errors import InputError

Norm = Literal["l2", "linf", "wasserstein"]

Bounds = Any
"""(low, high), each a number, one number for each channel, or an array that broadcasts over a sample.

None stands for no bounds, and an `InputSpace` for its own.
"""

WASSERSTEIN_UNITS = "pixels moved per unit of image mass"

# Normalising in float32 can leave a black or white pixel this share of the range past its bound.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class InputSpace:
    """A range of values, with the norm and units of distances in it.

    `low` and `high` are both numbers, infinite where there is no bound, or both tensors that broadcast over
    a batch.
    """

    low: Any = -math.inf
    high: Any = math.inf
    units: str = "the network's input units"
    norm: Norm = "l2"

    @classmethod
    def of(cls, bounds: Bounds, x: Tensor) -> Self:
        """The space of the batch `x`, from bounds as a user gives them."""
        if isinstance(bounds, cls):
            return bounds
        if bounds is None:
            return cls()
        try:
            ends = bounds if len(bounds) == 2 else zip(*bounds, strict=True)  # or a pair for each channel
            low, high = (
                _along_channels(torch.as_tensor(end, dtype=torch.float64, device="cpu"), x) for end in ends
            )
        except (TypeError, ValueError, RuntimeError):
            raise InputError(
                "bounds must be (low, high), each a number or one for each channel of samples of shape "
                f"{tuple(x.shape[1:])}, not {bounds}."
            ) from None
        if not (low < high).all():
            raise InputError(f"bounds must be the lowest and then the highest value, not {bounds}.")
        if low.numel() == high.numel() == 1:
            return cls(float(low), float(high))
        return cls(low, high).on(x.device)

    @classmethod
    def after(cls, preprocessing: Any) -> Self:
        """The space of the inputs that a run's `preprocessing` makes."""
        low, high = preprocessing.bounds or (-math.inf, math.inf)
        return cls(low, high, preprocessing.units)

    @property
    def scale(self) -> Any:
        """The width of the range: the value of one unit of pixel mass."""
        return self.high - self.low

    @property
    def is_bounded(self) -> bool:
        return bool(torch.as_tensor(self.scale).isfinite().all())

    def unbounded(self) -> Self:
        return replace(self, low=-math.inf, high=math.inf)

    def measured_in(self, norm: Norm) -> Self:
        return replace(self, norm=norm, units=WASSERSTEIN_UNITS if norm == "wasserstein" else self.units)

    def on(self, device: torch.device | str) -> Self:
        if isinstance(self.low, Tensor):
            return replace(self, low=self.low.to(device), high=self.high.to(device))
        return self

    def clip(self, x: Tensor) -> Tensor:
        return x.clamp(self.low, self.high).to(x.dtype)

    def check(self, x: Tensor) -> None:
        """Refuse a batch with a sample that is not finite, or not in the range."""
        slack = _ROUNDING * self.scale if self.is_bounded else 0
        valid = (x.isfinite() & (x >= self.low - slack) & (x <= self.high + slack)).flatten(1).all(dim=1)
        if not valid.all():
            index = int(valid.logical_not().nonzero()[0])
            if not x[index].isfinite().all():
                raise InputError(f"Sample {index} is not finite, and so outside the bounds of any attack.")
            ends = f"[{self.low:g}, {self.high:g}]" if not isinstance(self.low, Tensor) else "of a channel"
            raise InputError(
                f"Sample {index} lies outside the bounds {ends}: "
                f"its values go from {x[index].min():g} to {x[index].max():g}."
            )


def _along_channels(end: Tensor, x: Tensor) -> Tensor:
    if end.ndim == 1:
        end = end.reshape(-1, *[1] * (x.ndim - 2))
    end.expand(1, *x.shape[1:])  # raises unless it fits a sample
    return end

"""From scores and bounds to radii."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from hkr.certificates.bounds import LayerBound, layer_bounds, product_bound
from hkr.certificates.operator_norms import EPSILON, TINY
from hkr.errors import InputError
from hkr.nn.embedding import MassEmbedding

# Larger batches make float64 convolutions spend their time mapping memory.
_VALUES_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Certificate:
    """No input nearer than `radius` to a sample, in `norm`, gets another `prediction`.

    `prediction` is a class index. `score` is f for one output, else the winning class's score.
    """

    prediction: Tensor
    score: Tensor
    radius: Tensor
    norm: str

    @staticmethod
    def join(parts: Sequence["Certificate"]) -> "Certificate":
        columns = zip(*((part.prediction, part.score, part.radius) for part in parts), strict=True)
        prediction, score, radius = map(torch.cat, columns)
        return Certificate(prediction, score, radius, parts[0].norm)


def certify(network: nn.Module, x: Any) -> Certificate:
    """The prediction of `freeze(network)` for each sample of the batch `x`, and its proven radius.

    The proof is about those weights in exact arithmetic, which `freeze(network).double()` follows. A
    copy that runs in float32 or less rounds its scores, and can differ that close to the boundary.
    """
    x = _as_tensor(x)
    return Certifier(network, x.shape[1:])(x)


class Certifier:
    """Freezes and bounds a network once, then certifies any number of batches, on the CPU in float64."""

    def __init__(self, network: nn.Module, input_shape: Sequence[int]) -> None:
        self.input_shape = tuple(input_shape)
        self.bounds = [b for b in layer_bounds(network, input_shape) if type(b.layer) is not nn.Identity]
        self.layers = nn.Sequential(*(bound.layer for bound in self.bounds))
        self.bound = product_bound(self.bounds)
        self.outputs = _count_scores(self.bounds)
        self.norm = "wasserstein" if type(self.layers[0]) is MassEmbedding else "l2"
        self.gap_bounds = _gap_bounds(self.bounds, self.outputs)
        widest = max(math.prod(shape) for b in self.bounds for shape in (b.input_shape, b.output_shape))
        self._batch_size = max(1, _VALUES_AT_ONCE // widest)

    def __call__(self, x: Any) -> Certificate:
        x = _as_tensor(x)
        if tuple(x.shape[1:]) != self.input_shape:
            raise InputError(
                f"Samples have the shape {tuple(x.shape[1:])}; the model takes {self.input_shape}."
            )
        parts = []
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            for index, batch in enumerate(x.split(self._batch_size)):
                batch = batch.to("cpu").double()
                _refuse_non_finite(batch, index * self._batch_size, "holds a NaN or an infinity")
                scores, prediction, radius = self.evaluate(batch)
                _refuse_non_finite(scores, index * self._batch_size, "overflows the network")
                score = scores.amax(1).to(x.device)
                parts.append(Certificate(prediction.to(x.device), score, radius.to(x.device), self.norm))
        return Certificate.join(parts)

    def evaluate(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Scores (N, outputs), predictions and radii of a float64 batch. Tensor code alone, for tracing."""
        # `error` bounds the distance between the computed values and those of exact arithmetic.
        # It starts as NaN for a sample that is not finite, which then gets the radius 0.
        error = _norms(x) * 0
        if isinstance(first := self.layers[0], MassEmbedding):
            error = error.masked_fill(~first.covers(x), math.nan)
        for layer, bound in zip(self.layers, self.bounds, strict=True):
            if bound.error_slope:
                error = error * bound.lipschitz + bound.error_slope * _norms(x) + bound.error_offset + TINY
            elif bound.error_offset:
                error = error * bound.lipschitz + bound.error_offset
            x = layer(x)
        scores = x.reshape(x.shape[0], self.outputs)
        if self.outputs == 1:
            prediction = (scores[:, 0] > 0).long()
            radius = (scores[:, 0].abs() - 2 * error) / self.gap_bounds[0]
        else:
            prediction = scores.argmax(1)
            gaps = scores.amax(1, keepdim=True) - scores - 4 * error[:, None]
            is_winner = torch.arange(self.outputs, device=x.device) == prediction[:, None]
            radius = (gaps / self.gap_bounds[prediction]).masked_fill(is_winner, math.inf).amin(1)
        return scores, prediction, torch.where((radius > 0) & (error >= 0), radius, torch.zeros_like(radius))


def _gap_bounds(bounds: list[LayerBound], outputs: int) -> Tensor:
    """The Lipschitz constant of the one score or, for each pair of classes, of their scores' difference."""
    head = bounds[-1].layer
    if outputs > 1 and type(head) is nn.Linear and math.prod(bounds[-1].input_shape) == head.in_features:
        distances = torch.cdist(head.weight, head.weight, compute_mode="donot_use_mm_for_euclid_dist")
        constants = product_bound(bounds[:-1]) * (distances * (1 + head.in_features * EPSILON) + TINY)
    else:
        shape, scale = ((1,), 1.0) if outputs == 1 else ((outputs, outputs), math.sqrt(2))
        constants = torch.full(shape, scale * product_bound(bounds), dtype=torch.float64, device="cpu")
    # Enough to round the final subtraction and division down as well.
    return constants * (1 + 16 * EPSILON)


def _count_scores(bounds: list[LayerBound]) -> int:
    if not bounds or sum(size > 1 for size in bounds[-1].output_shape) > 1:
        raise ValueError("certify needs a network that ends in one score, or in one score for each class")
    outputs = math.prod(bounds[-1].output_shape)
    after_last_bias = itertools.takewhile(lambda b: not hasattr(b.layer, "bias"), reversed(bounds))
    if outputs == 1 and any(type(b.layer) is nn.Sigmoid for b in after_last_bias):
        raise ValueError("one score decides by its sign, which a final Sigmoid hides; leave the Sigmoid out")
    return outputs


def _norms(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x.flatten(1), dim=1)


def _as_tensor(x: Any) -> Tensor:
    # A list would otherwise be rounded to float32, and the proof would be about another point.
    x = x.detach() if isinstance(x, Tensor) else torch.tensor(x, dtype=torch.float64)
    if x.ndim < 2 or x.is_complex():
        raise InputError(f"Give a batch of real samples, of shape (N, ...), not {x.dtype} {tuple(x.shape)}.")
    return x


def _refuse_non_finite(batch: Tensor, start: int, fault: str) -> None:
    if not batch.sum().isfinite():
        bad = (~batch.flatten(1).isfinite().all(1)).nonzero()
        if len(bad):
            raise InputError(f"Sample {start + int(bad[0])} {fault}, so it has no radius.")

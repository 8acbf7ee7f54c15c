"""From scores and bounds to radii."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hkr import ops
from hkr.certificates.bounds import GraphBounds
from hkr.errors import InputError
from hkr.graph import INPUT, Graph
from hkr.graph.freezing import freeze_on_cpu
from hkr.ops.norms import EPSILON, TINY

# Larger batches make float64 convolutions spend their time mapping memory.
_VALUES_AT_ONCE = {"cpu": 1 << 18, "cuda": 1 << 25}
_OF_ONE_SIGN = ops.smooth.Sigmoid, ops.smooth.Hardsigmoid, ops.smooth.LogSigmoid, ops.softmax.Normalising


@dataclass(frozen=True)
class Certificate:
    """No input nearer than `radius` to a sample, in `norm`, gets another `prediction`.

    `prediction` is a class index. `score` is f for one output, else the winning class's among `scores`,
    which are (N, outputs).
    """

    prediction: Tensor
    score: Tensor
    radius: Tensor
    norm: str
    scores: Tensor = field(kw_only=True, repr=False)

    @staticmethod
    def join(parts: Sequence["Certificate"]) -> "Certificate":
        columns = zip(
            *((part.prediction, part.score, part.radius, part.scores) for part in parts), strict=True
        )
        prediction, score, radius, scores = map(torch.cat, columns)
        return Certificate(prediction, score, radius, parts[0].norm, scores=scores)


def certify(network: nn.Module, x: Any, *, device: Any = "cpu") -> Certificate:
    """The prediction of `freeze(network)` for each sample, and its proven radius.

    The proof is about the frozen graph in exact arithmetic, which `freeze(network).double()` follows. A copy
    that runs in float32 or less rounds its scores, and can differ that close to the boundary. The graph is
    compared with `network` on `x`, and refused if they differ by more.

    Args:
        network: Any module that `hkr.freeze` takes, with one score for each class, or one for two classes
            whose sign decides. A final softmax is left out, which changes no prediction.
        x: A batch (N, ...), as a tensor, an array or a data frame of numbers.
        device: Of the float64 forward pass: "cpu" or a CUDA device.

    Example:
        >>> result = hkr.certify(net, x)
        >>> certified_accuracy = ((result.prediction == y) & (result.radius > 0.5)).float().mean()
    """
    x = _as_tensor(x)
    return Certifier(network, x.shape[1:], device=device, samples=x)(x)


class Certifier:
    """Freezes and bounds a network once, then certifies any number of batches in float64.

    `graph` gives the scores, and `bound` is its Lipschitz bound. The arguments are those of `certify` and
    `freeze`.
    """

    def __init__(
        self,
        network: nn.Module,
        input_shape: Sequence[int],
        *,
        device: Any = "cpu",
        samples: Tensor | None = None,
    ) -> None:
        self.input_shape, self.device = tuple(input_shape), torch.device(device)
        if self.device.type not in _VALUES_AT_ONCE:
            raise InputError(f"Certificates need float64, on the CPU or a CUDA device, not on {device}.")
        graph = without_softmax(freeze_on_cpu(network, input_shape, samples), self.input_shape)
        bounds = GraphBounds(graph, input_shape)
        self.outputs = _count_scores(bounds)
        gains = bounds.gains(len(graph))
        self.bound, self._embedding = gains[INPUT], bounds.embedding
        self.norm = "l2" if self._embedding is None else "wasserstein"
        self.gap_bounds = _gap_bounds(bounds, self.outputs).to(self.device)
        # Each node's rounding error, times the most that the rest of the graph can enlarge it.
        self._error_slopes = [gains[i] * c.error_slope for i, c in enumerate(bounds.constants, start=1)]
        self._error_offset = sum(
            gains[i] * (c.error_offset + TINY) for i, c in enumerate(bounds.constants, 1)
        )
        self._batch_size = max(1, _VALUES_AT_ONCE[self.device.type] // max(map(math.prod, bounds.shapes)))
        self.graph, self._classes = graph.to(self.device), torch.arange(self.outputs, device=self.device)

    def __call__(self, x: Any) -> Certificate:
        x = _as_tensor(x)
        if tuple(x.shape[1:]) != self.input_shape:
            raise InputError(
                f"Samples have the shape {tuple(x.shape[1:])}; the model takes {self.input_shape}."
            )
        parts, home = [], "cpu" if x.is_mps else x.device
        # The bound on rounding is for plain sums, and cuDNN may choose an FFT or Winograd convolution.
        plain_sums = (
            torch.backends.cudnn.flags(enabled=False) if self.device.type == "cuda" else nullcontext()
        )
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False), plain_sums:
            for index, batch in enumerate(x.split(self._batch_size)):
                batch = batch.to(self.device).double()
                _refuse_non_finite(batch, index * self._batch_size, "holds a NaN or an infinity")
                scores, prediction, radius = self.evaluate(batch)
                _refuse_non_finite(scores, index * self._batch_size, "overflows the network")
                scores, prediction, radius = scores.to(home), prediction.to(home), radius.to(home)
                parts.append(Certificate(prediction, scores.amax(1), radius, self.norm, scores=scores))
        return Certificate.join(parts)

    def evaluate(self, x: Tensor, portable: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        """Scores (N, outputs), predictions and radii of a float64 batch. Tensor code alone, for exporting."""
        scores, error = self.scores_and_error(x, portable)
        if self.outputs == 1:
            prediction = (scores[:, 0] > 0).long()
            radius = (scores[:, 0].abs() - 2 * error) / self.gap_bounds[0]
        else:
            prediction = scores.argmax(1)
            gaps = scores.amax(1, keepdim=True) - scores - 4 * error[:, None]
            is_winner = self._classes == prediction[:, None]
            radius = (gaps / self.gap_bounds[prediction]).masked_fill(is_winner, math.inf).amin(1)
        return scores, prediction, torch.where((radius > 0) & (error >= 0), radius, torch.zeros_like(radius))

    def scores_and_error(self, x: Tensor, portable: bool = False) -> tuple[Tensor, Tensor]:
        """The computed scores, and for each sample a bound on their distance from those of exact arithmetic.

        The bound is NaN for a sample that is not finite, or that the proof does not cover.
        """
        error = _norms(x) * 0 + self._error_offset
        if self._embedding is not None:
            error = error.masked_fill(~self._embedding.covers(x), math.nan)
        for slope, (inputs, x) in zip(self._error_slopes, self.graph.steps(x, portable), strict=True):  # noqa: B007, B020
            for values in inputs if slope else ():
                error = error + slope * _norms(values)
        return x.reshape(x.shape[0], self.outputs), error


def without_softmax(graph: Graph, input_shape: ops.Shape) -> Graph:
    """A final softmax over the classes keeps their order, and the gaps before it prove more."""
    if len(graph) > 1 and isinstance(last := graph[-1], ops.softmax.Normalising):
        shape = graph.shapes(input_shape)[-1]
        if shape[last.axis(shape) - 1] > 1:
            return Graph(graph.nodes[:-1], graph.input_shape).eval()
    return graph


def _gap_bounds(bounds: GraphBounds, outputs: int) -> Tensor:
    """The Lipschitz constant of the one score or, for each pair of classes, of their scores' difference."""
    last = len(bounds.graph)
    while last > 1 and isinstance(bounds.graph[last - 1], ops.Reshaping | ops.Shift):
        last -= 1
    head, (body, *_), _ = bounds.graph.nodes[last - 1]
    if outputs > 1 and isinstance(head, ops.Linear) and head.out_features == outputs:
        distances = torch.cdist(head.weight, head.weight, compute_mode="donot_use_mm_for_euclid_dist")
        constants = bounds.up_to(body) * (distances * (1 + head.in_features * EPSILON) + TINY)
    else:
        shape, scale = ((1,), 1.0) if outputs == 1 else ((outputs, outputs), math.sqrt(2))
        constants = torch.full(
            shape, scale * bounds.up_to(len(bounds.graph)), dtype=torch.float64, device="cpu"
        )
    # Enough to round the final subtraction and division down as well.
    return constants * (1 + 16 * EPSILON)


def _count_scores(bounds: GraphBounds) -> int:
    if not len(bounds.graph) or sum(size > 1 for size in bounds.shapes[-1]) > 1:
        raise ops.NotCertifiable("certify needs a network that ends in one score, or in one for each class")
    outputs = math.prod(bounds.shapes[-1])
    for operation in reversed(list(bounds.graph)) if outputs == 1 else ():
        if isinstance(operation, ops.Affine | ops.Shift | ops.Sum):
            break
        if isinstance(operation, _OF_ONE_SIGN):
            raise ops.NotCertifiable(
                f"One score decides by its sign, which a final {type(operation).__name__} hides; leave it out"
            )
    return outputs


def _norms(x: Tensor) -> Tensor:
    return torch.linalg.vector_norm(x.flatten(1) if x.ndim > 1 else x[:, None], dim=1)


def _as_tensor(x: Any) -> Tensor:
    # A list would otherwise be rounded to float32, and the proof would be about another point.
    x = x.detach() if isinstance(x, Tensor) else torch.tensor(np.asarray(x, dtype=np.float64))
    if x.ndim < 2 or x.is_complex():
        raise InputError(f"Give a batch of real samples, of shape (N, ...), not {x.dtype} {tuple(x.shape)}.")
    return x


def _refuse_non_finite(batch: Tensor, start: int, fault: str) -> None:
    if not batch.sum().isfinite():
        bad = (~batch.flatten(1).isfinite().all(1)).nonzero()
        if len(bad):
            raise InputError(f"Sample {start + int(bad[0])} {fault}, so it has no radius.")

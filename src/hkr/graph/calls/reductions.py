"""Sums, norms, extremes and sorting along axes."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hkr import ops
from hkr.graph.calls.table import handles
from hkr.graph.values import BATCH, MIXING, Selection, Squares, Unbounded, constant
from hkr.ops.unit_pooling import GlobalAvgPool, GlobalL2Pool


def _axes(input: Selection, dim: Any) -> list[int]:
    rank, dims = len(input.shape), [dim] if isinstance(dim, int) else list(dim or ())
    axes = sorted(axis % rank for axis in dims or range(rank))
    if input.shape[0] % BATCH or axes[0] == 0:
        raise ValueError(f"{MIXING}; if a layer does so only in training, call .eval() on the network first")
    return axes


def _runs(codes: Tensor, axes: Sequence[int]) -> Tensor:
    """As (samples, runs, values of a run), with `axes` along the run."""
    moved = codes.movedim(tuple(axes), tuple(range(-len(axes), 0)))
    return moved.reshape(BATCH, -1, math.prod(codes.shape[axis] for axis in axes))


def _from_runs(runs: Tensor, shape: Sequence[int], axes: Sequence[int]) -> Tensor:
    order = [axis for axis in range(len(shape)) if axis not in axes] + list(axes)
    return runs.reshape([shape[axis] for axis in order]).movedim(tuple(range(-len(axes), 0)), tuple(axes))


def _reduced(result: Selection, input: Selection, axes: Sequence[int], keepdim: bool) -> Selection:
    shape = [1 if axis in axes else n for axis, n in enumerate(input.shape) if keepdim or axis not in axes]
    return result.moved(lambda codes: codes.reshape(shape))


def along_last_axis(operation: ops.Operation, input: Selection, axes: Sequence[int]) -> Selection:
    result = input.moved(lambda codes: _runs(codes, axes)).through(operation)
    return result.moved(lambda runs: _from_runs(runs, input.shape, axes))


def stacked(first: Selection, second: Selection | None) -> Selection:
    """Along a new last axis. None stands for zeros."""
    codes = torch.broadcast_tensors(
        first.codes, first.codes.new_zeros(()) if second is None else second.codes
    )
    return Selection(first.trace, torch.stack(codes, -1))


def _total(input: Any, dim: Any, keepdim: bool, power: float) -> Any:
    """The sum over `dim`, times the number of terms to `power`."""
    values = input.roots if isinstance(input, Squares) else input
    axes = _axes(values, dim)
    runs = values.moved(lambda codes: _runs(codes, axes))
    if isinstance(input, Squares):
        roots = runs.through(GlobalL2Pool()).through(ops.Scale(runs.shape[2] ** (power / 2)))
        return Squares(input.refusal, _reduced(roots, values, axes, keepdim))
    totals = runs.through(GlobalAvgPool()).through(ops.Scale(runs.shape[2] ** (power + 0.5)))
    return _reduced(totals, values, axes, keepdim)


@handles("sum", takes=Selection | Squares)
def total(input: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    return _total(input, dim, keepdim, power=0)


@handles("mean", takes=Selection | Squares)
def mean(input: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    means = _total(input, dim, keepdim, power=-1)
    if isinstance(input, Selection):
        axes = _axes(input, dim)
        input.trace.means.append((input, axes, _reduced(means, input, axes, True).codes.expand(input.shape)))
    return means


@handles("norm")
def norm(input: Selection, p: Any = 2, dim: Any = None, keepdim: bool = False, **_: Any) -> Selection:
    if p not in (None, "fro", 2):
        raise ValueError(f"only the L2 norm is bounded, not p={p}")
    axes = _axes(input, dim)
    return _reduced(
        input.moved(lambda codes: _runs(codes, axes)).through(GlobalL2Pool()), input, axes, keepdim
    )


@handles("linalg_vector_norm")
def vector_norm(x: Selection, ord: Any = 2, dim: Any = None, keepdim: bool = False, **_: Any) -> Selection:
    return norm(x, ord, dim, keepdim)


@handles("linalg_norm")
def any_norm(x: Selection, ord: Any = None, dim: Any = None, keepdim: bool = False, **_: Any) -> Selection:
    return norm(x, "spectral" if ord == 2 and len(_axes(x, dim)) > 1 else ord, dim, keepdim)


def _sorted(input: Selection, axes: Sequence[int]) -> Selection:
    """As runs. The smallest and the largest of the same values share one sort, so they count once."""
    runs = _runs(input.codes, axes).sort(-1).values
    key = (runs.shape, runs.numpy().tobytes())
    if key not in input.trace.shared:
        flat = Selection(input.trace, runs.flatten(1))
        input.trace.shared[key] = flat.through(ops.GroupSort(runs.shape[2])).moved(
            lambda c: c.view(runs.shape)
        )
    return input.trace.shared[key]


def _positions(input: Selection) -> Unbounded:
    return Unbounded(f"{input.trace.call}: the positions of values have no bound")


@handles("sort")
def sort(input: Selection, dim: int = -1, descending: bool = False, *, stable: Any = None) -> Any:
    axes = _axes(input, dim)
    runs = _sorted(input, axes).moved(lambda codes: codes.flip(-1) if descending else codes)
    return runs.moved(lambda codes: _from_runs(codes, input.shape, axes)), _positions(input)


def _extreme(rank: int, input: Selection, dim: Any = None, keepdim: bool = False) -> Selection:
    axes = _axes(input, dim)
    return _reduced(_sorted(input, axes).moved(lambda codes: codes[..., rank]), input, axes, keepdim)


def _extreme_of_two(rank: int, input: Any, other: Any) -> Selection:
    input, other = (input, other) if isinstance(input, Selection) else (other, input)
    if isinstance(other, Selection):
        return _extreme(rank, stacked(input, other), -1)
    limits = constant(other).double()
    if limits.numel() == 0 or limits.min() != limits.max():
        raise ValueError("its limit must be one number")
    return input.through(ops.Clamp(*(float(limits.max()), None)[:: -1 if rank == 0 else 1]))


def _register_extreme(name: str, rank: int) -> None:
    @handles(name)
    def either(input: Any, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
        if other is not None or isinstance(dim, Selection | Tensor):
            return _extreme_of_two(rank, input, dim if other is None else other)
        return _extreme(rank, input, dim, keepdim), _positions(input)

    handles(f"a{name}")(lambda input, dim=(), keepdim=False: _extreme(rank, input, dim, keepdim))
    handles(f"{name}imum")(lambda input, other: _extreme_of_two(rank, input, other))


_register_extreme("min", 0)
_register_extreme("max", -1)


@handles("aminmax")
def both_extremes(input: Selection, *, dim: Any = None, keepdim: bool = False) -> Any:
    return _extreme(0, input, dim, keepdim), _extreme(-1, input, dim, keepdim)

"""Sums, products with constants, and the squares that lead to a norm."""

from typing import Any

import torch
from torch import Tensor

from hkr import ops
from hkr.graph.calls.reductions import along_last_axis, norm, stacked
from hkr.graph.calls.table import handles
from hkr.graph.values import BATCH, MIXING, Selection, Squares, constant

_NO_ROOT = "a square, or product of a value with itself, is bounded only in a sum under a square root"


@handles("add", "radd", "iadd", takes=Selection | Squares)
def add(input: Any, other: Any, *, alpha: float = 1) -> Any:
    other = other if alpha == 1 else multiply(other, alpha)
    if isinstance(input, Squares) or isinstance(other, Squares):
        return _add_squares(*((input, other) if isinstance(input, Squares) else (other, input)))
    if not isinstance(input, Selection):
        return add(other, input)
    if not isinstance(other, Selection):
        return _with_constant(ops.Shift, input, constant(other), neutral=0)
    first, second = _broadcast(input, other.shape), _broadcast(other, input.shape)
    return first.through(ops.Sum(), second)


@handles("sub", "subtract", "isub")
def subtract(input: Any, other: Any, *, alpha: float = 1) -> Any:
    if isinstance(input, Selection) and isinstance(other, Selection) and alpha == 1:
        subtracted = _broadcast(other, input.shape).codes
        for source, dims, means in input.trace.means:
            if torch.equal(source.codes, input.codes) and torch.equal(means, subtracted):
                return along_last_axis(ops.Centre(), input, dims)
    return add(input, other, alpha=-alpha)


@handles("rsub")
def subtract_from(input: Any, other: Any) -> Any:
    return subtract(other, input)


@handles("neg", "negative")
def negate(input: Selection) -> Any:
    return multiply(input, -1)


@handles("mul", "multiply", "rmul", "imul", takes=Selection | Squares)
def multiply(input: Any, other: Any) -> Any:
    if (
        isinstance(input, Selection)
        and isinstance(other, Selection)
        and torch.equal(input.codes, other.codes)
    ):
        return power(input, 2)
    if not isinstance(input, Selection | Squares):
        return (
            multiply(other, input)
            if isinstance(other, Selection | Squares)
            else constant(input).double() * other
        )
    if isinstance(input, Squares):
        return Squares(input.refusal, multiply(input.roots, _root(other)))
    return _with_constant(ops.Scale, input, constant(other), neutral=1)


@handles("div", "divide", "true_divide", "truediv", "idiv", "itruediv", takes=Selection | Squares)
def divide(input: Any, other: Any, *, rounding_mode: str | None = None) -> Any:
    if isinstance(other, Selection | Squares) or rounding_mode:
        raise ValueError("it rounds" if rounding_mode else "it divides by a value that depends on the input")
    return multiply(input, 1 / constant(other).double())


@handles("lerp")
def interpolate_linearly(input: Any, end: Any, weight: Any) -> Any:
    return add(multiply(input, 1 - constant(weight).double()), multiply(end, weight))


@handles("pow", "ipow", takes=Selection | Squares)
def power(input: Any, exponent: Any) -> Any:
    exponent = float(constant(exponent))
    if exponent == 1:
        return input
    if exponent == 2 and isinstance(input, Selection):
        return Squares(f"{input.trace.call}: {_NO_ROOT}", input)
    if exponent == 0.5 and isinstance(input, Squares):
        return input.roots.through(ops.Abs())
    raise ValueError(f"the power {exponent:g} has no bound here")


@handles("square")
def square(input: Selection) -> Any:
    return power(input, 2)


@handles("sqrt", takes=Selection | Squares)
def square_root(input: Any) -> Any:
    return power(input, 0.5)


def _add_squares(squares: Squares, other: Any) -> Squares:
    if isinstance(other, Selection):
        raise ValueError(_NO_ROOT)
    if isinstance(other, Squares):
        terms = stacked(squares.roots, other.roots)
    else:
        root = _root(other)
        roots = _broadcast(squares.roots, root.shape)
        terms = add(stacked(roots, None), torch.stack([torch.zeros_like(root), root], -1))
    return Squares(squares.refusal, norm(terms, dim=-1))


def _root(value: Any) -> Tensor:
    if (constant(value) < 0).any():
        raise ValueError(_NO_ROOT)
    return constant(value).double().sqrt()


def _broadcast(value: Selection, shape: Any) -> Selection:
    wanted = tuple(
        torch.broadcast_tensors(*(torch.empty(()).expand(s) for s in (value.shape, shape)))[0].shape
    )
    return value if wanted == value.shape else value.moved(lambda codes: codes.expand(wanted))


def _with_constant(kind: Any, input: Selection, values: Tensor, neutral: float) -> Selection:
    input = _broadcast(input, values.shape)
    if (values == neutral).all():
        return input
    values = values.reshape(*[1] * (len(input.shape) - values.ndim), *values.shape)
    for axis in range(values.ndim):
        if (values == values.narrow(axis, 0, 1)).all():
            values = values.narrow(axis, 0, 1)
    if len(values) == BATCH:
        raise ValueError(f"{MIXING}: its constant differs between them")
    return input.through(kind(values[0].clone()))

"""Which side of a box to cut. No proof depends on it."""

import torch
from torch import Tensor

from hkr.certificates.boxes.relaxation import Relaxation
from hkr.graph import INPUT


def influence(relaxation: Relaxation, weights: Tensor, rows: Tensor) -> Tensor:
    """(Q, inputs): each side's share of what the relaxation loses on weights·scores in the boxes `rows`.

    Each bend's loss goes back to the sides in proportion to what they add to the width of its range.
    """
    steps, reaches = relaxation.circuit.steps, relaxation.reaches
    signed, losses = {len(steps): weights}, {len(steps): torch.zeros_like(weights)}
    for place in range(len(steps), INPUT, -1):
        if place not in signed:
            continue
        step, weights, loss = steps[place - 1], signed.pop(place), losses.pop(place)
        widths = [(reaches[source].high - reaches[source].low)[rows] for source in step.sources]
        if step.linear_part:
            parts = step.adjoint(weights)
            with torch.enable_grad():
                total = step.run(step.linear_part[1], *(width.requires_grad_() for width in widths))
                total = (total * (loss / total.detach()).nan_to_num(0, 0, 0)).sum()
            rates = torch.autograd.grad(total, widths)
            shares = [rate * width for rate, width in zip(rates, widths, strict=True)]
        elif place in relaxation.bends:
            bend, shape = relaxation.bends[place], (len(rows), -1, widths[0].shape[1])
            parts = [(weights.view(shape) * bend.chord[rows]).sum(1)]
            shares = [(loss.view(shape) + weights.view(shape).abs() * bend.bulge[rows]).sum(1)]
        else:
            lost = loss.sum(1) + weights.norm(dim=1) * reaches[place].radius[rows]
            parts, shares = [torch.zeros_like(widths[0])], [lost[:, None] * _fractions(widths[0].square())]
        for source, part, share in zip(step.sources, parts, shares, strict=True):
            signed[source], losses[source] = signed.get(source, 0) + part, losses.get(source, 0) + share
    sides = (relaxation.boxes.upper - relaxation.boxes.lower)[rows]
    for group in relaxation.boxes.groups:
        # Cutting a number gains little while the categories beside it stay open.
        losses[INPUT][:, group] *= sides[:, group].sum(1, keepdim=True).sqrt()
    # The lengths of the sides decide where nothing is lost, or where the loss is not finite.
    return _fractions(_fractions(losses[INPUT] * (sides > 0)) + 1e-3 * _fractions(sides))


def _fractions(values: Tensor) -> Tensor:
    return (values / values.sum(1, keepdim=True)).nan_to_num(0, 0, 0)

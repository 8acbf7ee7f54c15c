"""The gradient loop that both Wasserstein attacks share. They differ in how a gradient moves the plan."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from hkr.attacks.scores import Classifier, as_logits, checked_labels, margins
from hkr.attacks.target import as_batch, prepare, untouched
from hkr.errors import InputError
from hkr.space import Bounds
from hkr.transport.ball import PIXELS, Ball, TransportPlan, batch_first, batch_last

Step = Callable[[Ball, TransportPlan | None, Tensor, float], TransportPlan]
"""The next plan, from the last one, a gradient scaled into [−1, 1] and the step size."""

_SHARPNESS = 4.0
_CHECK_EVERY = 4  # steps; a check costs a repair and a forward pass


def search(
    step: Step,
    model: Classifier,
    x: Any,
    y: Any,
    eps: float | Tensor,
    bounds: Bounds,
    window: int | None,
    steps: int,
    early_stop: bool,
    step_size: float,
) -> Tensor:
    """Check the arguments, and attack with the model in eval mode."""
    if steps < 1:
        raise InputError(f"steps must be at least 1, not {steps}.")
    if not 0 < step_size < math.inf:
        raise InputError(f"step_size must be a positive number, not {step_size}.")
    with untouched(model), torch.no_grad():
        ball = Ball.around(x := as_batch(model, x), eps, bounds, window)
        if not len(x):
            return batch_first(ball.centre)
        model = prepare(model, x)[0]
        scores = model(x[:2])  # only for the number of classes
        labels = checked_labels(y, scores.new_empty(len(x), *scores.shape[1:]))
        return ascend(step, model, ball, labels, steps, early_stop, step_size)


@torch.no_grad()
def ascend(
    step: Step,
    model: Classifier,
    ball: Ball,
    labels: Tensor,
    steps: int,
    early_stop: bool,
    step_size: float,
) -> Tensor:
    """Take `steps` gradients. Each image returned is the centre or the repair of a plan, so it is valid.

    Only `early_stop` reads anything back from a GPU.
    """
    plan: TransportPlan | None = None
    attacked = batch_first(ball.centre)
    active = torch.arange(len(attacked), device=attacked.device)
    for index in range(steps):
        images = attacked.detach() if plan is None else ball.images(plan.image)
        with torch.enable_grad():
            scores = model(images.requires_grad_())
            (gradient,) = torch.autograd.grad(_loss(scores, labels), images)
        gradient = batch_last(gradient).float().nan_to_num_()

        if early_stop and index % _CHECK_EVERY == 0:
            done = _fooled(scores, labels)
            if plan is not None and done.any():
                # The model saw what the plan roughly delivers. Only its repair counts.
                to_confirm = done.nonzero()[:, 0]
                repaired = ball.select(to_confirm).repair(plan.select(to_confirm))
                done[to_confirm] = _fooled(model(repaired), labels[to_confirm])
                attacked[active[to_confirm]] = repaired
            if done.all():
                return attacked
            if done.any():
                keep = done.logical_not().nonzero()[:, 0]
                active, labels, gradient = active[keep], labels[keep], gradient.index_select(-1, keep)
                ball, plan = ball.select(keep), plan and plan.select(keep)

        largest = gradient.abs().amax(PIXELS).clamp_(min=torch.finfo(torch.float32).tiny)
        with torch.autocast(gradient.device.type, enabled=False):
            plan = step(ball, plan, gradient.div_(largest), step_size)
    assert plan is not None
    return attacked.index_copy_(0, active, ball.repair(plan)) if early_stop else ball.repair(plan)


def _loss(scores: Tensor, labels: Tensor) -> Tensor:
    """logsumexp(wrong logits) − true logit, at a temperature that follows the spread of the logits.

    At a fixed one, the small scores of a Lipschitz network would weigh all wrong classes alike.
    """
    logits, own = as_logits(scores).float(), labels[:, None]
    logits = logits * (_SHARPNESS / logits.detach().std(1, keepdim=True).clamp(min=1e-12))
    return logits.scatter(1, own, -torch.inf).logsumexp(1).sum() - logits.gather(1, own).sum()


def _fooled(scores: Tensor, labels: Tensor) -> Tensor:
    """Whether a wrong class leads by more than another batch size or precision could take back."""
    logits = as_logits(scores)
    return margins(logits, labels) < -1e-4 * logits.abs().amax(1) - 1e-6

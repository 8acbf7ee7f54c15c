"""A user's classifier and samples, in the one form that every attack works on."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hkr.attacks.probabilities import refuse_probabilities, scores_before_squashing
from hkr.attacks.scores import Classifier, as_logits, margins
from hkr.errors import InputError
from hkr.space import Bounds, InputSpace

_PROBES = 8
_LEAST_GRADIENT = 1e-8  # foolbox adds as much to a gradient's norm before it divides by it


class NoGradientWarning(UserWarning):
    """The model gives an attack no gradient to follow, so a failure is no sign of robustness."""


class Target:
    """`model` as a function to scores, from before any final sigmoid or softmax, that has a gradient."""

    def __init__(self, model: Classifier, x: Tensor) -> None:
        self.model, self._weight = model, _first_weight(model)
        self.is_squashed = False
        if len(x):
            self._examine(x[:_PROBES])

    def _examine(self, probes: Tensor) -> None:
        with untouched(self), torch.no_grad():
            try:
                self.is_squashed = scores_before_squashing(self.model, self._cast(probes))[1]
            except RuntimeError as error:
                raise InputError(
                    f"The model fails on {probes.dtype} samples of shape {tuple(probes.shape[1:])}: {error}"
                ) from error
        scores, gradient = self._gradient(probes)
        if not _is_usable(gradient).any():
            message = (
                "The model's gradient is zero or not finite, as after rounding its input, so no gradient "
                "attack can work. A sample that is not fooled has no answer: it is not shown to be robust."
            )
            warnings.warn(message, NoGradientWarning, stacklevel=5)
        if not self.is_squashed:
            with untouched(self), torch.no_grad():
                refuse_probabilities(self, probes, scores, gradient)

    def __call__(self, x: Tensor) -> Tensor:
        scores = self._scores(self.model, self._cast(x))
        if x.requires_grad and torch.is_grad_enabled() and not scores.requires_grad:
            # The model cut its input off from autograd, as a cast to integers does.
            return scores + 0 * x.flatten()[:1].sum()
        return scores

    def float64_scores(self, x: Tensor) -> Tensor:
        """The scores in float64, where a prediction does not depend on the batch around it.

        A bare function, or a module that insists on its own precision, runs in that precision.
        """
        with untouched(self), torch.no_grad(), torch.autocast(x.device.type, enabled=False):
            if isinstance(module := self.model, nn.Module):
                tensors = [*module.named_parameters(), *module.named_buffers()]
                with suppress(RuntimeError, TypeError):
                    weights = {name: t.double() for name, t in tensors if t.is_floating_point()}
                    return self._scores(
                        partial(torch.func.functional_call, module, weights), x.double()
                    ).double()
            return self(x).double()

    def has_gradient(self, x: Tensor, among: Tensor) -> Tensor:
        """Which samples of the mask `among` give an attack a direction to start in."""
        usable = among.clone()
        if among.any():
            usable[among] = _is_usable(self._gradient(x[among])[1])
        return usable

    def _gradient(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The scores, and the gradient of the winning class's lead."""
        with untouched(self):
            x = x.detach().clone().requires_grad_()
            logits = as_logits(scores := self(x))
            lead = margins(logits, logits.argmax(dim=1)).sum()
            return scores.detach(), torch.autograd.grad(lead, x, materialize_grads=True)[0]

    def _scores(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        return scores_before_squashing(function, x)[0] if self.is_squashed else function(x)

    def _cast(self, x: Tensor) -> Tensor:
        return x.to(self._weight.dtype) if x.dtype == torch.float64 and self._weight is not None else x


def prepare(model: Classifier, x: Any, bounds: Bounds = None) -> tuple[Target, Tensor, InputSpace]:
    """Check an attack's arguments. `x` may be a tensor, an array, a data frame or nested lists."""
    x = as_batch(model, x)
    (space := InputSpace.of(bounds, x)).check(x)
    return model if isinstance(model, Target) else Target(model, x), x, space


def as_batch(model: Classifier, x: Any) -> Tensor:
    """A floating-point tensor stays as it is. Other samples get the dtype and device of the weights."""
    if not (isinstance(x, Tensor) and x.is_floating_point()):
        try:
            values = x if isinstance(x, Tensor) else torch.from_numpy(np.array(x, np.float64, order="C"))
        except (TypeError, ValueError) as error:
            raise InputError(f"The samples must be numbers, all of one shape: {error}.") from None
        weight = _first_weight(model)
        x = values.float() if weight is None else values.to(weight)
    if x.ndim < 2:
        raise InputError(f"Expected a batch of samples, of shape (N, ...), not {tuple(x.shape)}.")
    return x.detach()


@contextmanager
def untouched(model: Classifier) -> Iterator[None]:
    """Evaluate with input gradients only, and give the model back as it was.

    It also works under `no_grad` and in inference mode. Clone the input inside the block: autograd
    refuses a tensor that was made in inference mode.
    """
    module = _module(model)
    modes = {part: part.training for part in module.modules()}
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    with torch.inference_mode(False), torch.enable_grad():
        try:
            if any(modes.values()):
                module.eval()
            for parameter in trained:
                parameter.requires_grad_(False)
            yield
        finally:
            for parameter in trained:
                parameter.requires_grad_(True)
            for part, training in modes.items():
                part.training = training


def _module(model: Classifier) -> nn.Module:
    """The module behind a classifier. A bare function hides its own, and gets an empty one."""
    model = model.model if isinstance(model, Target) else model
    return model if isinstance(model, nn.Module) else nn.Module()


def _first_weight(model: Classifier) -> Tensor | None:
    module = _module(model)
    return next(filter(torch.is_floating_point, chain(module.parameters(), module.buffers())), None)


def _is_usable(gradient: Tensor) -> Tensor:
    length = gradient.flatten(1).float().norm(dim=1)
    return length.isfinite() & (length > _LEAST_GRADIENT)

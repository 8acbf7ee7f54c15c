"""What every attack needs from a classifier: logits, margins, and input gradients without side effects."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from hkr.errors import InputError
from hkr.losses import class_indices
from hkr.transport.images import Bounds as Bounds

Classifier = Callable[[Tensor], Tensor]


def as_logits(scores: Tensor) -> Tensor:
    """One column a class: a single score f, of shape (N,) or (N, 1), becomes [-f, f]."""
    if scores.ndim not in (1, 2):
        raise InputError(f"The model must return (N,) or (N, classes) scores, not {tuple(scores.shape)}.")
    if scores.ndim == 2 and scores.shape[1] > 1:
        return scores
    score = scores.reshape(len(scores))
    return torch.stack([-score, score], dim=1)


def margins(logits: Tensor, labels: Tensor) -> Tensor:
    """The label's logit minus the best other one: negative where the prediction is wrong."""
    own = labels[:, None]
    return logits.gather(1, own).squeeze(1) - logits.scatter(1, own, -torch.inf).amax(dim=1)


def per_sample(values: Tensor, like: Tensor) -> Tensor:
    """Shape one value a sample so that it broadcasts over the batch `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


@contextmanager
def untouched(model: Classifier) -> Iterator[None]:
    """Evaluate with input gradients only, and give the model back as it was.

    It also works under `no_grad` and in inference mode. Clone the input inside the block: autograd
    refuses a tensor that was made in inference mode.
    """
    modules = list(model.modules()) if isinstance(model, nn.Module) else []
    modes = [module.training for module in modules]
    trained = [p for p in modules[0].parameters() if p.requires_grad] if modules else []
    with torch.inference_mode(False), torch.enable_grad():
        try:
            if modules:
                modules[0].eval()
            for parameter in trained:
                parameter.requires_grad_(False)
            yield
        finally:
            for parameter in trained:
                parameter.requires_grad_(True)
            for module, training in zip(modules, modes, strict=True):
                module.training = training


def float64_scores(model: Classifier, x: Tensor) -> Tensor:
    """The model's scores in float64, where a prediction does not depend on the batch around it."""
    with untouched(model), torch.no_grad(), torch.autocast(x.device.type, enabled=False):
        if not isinstance(model, nn.Module):
            return model(x).double()  # A bare function hides its weights, so it keeps its own precision.
        tensors = [*model.named_parameters(), *model.named_buffers()]
        weights = {name: tensor.double() for name, tensor in tensors if tensor.is_floating_point()}
        return torch.func.functional_call(model, weights, (x.double(),))


def check_inputs(x: Tensor, bounds: Bounds | None) -> None:
    """Refuse what foolbox would answer with an empty assertion, or with NaN."""
    if x.ndim < 2 or not x.is_floating_point():
        raise InputError(
            f"Expected a batch of floating-point samples, not {x.dtype} of shape {tuple(x.shape)}."
        )
    low, high = bounds or (-torch.inf, torch.inf)
    valid = (x.isfinite() & (x >= low) & (x <= high)).flatten(1).all(dim=1)
    if not valid.all():
        index = int(valid.logical_not().nonzero()[0])
        fault = f"lies outside the bounds [{low}, {high}]" if x[index].isfinite().all() else "is not finite"
        raise InputError(f"Sample {index} {fault}.")


def checked_labels(y: Tensor, scores: Tensor) -> Tensor:
    """Class indices, one for each row of `scores`, from indices or from ±1 for one score."""
    labels = class_indices(torch.as_tensor(y), scores.shape[1] if scores.ndim > 1 else 1).reshape(-1)
    if len(labels) != len(scores):
        raise InputError(f"There are {len(scores)} samples but {len(labels)} labels.")
    return labels.to(scores.device, copy=True)

"""A file is written only once it has given the certifier's own answers."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hkr.certificates import Certifier
from hkr.export.formats import Runner
from hkr.space import InputSpace

_PROBES = 16
_TOLERANCE = 1e-11  # of the largest score


class ExportMismatch(RuntimeError):
    """The exported graph does not give the model's answers."""

    def __init__(self, what: str) -> None:
        super().__init__(f"The exported graph's {what} differ from the model's, so no file was written.")


def probes(shape: tuple[int, ...], space: InputSpace) -> Tensor:
    """Random network inputs from dense to sparse, the last one blank."""
    generator = torch.Generator().manual_seed(0)
    noise, keep = torch.rand(2, _PROBES, *shape, generator=generator)
    keep = keep < torch.linspace(1, 0, _PROBES).reshape(-1, *[1] * len(shape))
    return space.low + space.scale * noise * keep if space.is_bounded else (6 * noise - 3) * keep


def check_file(exported: Runner, certifier: Certifier, inputs: Tensor) -> None:
    for batch in (inputs, inputs[:1]):
        check_answers(exported(batch), certifier, batch)
    broken = inputs[:3].clone()
    broken.view(3, -1)[:, -1] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    if exported(broken)[1].any():
        raise ExportMismatch("radii for a NaN or an infinity")


def check_answers(answers: Sequence[Tensor], certifier: Certifier, inputs: Tensor) -> None:
    scores, prediction, radius = certifier.evaluate(inputs.double())
    new_scores, new_radius, new_prediction, *_ = answers
    slack = _TOLERANCE * float(scores.abs().max())
    radius_slack = _TOLERANCE * float(radius.nan_to_num(posinf=0).max())
    agrees = {
        "scores": (new_scores - scores).abs().amax(dim=1) <= slack,
        "predictions": (new_prediction == prediction) | (new_radius == 0),
        "radii": (new_radius <= radius + radius_slack) & (new_radius >= radius * (1 - 1e-6) - radius_slack),
    }
    for name, samples in agrees.items():
        if not samples.all():
            raise ExportMismatch(name)

"""Trace a certifier, and write the file only once it has given the certifier's own answers."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from hkr.certificates import Certifier
from hkr.export.formats import FORMATS, Format, Runner
from hkr.files import atomic_path

if TYPE_CHECKING:
    from hkr.runs import Run

# onnxruntime skips a division by any constant that is 1 in float32, as a tight bound can be. This factor
# outweighs that, and a later cast of the radius to float32.
RADIUS_FACTOR = 1 - 2.0**-22

_PROBES = 16
_TOLERANCE = 1e-11  # of the largest score


class ExportMismatch(RuntimeError):
    """The exported graph does not give the run's answers."""


class _Certifying(nn.Module):
    def __init__(self, certifier: Certifier, portable: bool) -> None:
        super().__init__()
        self.frozen, self.evaluate, self.portable = certifier.graph, certifier.evaluate, portable

    def forward(self, input: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        scores, prediction, radius = self.evaluate(input.double(), self.portable)
        radius = torch.where(_is_float64(input.double()), radius * RADIUS_FACTOR, torch.zeros_like(radius))
        return scores, radius, prediction


def _is_float64(x: Tensor) -> Tensor:
    """Whether a sum and a matrix product keep their last bits. Some runtimes lower the precision unasked.

    The test starts from the input, so that it cannot be worked out beforehand at another precision.
    """
    bit = 2.0**-50
    one = x.flatten(1)[:, :1].abs().add(1).minimum(x.new_ones(()))
    kept = ((one + bit) @ torch.tensor([[1 + bit]], dtype=x.dtype) - one)[:, 0] / bit
    return (kept > 1.5) & (kept < 2.5)


def export_run(run: "Run", path: Path, format: Format) -> None:
    """`export_model` with the run's classes, preprocessing and units as metadata."""
    metadata = {
        "classes": run.classes,
        "preprocessing": run.preprocessing.model_dump(mode="json"),
        "units": run.metrics["units"],
    }
    export_model(run.certifier, path, format, metadata, run.preprocessing.bounds)


def export_model(
    certifier: Certifier,
    path: Path,
    format: Format,
    metadata: Mapping[str, Any] | None = None,
    bounds: tuple[float, float] | None = None,
) -> None:
    """Write a graph from float32 (N, ...) inputs to scores, radius (both float64) and prediction.

    The file holds `metadata` as JSON, with the input shape, norm and bound added. It is first run on probes
    within `bounds`, and if it disagrees with the certifier nothing is written.
    """
    probes = _probes(certifier.input_shape, bounds)
    facts = {"input_shape": certifier.input_shape, "norm": certifier.norm, "lipschitz_bound": certifier.bound}
    with _quiet_exporter():
        batch = ({0: torch.export.Dim.DYNAMIC},)
        module = _Certifying(certifier, FORMATS[format].portable).eval()
        program = torch.export.export(module, (probes[:2].clone(),), dynamic_shapes=batch)
        content = FORMATS[format].encode(program, {**(metadata or {}), **facts})
        _check(FORMATS[format].open(content), certifier, probes)
    with atomic_path(path) as partial:
        partial.write_bytes(content)


def _probes(shape: tuple[int, ...], bounds: tuple[float, float] | None) -> Tensor:
    """Random samples from dense to sparse, the last one blank. The run's own data may be out of reach."""
    generator = torch.Generator().manual_seed(0)
    noise, keep = torch.rand(2, _PROBES, *shape, generator=generator)
    keep = keep < torch.linspace(1, 0, _PROBES).reshape(-1, *[1] * len(shape))
    if bounds is None:
        return (6 * noise - 3) * keep
    return bounds[0] + (bounds[1] - bounds[0]) * noise * keep


def _check(exported: Runner, certifier: Certifier, probes: Tensor) -> None:
    with torch.no_grad():
        for batch in (probes, probes[:1]):
            scores, prediction, radius = certifier.evaluate(batch.double())
            new_scores, new_radius, new_prediction = exported(batch)
            slack = _TOLERANCE * float(scores.abs().max())
            radius_slack = _TOLERANCE * float(radius.nan_to_num(posinf=0).max())
            agrees = {
                "scores": (new_scores - scores).abs().amax(dim=1) <= slack,
                "predictions": (new_prediction == prediction) | (new_radius == 0),
                "radii": (new_radius <= radius + radius_slack)
                & (new_radius >= radius * (1 - 1e-6) - radius_slack),
            }
            for name, samples in agrees.items():
                if not samples.all():
                    raise ExportMismatch(
                        f"The exported graph's {name} differ from the run's, so no file was written."
                    )
        broken = probes[:3].clone()
        broken.view(3, -1)[:, -1] = torch.tensor([torch.nan, torch.inf, -torch.inf])
        if exported(broken)[1].any():
            raise ExportMismatch(
                "The exported graph gives a radius to a NaN or an infinity, so no file was written."
            )


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """torch's exporters warn about their own internals. The check above is what vouches for the file."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)

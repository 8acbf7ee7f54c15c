"""The arguments of a verifier, as tensors on the CPU."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hkr.certificates.boxes.box import Boxes
from hkr.errors import InputError
from hkr.ops import Shape


def checked_samples(x: Any, name: str) -> Tensor:
    """In their own floating type, or else in float64."""
    x = x.detach() if isinstance(x, Tensor) else torch.from_numpy(np.array(x, order="C"))
    if x.ndim < 2 or x.is_complex():
        raise InputError(f"{name} must be real and of shape (N, ...), not {x.dtype} {tuple(x.shape)}.")
    _refuse(~x.flatten(1).isfinite(), f"has a NaN or an infinity in {name}")
    return x if x.is_floating_point() else x.double()


def checked_boxes(lower: Any, upper: Any, groups: Sequence[Sequence[int]], shape: Shape) -> Boxes:
    lower, upper = checked_samples(lower, "lower"), checked_samples(upper, "upper")
    if lower.shape != upper.shape or lower.shape[1:] != shape:
        raise InputError(
            f"lower and upper have the shapes {tuple(lower.shape)} and {tuple(upper.shape)}; "
            f"both must be batches of samples of shape {shape}."
        )
    lower, upper = (ends.cpu().to(torch.float64, copy=True).flatten(1) for ends in (lower, upper))
    _refuse(lower > upper, "has a lower end over its upper end")
    members = [int(index) for group in groups for index in group]
    if len(set(members)) < len(members) or not all(0 <= index < math.prod(shape) for index in members):
        raise InputError(f"groups must be separate lists of inputs from 0 to {math.prod(shape) - 1}.")
    boxes = Boxes(lower, upper, tuple(torch.tensor(list(map(int, group))) for group in groups if len(group)))
    for group in boxes.groups:
        ends = torch.cat([lower[:, group], upper[:, group]], 1)
        _refuse(
            ((ends != 0) & (ends != 1)) | (lower[:, group].sum(1, keepdim=True) > 1),
            "has a group that is not one-hot",
        )
    return boxes.settled()


def checked_classes(classes: Any, boxes: int, count: int) -> Tensor:
    classes = np.array(classes.tolist() if isinstance(classes, Tensor) else classes)
    if classes.shape != (boxes,) or not set(classes.tolist()) <= set(range(count)):
        raise InputError(f"classes must hold one index from 0 to {count - 1} for each of the {boxes} boxes.")
    return torch.from_numpy(classes.astype(np.int64))


def _refuse(is_bad: Tensor, fault: str) -> None:
    if is_bad.any():
        raise InputError(f"Box {int(is_bad.any(1).nonzero()[0])} {fault}.")

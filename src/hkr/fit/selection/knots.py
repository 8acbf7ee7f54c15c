"""Where the curves of a column may bend."""

import numpy as np
import torch
from torch import Tensor


def place_knots(x: Tensor, pieces: int) -> Tensor:
    """(D, pieces + 1) rising values of each column of x, from its least to its largest.

    They are quantiles, in which a value that occurs n times counts √n times: plain ones would all fall
    on the 0 of a column that is mostly 0. A column with few values repeats its last knot.
    """
    knots = np.empty((x.shape[1], pieces + 1), np.float32)
    for row, column in zip(knots, x.numpy().T, strict=True):
        values, counts = np.unique(column, return_counts=True)
        if len(values) > pieces + 1:
            mass = np.sqrt(counts).cumsum()
            inner = np.searchsorted(mass, np.linspace(0, mass[-1], pieces + 1)[1:-1])
            values = values[np.unique([0, *inner, len(values) - 1])]
        row[: len(values)], row[len(values) :] = values, values[-1]
    return torch.from_numpy(knots)

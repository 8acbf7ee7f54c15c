"""The quantities by which a sample is compared with the training data, measured on network inputs."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from hkr.data.preprocessing import ArrayPreprocessing, ImagePreprocessing, Preprocessing
from hkr.data.ranges import Ranges, fit_ranges, ranges_from_moments
from hkr.data.tables.preprocessing import TablePreprocessing

_OF_A_SIGNAL = ("mean", "spread", "lowest value", "highest value")
_OF_AN_IMAGE = ("brightness", "contrast", "border brightness")
# A longer vector, such as a spectrum, is measured as a whole, like a signal of one channel.
_MOST_FEATURES = 4_096


def names(preprocessing: Preprocessing) -> list[str]:
    """A table's numeric columns, a vector's features, or a few statistics of each channel."""
    if isinstance(preprocessing, TablePreprocessing):
        return [feature.name for feature in preprocessing.numeric]
    if _by_feature(preprocessing):
        return [f"feature {index}" for index in range(preprocessing.shape[0])]
    count = preprocessing.shape[0] if len(preprocessing.shape) > 1 else 1
    channels = [f" of channel {index}" for index in range(count)] if count > 1 else [""]
    statistics = _OF_AN_IMAGE if len(preprocessing.shape) == 3 else _OF_A_SIGNAL
    return [statistic + channel for statistic in statistics for channel in channels]


def measure(inputs: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    """(N, quantities) in the user's units, with NaN for an empty cell. Pixels run from 0 to 1."""
    values = measure_tensor(torch.from_numpy(inputs), preprocessing).numpy()
    if isinstance(preprocessing, TablePreprocessing):
        values[~preprocessing.observed(inputs)] = np.nan
    return values


def measure_tensor(inputs: Tensor, preprocessing: Preprocessing) -> Tensor:
    """`measure`, but for empty cells. It is torch code so that a raw export can hold it."""
    offset, scale = (torch.tensor(ends.tolist(), dtype=torch.float64) for ends in _units(preprocessing))
    if _by_feature(preprocessing):
        return _restored(inputs[:, : len(scale)], offset, scale)
    if inputs.ndim == 2:
        inputs, offset, scale = _restored(inputs, offset, scale)[:, None], offset[:1] * 0, scale[:1] ** 0
    flat = inputs.flatten(2)
    if inputs.ndim == 3:
        others = [flat.amin(2), flat.amax(2)]
    else:
        others = [
            torch.cat([inputs[..., 0], inputs[..., -1], inputs[..., 0, :], inputs[..., -1, :]], 2).mean(2)
        ]
    mean = flat.mean(2)
    # Never 0, so that a blank sample counts as squeezed.
    spread = (torch.linalg.vector_norm(flat - mean[..., None], dim=2) / flat.shape[2] ** 0.5 + 1e-9) * scale
    return torch.cat(
        [_restored(mean, offset, scale), spread, *(_restored(o, offset, scale) for o in others)], 1
    )


def unknown_categories(inputs: np.ndarray, table: TablePreprocessing) -> np.ndarray:
    """A mask (N, categorical columns) of the cells that are none of the model's categories."""
    known = [inputs[:, part].any(1) for part in table.category_slices()]
    return ~np.array(known, bool).reshape(len(known), len(inputs)).T


def fit(batches: Iterable[np.ndarray], preprocessing: Preprocessing) -> Ranges:
    """The ranges of these training inputs."""
    if isinstance(preprocessing, TablePreprocessing):
        inputs = np.vstack(list(batches))
        unknown = unknown_categories(inputs[:: 1 + len(inputs) // 5_000], preprocessing)
        shares = zip(preprocessing.categorical, unknown.mean(0), strict=True)
        open_ended = tuple(feature.name for feature, share in shares if share > 0.2)
        return fit_ranges(measure(inputs, preprocessing)).model_copy(update={"open_ended": open_ended})
    values = np.vstack([measure(batch, preprocessing) for batch in batches])
    if _by_feature(preprocessing):
        return fit_ranges(values)
    # A statistic may be the same in every sample. It can still move by as much as a sample's own values do.
    channels = preprocessing.shape[0] if len(preprocessing.shape) > 1 else 1
    spread = np.median(values[:, channels : 2 * channels], axis=0)
    return fit_ranges(values, np.tile(spread, values.shape[1] // channels) / 2)


def from_moments(preprocessing: Preprocessing) -> Ranges | None:
    """What the means and scales allow, for a run that stored no ranges."""
    if isinstance(preprocessing, ImagePreprocessing):
        return None
    mean, scale = _units(preprocessing)
    scale = np.where(scale == 1, np.inf, scale)  # the mark of a constant feature, or of no standardising
    if len(preprocessing.shape) == 1:
        return ranges_from_moments(mean, scale) if _by_feature(preprocessing) else None
    # Only a channel's mean and spread are known to lie near its moments.
    unknown = len(names(preprocessing)) - 2 * len(mean)
    typical_spread = np.where(np.isinf(scale), 0, scale)
    return ranges_from_moments(
        np.concatenate([mean, typical_spread, np.zeros(unknown)]),
        np.concatenate([scale, scale, np.full(unknown, np.inf)]),
    )


def _by_feature(preprocessing: Preprocessing) -> bool:
    is_short_vector = len(preprocessing.shape) == 1 and preprocessing.shape[0] <= _MOST_FEATURES
    return is_short_vector or isinstance(preprocessing, TablePreprocessing)


def _units(preprocessing: Preprocessing) -> tuple[np.ndarray, np.ndarray]:
    """The offset and scale that lead from a network input back to the user's value."""
    if isinstance(preprocessing, TablePreprocessing):
        features = preprocessing.numeric
        return np.array([f.mean for f in features]), np.array([f.scale for f in features])
    if isinstance(preprocessing, ArrayPreprocessing) and preprocessing.scale:
        return np.array(preprocessing.mean), np.array(preprocessing.scale)
    low, high = preprocessing.bounds or (0, 1)
    ones = np.ones(preprocessing.shape[0])
    return ones * -low / (high - low), ones / (high - low)


def _restored(inputs: Tensor, offset: Tensor, scale: Tensor) -> Tensor:
    values = offset + scale * inputs
    return values.masked_fill(values.abs() <= 2.0**-22 * offset.abs(), 0)  # what float32 left of an exact 0

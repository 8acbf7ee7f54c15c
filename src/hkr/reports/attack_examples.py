"""Samples beside their changed versions: the triplets of the paper's Figs. 4 and 5, and their 1-D form."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize

from hkr.reports.canvas import BLUE, GREY, RED, figure, label
from hkr.reports.text import number, printable

# As in the paper: yellow where a pixel got brighter, cyan where it got darker.
_CHANGE = LinearSegmentedColormap.from_list("change", ["#00e5ff", "#101418", "#ffe600"], N=255)
_TILE_INCHES = 1.15
_CAPTION_LIMIT = 18
_SIGNAL_CHANNELS = 4


class Block(NamedTuple):
    """One model's samples before and after, as arrays or tensors, with a caption for each sample."""

    title: str
    source: Any
    changed: Any
    captions: Sequence[str] = ()


def flip_caption(before: str, after: str | None, distance: float | None = None) -> str:
    """The two predictions, on one line if they are short, above the distance."""
    if after is None or after == before:
        return f"{printable(before)}\nnot flipped"
    gap = " " if len(before) + len(after) + 3 <= _CAPTION_LIMIT else "\n"
    names = f"{printable(before)}{gap}→ {printable(after)}"
    return names if distance is None else f"{names}\n{number(distance, 3)}"


def draw_changes(
    path: Path,
    blocks: Sequence[Block],
    bounds: tuple[float, float] | None,
    changed_name: str = "fooled",
    mass: bool = False,
) -> None:
    """Triplets for images, and curves for anything else."""
    if blocks[0].source.ndim == 4:
        draw_triplets(path, blocks, bounds, changed_name, mass)
    else:
        draw_signals(path, blocks, changed_name)


def draw_triplets(
    path: Path,
    blocks: Sequence[tuple],
    bounds: tuple[float, float] | None,
    changed_name: str = "fooled",
    mass: bool = False,
) -> None:
    """Source, changed image and difference, a `Block` for each model, all on one colour scale.

    Of colour images it shows the change of V, the brightest channel, or with `mass` that of their sum.
    """
    models = [Block(*block) for block in blocks]
    pairs = [(_images(block.source), _images(block.changed)) for block in models]
    reduce = np.sum if mass else np.max
    differences = [reduce(changed, axis=1) - reduce(source, axis=1) for source, changed in pairs]
    low, high = _black_and_white(bounds, [source for source, _ in pairs])
    scale = _colour_scale(differences)
    tiles = [
        [_rgb(source, low, high), _rgb(changed, low, high), _coloured(scale, difference)]
        for (source, changed), difference in zip(pairs, differences, strict=True)
    ]
    quantity = "pixel value" if pairs[0][0].shape[1] == 1 else "channel sum" if mass else "V channel"
    names = ["source", changed_name, "mass moved" if mass else "difference"]
    _draw_mosaics(path, models, tiles, names, scale, f"change of {quantity}")


def draw_gradients(path: Path, blocks: Sequence[tuple], bounds: tuple[float, float] | None) -> None:
    """Images above their gradient maps, which each `Block` holds as `changed`, summed over channels."""
    models = [Block(*block) for block in blocks]
    sources = [_images(block.source) for block in models]
    maps = [_images(block.changed).sum(axis=1) for block in models]
    # Each map on its own scale: the gradients of two models can differ a hundredfold.
    maps = [m / np.abs(m).max(axis=(1, 2), keepdims=True).clip(min=1e-30) for m in maps]
    low, high = _black_and_white(bounds, sources)
    scale = ScalarMappable(Normalize(-1, 1), _CHANGE)
    tiles = [[_rgb(s, low, high), _coloured(scale, m)] for s, m in zip(sources, maps, strict=True)]
    _draw_mosaics(path, models, tiles, ["source", "∇f"], scale, "∇f / max |∇f|")


def draw_signals(
    path: Path, blocks: Sequence[Block], changed_name: str = "fooled", is_gradient: bool = False
) -> None:
    """Vectors or signals as curves, a row a sample: before and after, then the difference or gradient."""
    rows = max(len(block.source) for block in blocks)
    with figure(path, (10 * len(blocks), 0.5 + 1.3 * rows)) as drawing:
        grid = drawing.subplots(rows, 2 * len(blocks), squeeze=False, sharex=True)
        for column, block in enumerate(blocks):
            for row, pair in enumerate(zip(block.source, block.changed, strict=True)):
                before, after = (np.atleast_2d(sample)[:_SIGNAL_CHANNELS].T for sample in pair)
                left, right = grid[row, 2 * column : 2 * column + 2]
                left.plot(before, color=GREY, linewidth=1.2)
                if not is_gradient:
                    left.plot(after, color=RED, linewidth=1)
                right.axhline(0, color=GREY, linewidth=0.6)  # or an even shift would show only its rounding
                right.plot(after if is_gradient else after - before, color=BLUE, linewidth=1)
                left.set_ylabel(_caption(block.captions[row]) if block.captions else "", fontsize=8)
            key = "source" if is_gradient else f"source (grey) and {changed_name} (orange)"
            grid[0, 2 * column].set_title(f"{label(block.title, 60)}\n{key}")
            grid[0, 2 * column + 1].set_title(changed_name if is_gradient else "difference")


def _images(batch: Any) -> np.ndarray:
    return np.asarray(batch, dtype=np.float64)


def _black_and_white(bounds: tuple[float, float] | None, images: Sequence[np.ndarray]) -> tuple[float, float]:
    return bounds or tuple(np.quantile(np.concatenate(images), [0.001, 0.999]))


def _rgb(images: np.ndarray, low: float, high: float) -> np.ndarray:
    if images.shape[1] != 3:
        images = images.mean(axis=1, keepdims=True).repeat(3, axis=1)
    return ((images - low) / (high - low or 1)).clip(0, 1).transpose(0, 2, 3, 1)


def _colour_scale(differences: Sequence[np.ndarray]) -> ScalarMappable:
    # A few extreme pixels, or one extreme sample, would otherwise leave all the rest dark.
    limit = max(map(_usual_size, differences)) or 1.0
    return ScalarMappable(Normalize(-limit, limit), _CHANGE)


def _usual_size(maps: np.ndarray) -> float:
    sizes = [np.quantile(np.abs(values[values != 0]), 0.995) for values in maps if values.any()]
    return float(min(max(sizes), 2 * np.median(sizes))) if sizes else 0.0


def _coloured(scale: ScalarMappable, maps: np.ndarray) -> np.ndarray:
    return np.stack([scale.to_rgba(values)[..., :3] for values in maps])


def _caption(text: str) -> str:
    return "\n".join(label(line, _CAPTION_LIMIT) for line in text.split("\n"))


def _draw_mosaics(
    path: Path,
    models: Sequence[Block],
    tiles: Sequence[Sequence[np.ndarray]],
    names: Sequence[str],
    scale: ScalarMappable,
    scale_name: str,
) -> None:
    columns = max(len(rows[0]) for rows in tiles)
    height, width = tiles[0][0].shape[1:3]
    block_inches = len(names) * _TILE_INCHES * float(np.clip(height / width, 0.3, 2)) + 0.75
    with figure(path, (max(columns, 3) * _TILE_INCHES + 1.9, len(models) * block_inches)) as drawing:
        panels = list(drawing.subplots(len(models), squeeze=False)[:, 0])
        for axes, block, rows in zip(panels, models, tiles, strict=True):
            _draw_mosaic(axes, block, np.stack(rows), names)
        drawing.colorbar(scale, ax=panels, label=scale_name, shrink=0.7, aspect=18 * len(models), pad=0.015)


def _draw_mosaic(axes: Axes, block: Block, tiles: np.ndarray, names: Sequence[str]) -> None:
    """All tiles as one picture: an axes for each would take ten times as long."""
    rows, columns, height, width, _ = tiles.shape
    gap = max(1, width // 28)
    padded = np.pad(tiles, [(0, 0), (0, 0), (0, gap), (0, gap), (0, 0)], constant_values=1)
    picture = padded.transpose(0, 2, 1, 3, 4).reshape(rows * (height + gap), columns * (width + gap), 3)
    axes.imshow(picture, interpolation="nearest")
    axes.set_title(label(block.title, 90))
    axes.set_yticks(np.arange(rows) * (height + gap) + (height - 1) / 2, names)
    centres = np.arange(len(block.captions)) * (width + gap) + (width - 1) / 2
    axes.set_xticks(centres, map(_caption, block.captions), fontsize=8)
    axes.tick_params(length=0)
    axes.grid(visible=False)
    axes.spines[:].set_visible(False)

"""The progress bar of the commands that work through samples."""

from collections.abc import Generator, Iterable

from tqdm import tqdm

from hkr.data import Samples


def with_progress(
    chunks: Iterable[Samples], total: int | None, title: str | None = None
) -> Generator[Samples, None, None]:
    """A chunk counts once the next one is asked for, so the bar shows finished work."""
    with tqdm(total=total, desc=title, unit=" samples", disable=None, leave=False) as bar:
        for samples in chunks:
            yield samples
            bar.update(len(samples))

"""What the public image sets share: where they lie, and downloads that arrive whole or not at all."""

import contextlib
import http.client
import os
import shutil
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import filelock
import numpy as np
import platformdirs

from hkr.data.preprocessing import ImagePreprocessing
from hkr.data.samples import Dataset, Samples
from hkr.data.sources import Source
from hkr.data.splits import hold_out
from hkr.errors import InputError
from hkr.files import PARTIAL_PREFIX
from hkr.schema import UserPath

SILENCE_SECONDS = 30


class PublicSource(Source):
    root: UserPath | None = None
    download: bool = True

    @property
    def data_root(self) -> Path:
        default = os.environ.get("HKR_DATA") or platformdirs.user_cache_path("hkr") / "data"
        return self.root or Path(default).expanduser().absolute()

    def fetch(self, download_to: Callable[[Path], object], advice: str) -> None:
        """Download into a scratch root, then move the checked files to the same places under ours."""
        if not self.download:
            raise InputError(advice)
        root, usual_timeout = self.data_root, socket.getdefaulttimeout()
        socket.setdefaulttimeout(SILENCE_SECONDS)  # torchvision would wait for ever on a silent server
        try:
            root.mkdir(parents=True, exist_ok=True)
            with (
                filelock.FileLock(root / ".download.lock"),
                _scratch_folder(root / f"{PARTIAL_PREFIX}download") as scratch,
                contextlib.redirect_stdout(sys.stderr),
            ):
                download_to(scratch)
                for file in [path for path in scratch.rglob("*") if path.is_file()]:
                    target = root / file.relative_to(scratch)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    file.replace(target)
        except (OSError, RuntimeError, http.client.HTTPException) as error:
            cause = str(error).strip().splitlines() or [type(error).__name__]
            raise InputError(f"{advice} The download failed: {cause[-1]}") from None
        finally:
            socket.setdefaulttimeout(usual_timeout)

    def dataset(self, arrays: Sequence[np.ndarray], classes: Sequence[str]) -> Dataset:
        """From training images and labels, then test images and labels. Images are uint8 (N, C, H, W)."""
        images, labels, test_images, test_labels = arrays
        pixels = ImagePreprocessing(shape=images.shape[1:])
        pool = Samples(images, labels, bounds=pixels.bounds)
        train, val = hold_out(labels, min(5_000, len(pool) // 10), self.seed)
        test = Samples(test_images, test_labels, bounds=pixels.bounds)
        return Dataset(pool.subset(train), pool.subset(val), test, tuple(classes), pixels)


@contextlib.contextmanager
def _scratch_folder(path: Path) -> Iterator[Path]:
    shutil.rmtree(path, ignore_errors=True)  # what a killed download left
    path.mkdir()
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)

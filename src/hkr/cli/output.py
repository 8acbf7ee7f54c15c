"""Where a command's result goes. No result replaces an input, or an earlier result before it is whole."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from hkr import replacing
from hkr.errors import InputError
from hkr.runs.folder import is_finished, new_name, refuse_inside_finished


def output_file(
    out: Path | None, stem: str, suffix: str, overwrite: bool, *, inputs: Sequence[Path | None]
) -> Path:
    """`out` if it may be written, and by default a new name under outputs/. Write it with `hkr.files`."""
    if out is None:
        return new_name(stem, suffix)
    if out.exists() and not out.is_file():
        kind = "a folder" if out.is_dir() else "a device or a pipe"
        raise InputError(f"out={out} is {kind}, and the result is a {suffix} file.")
    _refuse_runs(out)
    replacing.refuse_to_replace_inputs(out, [out], inputs)
    if out.exists() and not overwrite:
        raise _exists(out)
    return out.resolve() if out.is_symlink() else out


def output_folder(out: Path | None, stem: str, overwrite: bool, *, inputs: Sequence[Path | None]) -> Path:
    """`out` if a folder of results may be written there, and by default a new name under outputs/."""
    if out is None:
        return new_name(stem)
    if out.exists() and not out.is_dir():
        raise InputError(f"out={out} is a file, and this command writes a folder.")
    _refuse_runs(out)
    replacing.refuse_inside_inputs(out, inputs)
    if replacing.content(out) and not overwrite:
        raise _exists(out)
    return out


@dataclass(frozen=True)
class OutputFolder:
    """A folder in which a command replaces the files named in `results` all at once, and no others."""

    path: Path
    results: Sequence[str]

    @classmethod
    def checked(
        cls, out: Path | None, stem: str, results: Sequence[str], overwrite: bool, inputs: Sequence[Path]
    ) -> Self:
        if out is not None:
            _refuse_runs(out)
            replacing.refuse_to_replace_inputs(out, [out / name for name in results], inputs)
            replacing.finish_publishing(out, results)
        return cls(output_folder(out, stem, overwrite, inputs=inputs), results)

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Yield a folder to write in. Its files move to `path` only if the block succeeds."""
        is_new = not self.path.exists()
        try:
            with replacing.sole_writer(self.path):
                replacing.discard_draft(self.path)
                try:
                    (draft := replacing.draft_folder(self.path)).mkdir(parents=True)
                    yield draft
                    replacing.publish_draft(self.path, self.results)
                finally:
                    replacing.discard_draft(self.path)
        finally:
            if is_new:
                with suppress(OSError):
                    self.path.rmdir()  # succeeds only if nothing was published


def _refuse_runs(out: Path) -> None:
    refuse_inside_finished(out)
    if is_finished(out):
        raise InputError(f"out={out} is a finished run, which no command changes.")


def _exists(out: Path) -> InputError:
    return InputError(f"out={out} already exists. Choose another, or add overwrite=true.")

"""When a verdict was given, by which version, and on exactly which model and data."""

import hashlib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hkr import __version__
from hkr.runs.folder import MODEL, WEIGHTS, checksum


def provenance(folder: Path, data_sha256: str | None, hashed: str) -> dict[str, Any]:
    """Of the run in `folder`. `hashed` says in words what `data_sha256` is the hash of."""
    files = [name for name in (WEIGHTS, MODEL) if (folder / name).is_file()]
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "version": __version__,
        "model_sha256": {name: checksum(folder / name) for name in files},
        "data_sha256": data_sha256,
        "data_hashed": hashed,
    }


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

import numpy as np
import pandas as pd
import pytest
import torch

import hkr.data


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("HKR_CACHE", str(folder))
    return folder


@pytest.fixture
def read_all():
    """`hkr.data.read` with its chunks joined: inputs, ids and label names."""

    def read(raw, preprocessing, classes=(), **options):
        chunks = list(hkr.data.read(raw, preprocessing, classes, hkr.data.ReadOptions(**options)))
        labelled = chunks[0].label_names is not None
        return (
            torch.cat([chunk.inputs() for chunk in chunks]).numpy(),
            [name for chunk in chunks for name in chunk.ids],
            np.concatenate([chunk.label_names for chunk in chunks]).tolist() if labelled else None,
        )

    return read


@pytest.fixture
def load_table(tmp_path):
    """Write a frame, text or bytes, and load the file as a table."""

    def write_and_load(content, name="t.csv", **settings):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return hkr.data.load({"source": "table", "path": tmp_path / name, "label": "outcome", **settings})

    return write_and_load

"""Run each command on tiny data, in the working directory, so that every dependency does its job once."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from hkr.cli.main import main

generator = np.random.default_rng(0)
labels = np.arange(80) % 2
for index, label in enumerate(labels):
    Path(f"images/{label}").mkdir(parents=True, exist_ok=True)
    pixels = generator.integers(0, 128, (8, 8, 3), dtype=np.uint8) + np.uint8(100 * label)
    Image.fromarray(pixels).save(f"images/{label}/{index}.{('ppm', 'png', 'jpg')[index % 3]}")
table = pd.DataFrame({"size": generator.normal(3 * labels), "plan": generator.choice(["é", "b"], 80)})
table.assign(y=labels).to_csv("table.csv", index=False, encoding="cp1252")
table.to_parquet("table.parquet")
table.to_excel("table.xlsx", index=False)

SHORT = "trainer.max_epochs=2 trainer.enable_progress_bar=false"
for command in (
    f"train data=folder data.path=images model=hkr_cnn model.layers=C4-P-D8 out=image-run {SHORT}",
    "certify run=image-run input=images",
    "export run=image-run format=onnx",
    "attack run=image-run attack=wasserstein attack.steps=2 attack.eps=1 samples=4",
    f"train data=table data.path=table.csv data.label=y out=table-run {SHORT}",
    "certify run=table-run input=table.parquet",
    "explain run=table-run input=table.xlsx samples=2",
    "export run=table-run format=pt2",
    "distance a=table.csv b=table.csv steps=2",
):
    if main(command.split()):
        raise SystemExit(f"Failed: hkr {command}")

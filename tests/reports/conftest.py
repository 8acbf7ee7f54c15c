import json

import numpy as np
import pytest
import yaml

from hkr.files import write_columns


@pytest.fixture
def make_results(tmp_path):
    """Write the result files of a run with made-up predictions, and return their folder."""

    def make(name="run", classes=("a", "b"), samples=60, scale=1.0, plane=False, **changes):
        folder = tmp_path / name
        random = np.random.default_rng(0)
        names, ids = np.array(list(classes)), np.arange(samples)
        labels = ids % len(classes)
        predicted = np.where(ids % 10 == 9, (labels + 1) % len(classes), labels)
        radius = scale * random.gamma(6, 1, samples)
        score = np.where(predicted == 0, -1, 1) * radius
        proved = radius * (predicted == labels)
        for table, shrink in (("predictions", 1), ("baseline", 0.6 / scale)):
            columns = {"id": ids, "label": names[labels], "prediction": names[predicted], "score": score}
            write_columns(folder / f"{table}.csv", columns | {"radius": shrink * radius})
        distance = [1.1 * r if r else None for r in proved.tolist()]
        outcome = ["fooled" if d else "misclassified" for d in distance]
        attacks = {"id": ids, "score": score, "radius": radius, "distance": distance, "outcome": outcome}
        write_columns(folder / "attacks.csv", attacks)
        history = {"epoch": [1, 2, 3], "loss": [3, 1, 0.5], "val_radius": [1, 4, 5]}
        history |= {"val_accuracy": [0.6, None, 0.9], "val_balanced_accuracy": [0.5, 0.8, 0.9]}
        if len(classes) == 2:
            history |= {"val_kr": [4, 9, 11], "val_wasserstein": [13, 13, 13]}
        write_columns(folder / "history.csv", history)
        if plane:
            x, y = (grid.ravel() for grid in np.meshgrid(np.linspace(-3, 3, 20), np.linspace(-2, 2, 20)))
            regions = (x > y).astype(int) + (len(classes) > 2) * (x > 2)
            write_columns(folder / "levels.csv", {"x": x, "y": y, "score": x - y, "prediction": regions})
            points = {"x": random.normal(size=samples), "y": random.normal(size=samples)}
            write_columns(folder / "points.csv", points | {"label": names[labels]})
        summary = {"accuracy": 0.9, "balanced_accuracy": 0.9}
        summary |= dict.fromkeys(("mean_radius", "median_radius", "balanced_radius"), proved.mean())
        per_class = [{"name": c, "count": 1, "accuracy": 0.9, "mean_radius": 5.0} for c in classes]
        metrics = summary | {
            "lipschitz_bound": 1.0000001,
            "norm": "l2",
            "units": "pixels in [0, 1]",
            "certified_accuracy": {str(r): float((proved > r).mean()) for r in (0.5, 1.0, 1.58, 2.0, 4.0)},
            "train_seconds": 2.5,
            "classes": list(classes),
            "test_samples": samples,
            "epochs": 3,
            "per_class": per_class,
            "baseline": summary | {"mean_radius": 3.21},
            "notes": [],
        }
        if len(classes) == 2:
            metrics |= {"kr": 11.0, "wasserstein": 13.0, "wasserstein_samples": samples}
        (folder / "metrics.json").write_text(json.dumps(metrics | changes))
        (folder / "config.yaml").write_text(yaml.safe_dump({"data": {"label": classes[0]}}))
        return folder

    return make

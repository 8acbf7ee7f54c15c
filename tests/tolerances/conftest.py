import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def people():
    """Whole numbers, cents, gaps, percentages, a unit, and categories that look like formulas."""
    rng, rows = np.random.default_rng(0), 400
    frame = pd.DataFrame(
        {
            "id": [f"p{index}" for index in range(rows)],
            "Âge (years)": rng.integers(18, 70, rows),
            "income": rng.normal(1.5, 2, rows).round(3),
            "rate": rng.integers(1, 400, rows) / 10,
            "mass": rng.normal(70, 9, rows).round(1),
            "region": rng.choice(["North", "South", "-", ""], rows),
            "seen": "2024-01-02",
        }
    )
    score = (frame["Âge (years)"] - 44) / 15 + frame["income"] / 2 + (frame["rate"] - 20) / 12 - 0.8
    frame["state"] = np.where(score + (frame["region"] == "-") > 0, "ill", "well")
    frame["rate"], frame["mass"] = frame["rate"].astype(str) + "%", frame["mass"].astype(str) + " kg"
    frame.loc[::11, "income"] = np.nan
    return frame


@pytest.fixture(scope="session")
def people_file(people, tmp_path_factory):
    people.to_csv(path := tmp_path_factory.mktemp("people") / "people.csv", index=False)
    return path


@pytest.fixture(scope="session")
def people_keys(people_file):
    return "data=table", f"data.path={people_file}", "data.label=state", "data.numeric=[mass]"


@pytest.fixture(scope="session")
def people_run(people_keys, train_run):
    import hkr

    return hkr.load(train_run(*people_keys, "trainer.max_epochs=10", "model.layers=D8"))

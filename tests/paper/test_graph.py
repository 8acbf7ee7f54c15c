"""The whole DVC graph at toy size, in a new repository with no remote."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

ROOT = Path(__file__).parents[2]


class Project:
    def __init__(self, folder):
        self.folder, self.data = folder / "project", folder / "data"
        for name in ("paper", "conf", "src"):
            shutil.copytree(ROOT / name, self.folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        (self.folder / ".dvc").mkdir()
        for name in ("dvc.yaml", "params.yaml", ".dvc/config", ".dvcignore", ".gitignore"):
            shutil.copy(ROOT / name, self.folder / name)
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(self.folder / "src"),
            "HKR_DATA": str(self.data),
            "DVC_SITE_CACHE_DIR": str(folder / "dvc"),
        }
        self.run("git", "init")
        self.set("profile", "toy")
        self.set("jobs.workers", 1)
        self.set("jobs.accelerator", "cpu")

    def run(self, *command):
        done = subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def repro(self):
        """The stages that ran beside the check for data, and how many networks they trained."""
        log = self.run(sys.executable, "-m", "dvc", "repro")
        stages = set(re.findall(r"Running stage '(\w+)'", log)) - {"optional_data"}
        return stages, sum(map(int, re.findall(r"(\d+) networks to run", log)))

    def set(self, key, value):
        path = self.folder / "params.yaml"
        params = node = yaml.safe_load(path.read_text(encoding="utf-8"))
        *parents, last = key.split(".")
        for parent in parents:
            node = node[parent]
        node[last] = value
        path.write_text(yaml.safe_dump(params))

    def table(self, name):
        with (self.folder / f"outputs/tables/{name}.csv").open(encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def add_synthetic_faces(self):
        images = self.data / "celeba/img_align_celeba"
        images.mkdir(parents=True)
        attributes, splits = ["Male Mustache"], []
        for i, face in enumerate(np.random.default_rng(0).integers(150, 200, (36, 218, 178, 3), np.uint8)):
            face[135:145, 65:115] //= 1 + 9 * (i % 2)
            Image.fromarray(face).save(images / f"{i:06}.jpg")
            attributes.append(f"{i:06}.jpg 1 {1 if i % 2 else -1}")
            splits.append(f"{i:06}.jpg {i % 3}")
        (images.parent / "list_attr_celeba.txt").write_text("\n".join(attributes))
        (images.parent / "list_eval_partition.txt").write_text("\n".join(splits))


def test_the_graph_runs_and_reruns_only_what_changed(tmp_path):
    project = Project(tmp_path)
    assert len(project.repro()[0]) == 9
    assert [row["accuracy"] == "not run" for row in project.table("table1")] == [False] * 6 + [True] * 5
    check_tables(project)

    assert project.repro() == (set(), 0)

    project.add_synthetic_faces()
    project.set("fig8.toy.lams", [0, 10, 20])
    five_rows_and_two_seeds = 7
    assert project.repro() == ({"table1", "fig3", "examples", "fig8"}, five_rows_and_two_seeds)
    assert all(0 <= float(row["accuracy"]) <= 1 for row in project.table("table1"))

    project.run(sys.executable, "-m", "paper.reference")
    made = {path.name for path in project.folder.glob("outputs/[tf]*/*")}
    assert {f"fig{number}.png" for number in (1, 2, 3, 4, 5, 8, 9)} < made
    assert {path.name for path in project.folder.glob("outputs/reference/*/*")} == made - {"fig5.png"}


def check_tables(project):
    for name in ("table1", "table2", "table3", "wasserstein"):
        assert {row["profile"] for row in project.table(name)} == {"toy"}

    layers = project.table("table2")
    assert all(float(row["measured"]) <= float(row["bound"]) * (1 + 1e-12) for row in layers)
    exceeded = {(row["layer"], row["exceeded"].split(",")[0]) for row in layers}
    assert {("Convolution 3×3, stride 1", "tighter"), ("Max pooling 3×3, stride 2", "upper")} < exceeded

    estimates = project.table("table3")
    exact = {row["data"]: float(row["wasserstein"]) for row in estimates if row["network"] == "Exact"}
    networks = [row for row in estimates if row["network"] != "Exact"]
    assert exact["MNIST 0-8"] == pytest.approx(19.074, abs=1e-3)
    assert len(networks) == 14
    assert all(
        float(row["wasserstein"]) <= float(row["lipschitz_bound"]) * exact[row["data"]] for row in networks
    )

    attacked = project.table("wasserstein")
    certified = [row for row in attacked if row["certified"] != "not certified"]
    assert all(float(row["certified"]) <= float(row["worst"]) <= float(row["clean"]) for row in certified)
    assert {row["model"] for row in certified if row["threat"] == "Wasserstein"} == {"hKR on a W1 embedding"}

import statistics

import pytest

from hkr.files import read_columns
from hkr.reports import write_sweep_summary


def test_seeds_become_a_spread(make_results, tmp_path):
    swept = [{"model.lam": lam, "seed": seed} for lam in ("10", "0.5") for seed in range(3)]
    accuracies = [0.9, 0.92, 0.97, 0.5, 0.5, 0.5]
    runs = [make_results(str(i), accuracy=accuracy) for i, accuracy in enumerate(accuracies)]
    shown = write_sweep_summary(tmp_path, runs, swept)
    table = read_columns(tmp_path / "summary.csv")
    assert (table["model.lam"], table["runs"]) == (["10", "0.5"], ["3", "3"])
    assert [float(cell) for cell in table["accuracy"]] == pytest.approx([0.93, 0.5])
    assert float(table["accuracy_std"][0]) == pytest.approx(statistics.stdev(accuracies[:3]))
    assert "93.00 ± 3.6" in shown
    assert "93.00 ± 3.6" in (tmp_path / "summary.md").read_text(encoding="utf-8")
    assert (tmp_path / "summary.png").read_bytes().startswith(b"\x89PNG")


def test_text_values_and_runs_of_different_kinds(make_results, tmp_path):
    runs = [make_results("two"), make_results("three", classes="abc", norm="wasserstein", units="pixels")]
    swept = [{"data.label": "=1+1", "model.layers": ["_$x_$"]}, {"data.label": "$x_$", "model.layers": None}]
    shown = write_sweep_summary(tmp_path, runs, swept)
    assert read_columns(tmp_path / "summary.csv")["kr"] == ["11.0", ""]
    assert "\n'=1+1," in (tmp_path / "summary.csv").read_text()
    assert "L2 distance" in shown
    assert "Wasserstein distance" in shown


def test_a_sweep_over_seeds_alone_is_one_row(make_results, tmp_path):
    runs = [make_results(str(seed), classes="abc") for seed in range(2)]
    shown = write_sweep_summary(tmp_path, runs, [{"seed": 0}, {"seed": 1}])
    assert read_columns(tmp_path / "summary.csv")["runs"] == ["2"]
    assert "KR" not in shown

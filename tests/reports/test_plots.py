import numpy as np
import pytest
from matplotlib.figure import Figure

from hkr.data.flags import FAR
from hkr.files import read_columns, write_columns
from hkr.reports import plots
from hkr.reports.attack_examples import _colour_scale
from hkr.runs import read_results


def draw(plot, folder):
    axes = Figure().add_subplot()
    plot(axes, read_results(folder))
    return axes


@pytest.mark.parametrize(("scale", "axis"), [(1.0, "linear"), (1e-5, "log")])
def test_the_certified_curve_counts_right_predictions_only(make_results, scale, axis):
    folder = make_results(scale=scale)
    axes = draw(plots.certified_accuracy, folder)
    table = read_columns(folder / "predictions.csv")
    rows = list(zip(table["label"], table["prediction"], map(float, table["radius"]), strict=True))
    for radius, share in axes.lines[0].get_xydata():
        assert share == pytest.approx(100 * sum(a == b and r >= radius for a, b, r in rows) / len(rows))
    assert axes.get_xscale() == axis


def test_every_class_is_named_in_the_histogram(make_results):
    axes = draw(plots.score_histogram, make_results(classes=("_hidden", "=1+1")))
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["_hidden", "=1+1"]
    assert [patch.get_data().values.sum() for patch in axes.patches] == [30, 30]


def test_only_fooled_samples_are_drawn(make_results):
    output, distance = draw(plots.robustness_against_output, make_results()).lines[0].get_data()
    assert len(output) == 54
    np.testing.assert_allclose(distance, 1.1 * output)


@pytest.mark.filterwarnings("error")
def test_a_constant_model_is_drawn(make_results):
    folder = make_results(plane=True)
    for name in ("predictions", "baseline", "attacks", "levels"):
        table = read_columns(folder / f"{name}.csv")
        count = len(table["score"])
        constant = {"score": [0] * count, "radius": [0] * count, "distance": [None] * count}
        write_columns(folder / f"{name}.csv", table | constant)
    assert draw(plots.certified_accuracy, folder).lines[0].get_ydata()[1:].max() == 0
    assert sum(patch.get_data().values.sum() for patch in draw(plots.score_histogram, folder).patches) == 60
    assert not draw(plots.robustness_against_output, folder).lines
    assert draw(plots.level_map, folder).get_xlim() == (-3, 3)


@pytest.mark.parametrize("plot", [plots.certified_accuracy, plots.score_histogram])
def test_an_outlier_does_not_stretch_the_axis(make_results, plot):
    folder = make_results()
    expected, table = draw(plot, folder).get_xlim(), read_columns(folder / "predictions.csv")
    outlier = {"id": "x", "label": "b", "prediction": "b", "score": "1e9", "radius": "1e9"}
    table = {name: [*cells, outlier[name]] for name, cells in table.items()}
    write_columns(folder / "predictions.csv", table | {"flags": [""] * 60 + [f"{FAR}: x"]})
    assert draw(plot, folder).get_xlim() == expected


@pytest.mark.parametrize(
    "plot",
    [plots.certified_accuracy, plots.score_histogram, plots.robustness_against_output, plots.level_map],
)
def test_no_legend_lies_on_its_plot(make_results, plot):
    axes = draw(plot, make_results(plane=True))
    axes.figure.draw_without_rendering()
    assert not axes.get_legend().get_window_extent().overlaps(axes.get_window_extent())


def test_one_sample_does_not_set_the_colour_scale():
    differences = np.random.default_rng(0).uniform(-1, 1, (8, 10, 10))
    differences[0] *= 1000
    assert _colour_scale([differences]).norm.vmax <= 2

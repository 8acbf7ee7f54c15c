import numpy as np
import pytest
import torch
from torch import nn

from hkr.analysis.flips import find_flips
from hkr.attacks.scores import as_logits
from hkr.attacks.verdict import l2
from hkr.data import Samples
from hkr.data.tables.preprocessing import IMPUTED, CategoricalFeature, NumericFeature, TablePreprocessing
from hkr.nn import build_network, freeze
from hkr.tolerances import Tolerance

NUMERIC = (
    NumericFeature(name="salary", mean=5e4, scale=1.3e4),
    NumericFeature(name="dose", mean=0, scale=7e-4),
)
COLOUR = CategoricalFeature(name="colour", categories=("red", "green", "blue"))
TABLE = TablePreprocessing(numeric=NUMERIC, categorical=(COLOUR,))


def encode(row):
    numbers = [IMPUTED if row[f.name] is None else (row[f.name] - f.mean) / f.scale for f in NUMERIC]
    return torch.tensor(numbers + [float(row["colour"] == name) for name in COLOUR.categories])


def flip_rows(model, x, labels, table):
    flips = find_flips(model, Samples(x.numpy()), labels, Tolerance.unlimited(table))
    return flips.inputs, flips.changes()


def linear(weights, bias):
    model = nn.Linear(len(weights), 1)
    model.load_state_dict({"weight": torch.tensor([weights]), "bias": torch.tensor([bias])})
    return model


@pytest.mark.parametrize("classes", [2, 4])
def test_typing_the_reported_cells_into_the_row_flips_it(classes):
    torch.manual_seed(classes)
    model, generator = freeze(build_network("D16-D16", (5,), classes)), np.random.default_rng(0)
    rows = [
        {
            "salary": round(generator.normal(5e4, 1.3e4)),
            "dose": None if i % 5 == 0 else round(generator.normal(0, 7e-4), 6),
            "colour": [*COLOUR.categories, None][i % 4],
        }
        for i in range(40)
    ]
    x = torch.stack(list(map(encode, rows)))
    labels = as_logits(model(x)).argmax(dim=1)
    changed, changes = flip_rows(model, x, labels, TABLE)
    assert sum(map(bool, changes)) >= 35
    for row, label, point, cells in zip(rows, labels, changed, changes, strict=True):
        assert [cell.before for cell in cells] == [row[cell.name] for cell in cells]
        assert row["dose"] is not None or "dose" not in [cell.name for cell in cells]
        typed = encode(row | {cell.name: cell.after for cell in cells})
        assert torch.equal(typed, point)
        assert (as_logits(model(typed[None])).argmax() != label) == bool(cells)


@pytest.mark.parametrize(
    ("bias", "names", "length"),
    [(1.0, ["dose", "salary"], 1.0), (2.5, ["colour"], 2**0.5), (4.0, ["colour", "dose", "salary"], 3**0.5)],
)
def test_a_linear_model_gets_the_shortest_mix_of_numbers_and_categories(bias, names, length):
    x = encode({"salary": 5e4, "dose": 0.0, "colour": "red"})[None]
    changed, [cells] = flip_rows(linear([0.6, 0.8, 0.0, -1.0, -3.0], bias), x, torch.tensor([1]), TABLE)
    assert [cell.name for cell in cells] == names
    assert length <= l2(x, changed) < 1.01 * length


def test_a_table_of_categories_changes_as_many_as_it_must_and_may_have_no_flip():
    table = TablePreprocessing(categorical=tuple(COLOUR.model_copy(update={"name": name}) for name in "abc"))
    x, weights = torch.tensor([[1.0, 0, 0] * 3]), [0, -1.0, 1, 0, 0, -0.1, 0, 1, -1.5]
    _, [cells] = flip_rows(linear(weights, 2.0), x, torch.tensor([1]), table)
    assert {cell.name: cell.after for cell in cells} == {"a": "green", "c": "blue"}
    changed, [cells] = flip_rows(linear(weights, 9.0), x, torch.tensor([1]), table)
    assert cells == [] and torch.equal(changed, x)


@pytest.mark.parametrize("norm", ["l2", "linf"])
@pytest.mark.parametrize("seed", range(3))
def test_flips_in_ranges_and_whole_numbers_are_near_the_best_of_all_such_rows(seed, norm):
    numeric = tuple(NumericFeature(name=n, mean=7, scale=6, low=0, high=20, whole=True) for n in "abc")
    table, every = TablePreprocessing(numeric=numeric), torch.cartesian_prod(*[torch.arange(21.0)] * 3)
    torch.manual_seed(seed)
    model, every = (
        nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Linear(8, 1)),
        ((every.double() - 7) / 6).float(),
    )
    model[2].bias.data -= model(every).quantile(0.8) + 1e-4
    classes, rows = as_logits(model(every)).argmax(dim=1), torch.randperm(len(every))[:100]
    flips = find_flips(model, Samples(every[rows].numpy()), classes[rows], Tolerance.unlimited(table), norm)
    assert np.isin(flips.values, np.arange(21)).all()
    is_found = as_logits(model(flips.inputs)).argmax(dim=1) != classes[rows]
    power = 2 if norm == "l2" else torch.inf
    distances = torch.cdist(every[rows], every, p=power).masked_fill(
        classes[rows, None] == classes, torch.inf
    )
    ratio = ((flips.inputs - every[rows]).norm(power, 1) / distances.amin(1))[is_found]
    assert is_found.sum() >= 95 and ratio.min() > 0.999 and ratio.mean() < 1.15

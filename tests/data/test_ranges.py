import numpy as np
import pandas as pd
import pytest
from PIL import Image

import hkr.data
from hkr.data import ReadOptions, limits
from hkr.data.ranges import fit_ranges
from hkr.errors import InputError

DRAWS = {
    "normal": lambda rng, size: rng.normal(70, 12, size),
    "centred": lambda rng, size: rng.normal(0, 1, size),
    "uniform": lambda rng, size: rng.uniform(0, 100, size),
    "counts": lambda rng, size: rng.poisson(3, size).astype(float),
    "log-normal": lambda rng, size: rng.lognormal(8, 1.5, size),
    "Pareto": lambda rng, size: 1 + rng.pareto(1.5, size),
    "mostly zero": lambda rng, size: rng.lognormal(5, 1, size) * (rng.random(size) < 0.1),
}


def flags(raw, dataset, **options):
    chunks = hkr.data.read(raw, dataset.preprocessing, dataset.classes, ReadOptions(**options))
    return np.concatenate([chunk.flags for chunk in chunks])


@pytest.fixture
def trained_on(tmp_path):
    def load(x):
        np.savez(tmp_path / "d.npz", x=x, y=np.arange(len(x)) % 2)
        return hkr.data.load({"source": "npz", "path": tmp_path / "d.npz"})

    return load


@pytest.mark.parametrize(
    ("shape", "share"), [((15, 5), 0.05), ((100, 10), 0.02), ((100, 500), 0.02), ((1000, 20), 0.003)]
)
@pytest.mark.parametrize("name", DRAWS)
def test_ordinary_rows_are_almost_never_out_of_range(name, shape, share):
    rng, flagged = np.random.default_rng(0), []
    for _ in range(max(1, 100 // shape[1])):
        ranges, new = fit_ranges(DRAWS[name](rng, shape)), DRAWS[name](rng, (1000, shape[1]))
        flagged.append(ranges.far.outside(new).any(1).mean())
        assert ranges.usual.outside(new[:20]).mean(0).max() <= 0.5
    assert np.mean(flagged) < share


@pytest.mark.parametrize("factor", [1000, 1 / 1000])
@pytest.mark.parametrize("name", DRAWS)
def test_another_unit_stops_the_reading_and_names_the_feature(name, factor, trained_on):
    rng = np.random.default_rng(1)
    dataset, new = trained_on(DRAWS[name](rng, (1000, 3))), DRAWS[name](rng, (400, 3))
    assert (flags(new, dataset) == "").mean() > 0.99
    with pytest.raises(InputError, match="feature 1 is outside.*samples. Look.*allow_out_of_range=true"):
        flags(new * [1, factor, 1], dataset)


@pytest.mark.parametrize("name", DRAWS)
def test_a_code_for_a_gap_is_flagged(name, trained_on):
    dataset = trained_on(x := DRAWS[name](np.random.default_rng(2), (300, 2)))
    x[7, 1] = -999
    assert flags(x[:30], dataset)[7] == "far outside the training range: feature 1"


def test_wrong_cells_in_training_do_not_blind_the_check():
    x = np.random.default_rng(0).normal(70, 10, (500, 2))
    x[:4, 0] = 1e6, -999, -999, -999
    ranges = fit_ranges(x)
    assert ranges.far.outside(np.array([[7e4, 70], [-999, 70]])).tolist() == [[True, False]] * 2
    assert ranges.usual.outside(x * 1000)[4:].all()


def test_swapped_blood_pressures_are_out_of_range_and_a_drifting_sensor_is_not():
    rng = np.random.default_rng(0)
    pressures = rng.normal([120, 80], [15, 10], (1000, 2))
    assert fit_ranges(pressures).usual.outside(pressures[:, ::-1])[:, 1].mean() > 0.5
    wear = np.linspace(20, 30, 1600)[:, None] + rng.normal(0, 0.05, (1600, 1))
    assert not fit_ranges(wear[:1000]).usual.outside(wear).any()


def test_a_file_of_the_rare_class_alone_is_in_range():
    rng = np.random.default_rng(0)
    rare = rng.normal(15, 1, (120, 1))
    assert fit_ranges(np.vstack([rng.normal(0, 1, (20_000, 1)), rare[:60]])).usual.outside(rare).mean() < 0.2


def test_the_stop_is_over_the_whole_input_and_from_twenty_samples(trained_on, monkeypatch):
    dataset = trained_on(x := np.random.default_rng(0).normal(70, 10, (200, 2)))
    monkeypatch.setattr(limits, "CHUNK_ROWS", 25)
    assert (flags(np.vstack([x[:50] * 1000, x]), dataset) != "").sum() == 50
    assert (flags(x[:19] * 1000, dataset) != "").all()
    monkeypatch.setattr(limits, "CHUNK_ROWS", 6)
    with pytest.raises(InputError, match="20 of 20"):
        flags(x[:20] * 1000, dataset)
    assert (flags(x * 1000, dataset, allow_out_of_range=True) != "").all()


def test_the_test_split_is_flagged_and_never_stopped(tmp_path):
    x, y = np.random.default_rng(0).normal(70, 10, (100, 2)), np.arange(100) % 2
    np.savez(tmp_path / "d.npz", x_train=x, y_train=y, x_test=x * 1000, y_test=y)
    dataset = hkr.data.load({"source": "npz", "path": tmp_path / "d.npz"})
    assert dataset.test.outliers.all() and not dataset.train.outliers.any()
    assert dataset.test.subset(slice(1)).flags.tolist() == [
        "far outside the training range: feature 0, feature 1"
    ]


def test_a_tables_flags_name_each_cause_and_column(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"height": rng.normal(170, 9, 200), "weight": rng.normal(75, 12, 200)})
    frame = frame.assign(smokes=rng.choice(["yes", "no"], 200), ill=np.arange(200) % 2)
    frame.to_csv(tmp_path / "t.csv", index=False)
    dataset = hkr.data.load({"source": "table", "path": tmp_path / "t.csv", "label": "ill"})
    new = frame.copy()
    new.loc[0, ["height", "weight", "smokes"]] = -999, None, "pipe"
    new.loc[1, ["height", "weight"]] = frame[["height", "weight"]].sum()
    new.to_csv(tmp_path / "new.csv", index=False)
    assert flags(tmp_path / "new.csv", dataset).tolist() == [
        "far outside the training range: height; filled in: weight; unknown category: smokes",
        "far outside the training range: height, weight",
        *[""] * 198,
    ]
    with pytest.raises(InputError, match="Column '(height|weight)'.*too: '(height|weight)'"):
        flags(frame.rename(columns={"height": "weight", "weight": "height"}), dataset)
    with pytest.raises(InputError, match="Column 'smokes'"):
        flags(frame.assign(smokes=frame["smokes"].str[0].str.upper()), dataset)


def test_a_long_vector_is_measured_as_a_whole(trained_on):
    x = np.random.default_rng(0).lognormal(0, 1, (120, 5000))
    dataset = trained_on(x[:60])
    x[61, 7] = -999
    assert np.flatnonzero(flags(x[60:], dataset) != "").tolist() == [1]
    with pytest.raises(InputError, match="The samples' (mean|spread)"):
        flags(x / 1000, dataset)


def test_a_signals_channel_is_named(trained_on):
    x = np.random.default_rng(0).normal([[0], [9]], [[1], [50]], (200, 2, 40))
    dataset = trained_on(x[:100])
    x[103, 0, 5] = -999
    assert np.flatnonzero(flags(x[100:], dataset) != "").tolist() == [3]
    for factor in (1000, 1 / 1000):
        with pytest.raises(InputError, match="of channel 1"):
            flags(x * [[1], [factor]], dataset)


@pytest.fixture(scope="module")
def digits():
    test = hkr.data.load({"source": "mnist_08"}).test
    return np.rint((test.inputs(slice(600)).numpy()[:, 0] + 1) * 127.5).astype(np.uint8)


def test_images_of_another_depth_or_inverted_stop(digits, trained_on):
    twelve_bit = digits.astype(np.uint16) * 16
    for known, other in ((digits, twelve_bit), (twelve_bit, digits), (digits, 255 - digits)):
        dataset = trained_on(known[:100])
        assert (flags(known[100:], dataset) == "").all()
        for raw in (other[100:130], list(map(Image.fromarray, other[100:130]))):
            with pytest.raises(InputError, match="The images' .* bit depth"):
                flags(raw, dataset)


def test_pixels_that_training_saw_dark_may_light_up(digits, trained_on):
    vectors = digits.reshape(600, -1)
    assert (flags(vectors[200:], trained_on(vectors[:200])) != "").mean() < 0.01


def test_a_sample_that_is_not_finite_can_be_flagged(trained_on):
    dataset = trained_on(x := np.random.default_rng(0).normal(70, 1, (60, 2)))
    x[4, 0] = np.nan
    with pytest.raises(InputError, match="sample 4.*skip_unreadable=true"):
        flags(x, dataset)
    assert flags(x, dataset, skip_unreadable=True)[3:6].tolist() == ["", "unreadable: NaN or infinity", ""]


def test_a_drifting_quantity_may_wander_on_without_a_flag():
    far = fit_ranges(np.linspace(400, 1100, 2000)[:, None]).far
    assert far.outside(np.array([[2400.0], [9999.0], [-999.0]])).ravel().tolist() == [False, True, True]

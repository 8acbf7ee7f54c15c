import math

import pytest
import yaml

from hkr.cli.main import main
from hkr.config import compose
from hkr.config.session import CONF
from hkr.errors import InputError


def model(words, config_dir=None):
    return compose("config", words.split(), config_dir)["model"]


@pytest.fixture
def own(tmp_path):
    """Write a file of a --config-dir, and return that folder."""

    def write(name, text):
        (path := tmp_path / f"{name}.yaml").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text if name.startswith("model/") else f"# @package _global_\n{text}")
        return tmp_path

    return write


def test_each_layer_overrides_the_last_and_the_printed_config_names_it(capsys):
    words = ["experiment=mnist_certified", "model=hkr_mlp", "model.margin=3", "data.root=a: b # c"]
    assert main(["train", "--cfg", "job", *words]) == 0
    text = capsys.readouterr().out
    assert yaml.safe_load(text) == compose("config", words)
    assert "margin: 3  # command line" in text and "momentum: 0.8  # default" in text
    assert "lr: 0.05  # experiment: experiment/mnist_certified.yaml" in text
    assert main(["train", "--cfg", "job", "data=mnist"]) == 0
    assert "lr: 0.08  # preset: preset/best/mnist/hkr_mlp.yaml" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["hkr_mlp", "ce_cnn", "hkr_wasserstein"])
@pytest.mark.parametrize("words", ["data=mnist", "recipe=paper data=two_moons"])
def test_a_copy_of_a_model_keeps_its_presets_under_any_name(own, name, words):
    folder = own("model/mine", (CONF / f"model/{name}.yaml").read_text().replace(name, "mine"))
    assert model(f"model=mine {words}", folder) == model(f"model={name} {words}") | {"name": "mine"}


def test_what_a_copy_changes_wins_over_our_preset_but_not_over_the_users(own):
    folder = own("model/wide", (CONF / "model/hkr_mlp.yaml").read_text() + "layers: D512\noptimizer: adam")
    assert model("model=wide", folder).items() >= {"layers": "D512", "lr": 0.003, "lam": 20}.items()
    own("preset/best/mnist_08/wide", "model: {layers: D9}")
    assert model("model=wide", folder)["layers"] == "D9"


def test_the_first_releases_folder_layout_and_key_names_work(own):
    own("variant/paper/ce_mlp", "model: {layers: D7, stop_on: val_radius}")
    folder = own("recipe/mine", "recipe: mine\nmodel: {schedule: constant}")
    expected = {"layers": "D7", "keep_best": "val_radius", "batch_size": 256, "lr": 0.003}
    assert model("recipe=paper model=ce_mlp", folder).items() >= expected.items()
    assert model("recipe=mine model.stop_on=val_radius", folder)["schedule"] == "constant"
    groups = (
        "[_self_, data: mnist, model: hkr_mlp, recipe: best, optional preset: '${recipe}/${data}/${model}']"
    )
    own("config", f"defaults: {groups}\nseed: 4\nmodel: {{lr: 0.05, momentum: 0.7}}")
    assert model("", folder).items() >= {"lr": 0.08, "momentum": 0.7}.items()


def test_an_experiments_layers_do_not_replace_another_family():
    cnn = model("experiment=mnist_certified model=hkr_cnn")
    assert (cnn["layers"], cnn["margin"]) == (model("data=mnist model=hkr_cnn")["layers"], 2.1)
    assert "C" not in model("experiment=fashion_certified model=hkr_mlp")["layers"]
    assert model("experiment=mnist_certified model=ce_mlp")["layers"].count("D256") == 12


@pytest.mark.parametrize(
    ("words", "rate"),
    [
        ("model.optimizer=adam", 0.003),
        ("model.lr=0.2 model.optimizer=adam", 0.2),
        ("model.optimizer=muon", 0.1),
        ("model=ce_mlp model.optimizer=muon", 0.05),
        ("experiment=fashion_certified model.optimizer=adam", 0.003),
    ],
)
def test_another_optimiser_gets_its_own_rate(words, rate):
    assert model(words)["lr"] == rate


@pytest.mark.parametrize(
    ("idle", "beside", "mended_by"),
    [
        ("adversary.eps=5", "", "adversary=l2"),
        ("adversary.window=7", "adversary=l2", "adversary=wasserstein"),
        ("model.momentum=0.8", "model.optimizer=adam", "model.optimizer=muon"),
        ("model.lam=1", "model=ce_mlp", "model=hkr_mlp"),
        ("model.bjorck_steps=3", "", "recipe=paper"),
        ("model.conv_activation=relu", "", "model=hkr_cnn"),
        ("model.layers=D4", "model.network=mine.build", "model.network=null"),
        ("model.keep_best=val_radius", "evaluation.validations=0", "evaluation.validations=1"),
        ("logger.project=mine", "", "logger=wandb"),
    ],
)
def test_a_key_set_to_no_effect_is_refused(idle, beside, mended_by):
    with pytest.raises(InputError, match=f"{idle.partition('=')[0]} has no effect with"):
        model(f"{idle} {beside}")
    model(f"{idle} {mended_by}")


def test_a_files_idle_key_is_refused_unless_the_command_line_made_it_idle(own):
    folder = own("experiment/mine", "model: {momentum: 0.5}\nadversary: {eps: 2}")
    with pytest.raises(InputError, match="adversary.eps in experiment/mine.yaml has no effect"):
        model("experiment=mine", folder)
    assert model("experiment=mine adversary=l2 model.optimizer=adam", folder)["optimizer"] == "adam"


@pytest.mark.parametrize("key", ["group", "time", "split", "test_path", "label"])
@pytest.mark.parametrize("text", ["Patient (ID), é", "007", "${x}", "a=b"])
def test_columns_and_paths_are_taken_as_typed(key, text):
    assert compose("config", ["data=table", "data.path=x", f"data.{key}={text}"])["data"][key] == text


def test_infinity_is_spelt_either_way():
    assert model("model.lam=.inf")["lam"] == model("model.lam=inf")["lam"] == math.inf

import contextlib
import hashlib
import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import hkr
from hkr.errors import InputError

FORMAT_1 = Path(__file__).with_name("format_1")
SEALED = ["config.yaml", "metrics.json", "model.json", "model.safetensors"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 9) | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(FORMAT_1 / "images", tmp_path / "run"))


def reseal(folder):
    checksums = {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in SEALED}
    (folder / "checksums.json").write_text(json.dumps(checksums))


@pytest.mark.parametrize(
    ("name", "samples"), [("images", "images.npz"), ("wasserstein", "images.npz"), ("table", "table.csv")]
)
def test_a_format_1_folder_gives_the_radii_that_it_gave(name, samples):
    run = hkr.load(FORMAT_1 / name)
    result, expected = (
        run.certify(FORMAT_1 / samples),
        json.loads((FORMAT_1 / "expected.json").read_text())[name],
    )
    assert [run.classes[index] for index in result.prediction] == expected["prediction"]
    assert result.radius.tolist() == pytest.approx(expected["radius"], rel=1e-6)
    assert run.certifier.bound == pytest.approx(run.metrics["lipschitz_bound"])


@pytest.mark.parametrize("name", [*SEALED, "checksums.json"])
@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b.replace(b"1", b"0"), lambda b: None]
)
def test_a_damaged_file_is_named(folder, name, damage):
    content = damage((folder / name).read_bytes())
    (folder / name).unlink() if content is None else (folder / name).write_bytes(content)
    with pytest.raises(InputError, match=name if name != "checksums.json" else "checksums.json|edited"):
        hkr.load(folder)


def test_a_newer_format_is_named(folder):
    (folder / "model.json").write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="format version 3"):
        hkr.load(folder)


def test_the_bound_comes_from_the_weights_and_nothing_named_is_imported(folder):
    expected = hkr.load(folder).certifier.bound
    (folder / "metrics.json").write_text('{"lipschitz_bound": 0.001}')
    (folder / "config.yaml").write_text("_target_: this.s\ndata: {source: this.s}")
    reseal(folder)
    run = hkr.load(folder)
    with pytest.raises(InputError, match="no code"):
        run.dataset()
    assert run.certifier.bound == expected and "this" not in sys.modules


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@settings(derandomize=True, max_examples=400, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_any_edit_of_model_json_gives_a_working_model_or_a_clear_error(folder, data):
    description = json.loads((FORMAT_1 / "images/model.json").read_text())
    node, key = data.draw(st.sampled_from(list(places(description))))
    if data.draw(st.integers(0, 9)):
        node[key] = data.draw(VALUES)
    else:
        del node[key]
    (folder / "model.json").write_text(json.dumps(description))
    reseal(folder)
    with contextlib.suppress(InputError):
        run = hkr.load(folder)
        assert run.certifier(torch.zeros(1, *run.preprocessing.shape)).radius >= 0

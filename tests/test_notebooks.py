from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"

# What each notebook's text claims, checked in its kernel after its last cell.
CLAIMS = {
    "two_moons": "assert ((nets[0](x_test)[:, 0] > 0) == y_test).float().mean() < 0.95 < accuracy",
    "own_loop": "assert right.float().mean() > 0.9 and ratio.median() < 2",
    "wasserstein_attack": "assert 2 * standing.sum() < (model(x_test).argmax(1) == y_test).sum()",
}


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.ipynb")))
def test_a_notebook_runs_and_shows_what_it_claims(name, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    notebook.cells.append(nbformat.v4.new_code_cell(CLAIMS[name]))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)

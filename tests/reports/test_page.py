import base64
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from hkr.reports import results_table, write_report
from hkr.runs import read_results


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        write_report(folder)
        self.feed((folder / "report.html").read_text(encoding="utf-8"))
        self.figures = {path.stem for path in (folder / "figures").iterdir()}

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_the_page_holds_its_figures_and_keeps_names_as_text(make_results):
    names = ("<script>alert(1)</script>", "_$x_$ 猫")
    folder = make_results(classes=names, plane=True, notes=["<img src=x> was skipped."], mean_radius=7.24999)
    page = Page(folder)
    assert page.figures == {"certified_accuracy", "scores", "robustness", "levels", "training"}
    embedded = {base64.b64decode(link.removeprefix("data:image/png;base64,")) for link in page.links}
    assert embedded == {path.read_bytes() for path in (folder / "figures").iterdir()}
    assert "script" not in page.tags
    assert {*names, "<img src=x> was skipped.", "7.249", "1.001", "3.210"} <= set(page.texts)


def test_a_thousand_classes_start_with_the_weakest(make_results):
    classes = [f"class {i}" for i in range(1000)]
    per_class = [{"name": name, "count": 1, "accuracy": 1.0, "mean_radius": 1.0} for name in classes]
    per_class[700]["accuracy"] = 0.0
    per_class[3] |= {"count": 0, "accuracy": None, "mean_radius": None}
    page = Page(make_results(classes=classes, samples=1000, plane=True, per_class=per_class))
    listed = [text for text in page.texts if text in classes]
    assert (listed[0], listed[-1], len(listed)) == ("class 700", "class 3", 1000)


def test_a_wasserstein_radius_is_not_set_beside_an_l2_one(make_results):
    folder = make_results(classes="abc", norm="wasserstein", units="pixels moved per unit of mass")
    (folder / "attacks.csv").unlink()
    page = Page(folder)
    assert "robustness" not in page.figures
    assert "3.210" not in page.texts
    assert any("each channel's total mass" in text for text in page.texts)
    table = results_table(read_results(folder).metrics)
    assert "3.210" not in table
    assert "Wasserstein distance, pixels moved per unit of mass" in table


@pytest.mark.parametrize("expected", ["90.00 %", "3.210", "1.001", "Exact W1", "pixels in [0, 1]"])
def test_the_terminal_table(make_results, expected):
    assert expected in results_table(read_results(make_results()).metrics)


def test_the_terminal_table_does_not_import_matplotlib():
    code = "import sys; from hkr.reports import results_table; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.filterwarnings("error:Glyph")
def test_names_that_the_font_lacks_are_numbered_with_a_legend(make_results):
    texts = Page(make_results(classes=("猫", "чай 狗"), plane=True)).texts
    assert [texts[texts.index(number) + 1] for number in ("[#1]", "[#2]")] == ["猫", "狗"]

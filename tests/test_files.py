import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hkr.files import atomic_path, read_columns, write_columns


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(OSError, match="No space"), atomic_path(tmp_path / "a.txt") as partial:
        partial.write_text("ne")
        raise OSError("No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.txt", "old")]


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_columns(
        tmp_path / "a.csv", {"=h": ["=1+1", " @x", "-1", "-1+1"], "radius": [0.1 + 0.2, -1e-9, 1, 2]}
    )
    lines = (tmp_path / "a.csv").read_text().splitlines()
    assert lines == ["'=h,radius", "'=1+1,0.30000000000000004", "' @x,-1e-09", "-1,1", "'-1+1,2"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("'=+-@ \t\r\n,\"1aé", max_size=4), min_size=1))
def test_any_text_reads_back(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    write_columns(path, {"a": cells})
    assert read_columns(path) == {"a": cells}


def test_a_signed_number_is_written_as_it_is(tmp_path):
    labels = ["+1", "-1", "+0.5", "-.5", "+1e3"]
    write_columns(tmp_path / "a.csv", {"label": labels})
    assert (tmp_path / "a.csv").read_text().split() == ["label", *labels]

from dataclasses import replace

import pytest

from hkr.fit.selection import search
from hkr.fit.selection.candidates import Candidate, Effort


@pytest.fixture(scope="module", autouse=True)
def short_search():
    """These tests fit a hundred times, and are about the interface. tests/fit has the search itself."""
    first = Effort.first
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "CANDIDATES", [Candidate(0.3, steepness=3)])
        patch.setattr(Effort, "first", lambda problem: replace(first(problem), steps=2))
        patch.setattr("hkr.fit.selection.linear._PENALTIES", [1.0])
        yield

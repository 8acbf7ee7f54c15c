import pytest

from hkr.reports.verdict import cautions, headline, radius_cautions, requirement

WORST = {"name": "yes", "rows": 300, "share": 0.5}
SUMMARY = {
    "rows": 1000,
    "passed": 799,
    "share": 0.799,
    "interval": [0.773, 0.823],
    "tolerance": "age ±2",
    "baseline": {"passed": 760, "wins": False, "gap_could_be_chance": False},
    "constant": {"class": "no", "passed": 700},
    "classes": [WORST],
}


def test_only_a_tolerance_lets_the_headline_claim_stability():
    assert headline(SUMMARY) == (
        "80 % (77 to 83) of 1,000 rows are right, provably stable within your tolerances and in range."
    )
    assert "stable" not in headline(SUMMARY | {"tolerance": None})


def test_the_requirement_shows_the_digits_that_decide_it():
    missed = requirement(SUMMARY | {"require": 0.8, "meets_requirement": False})
    assert "80 % is not met" in missed and "79.90 %" in missed
    assert "reaches below" in requirement(SUMMARY | {"require": 0.79, "meets_requirement": True})


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (
            {"baseline": {"passed": 802, "wins": True, "gap_could_be_chance": True}},
            "wins, by 3 rows, which could",
        ),
        ({"constant": {"class": "no", "passed": 800}}, "Always answering 'no' wins"),
        ({"classes": [WORST, {"name": "rare", "rows": 0}]}, "No row is of the class 'rare'"),
        ({"tolerance_moves_nothing": True}, "says nothing about stability"),
        ({"trained_on": {"rows": 600, "passed": 599, "same_path": False}}, "Of the other 400, 50 % pass"),
        ({"trained_on": {"rows": None, "passed": None, "same_path": True}}, "an earlier state of this input"),
    ],
)
def test_each_caution_comes_alone(changes, expected):
    (caution,) = cautions(SUMMARY | changes)
    assert expected in caution


@pytest.mark.parametrize(
    ("theirs", "wins_rows", "winner"), [(3.0, False, "Logistic"), (1.0, True, "This"), (1.0, False, "")]
)
def test_the_mean_radius_is_named_where_it_changes_the_picture(theirs, wins_rows, winner):
    audit = {"tolerance": None, "baseline": {"wins": wins_rows}}
    metrics = {"mean_radius": 2.0, "baseline": {"mean_radius": theirs}, "norm": "l2", "audit": audit}
    assert "".join(radius_cautions(metrics)).partition(" ")[0] == winner

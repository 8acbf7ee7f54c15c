import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hkr.reports import text


@settings(derandomize=True, max_examples=300)
@given(st.floats(-1e300, 1e300, allow_subnormal=False), st.integers(1, 8))
def test_shown_values_bracket_the_true_one_closely(value, digits):
    low, high = float(text.round_down(value, digits)), float(text.round_up(value, digits))
    assert low <= value <= high
    assert high - low <= abs(value) * 10 ** (1 - digits) * 1.001


@pytest.mark.parametrize(
    ("value", "down", "up"),
    [
        (7.25, "7.250", "7.250"),
        (0.99999, "0.9999", "1.000"),
        (1.0000001, "1.000", "1.001"),
        (1.23456e-7, "1.234e-7", "1.235e-7"),
        (0, "0", "0"),
        (math.inf, "∞", "∞"),
        (None, "–", "–"),
    ],
)
def test_rounding(value, down, up):
    assert (text.round_down(value), text.round_up(value)) == (down, up)


def test_percentages_are_exact_and_never_rounded_up():
    assert [text.bare_percent(n / 100) for n in range(101)] == [f"{n}.00" for n in range(101)]
    assert text.percent(0.999999) == "99.99 %"


def test_spread_is_the_sample_deviation_of_the_values_present():
    assert text.mean_and_spread([1.0, None, 3.0]) == (2, pytest.approx(math.sqrt(2)))
    assert text.with_spread(*text.mean_and_spread([0.5]), text.bare_percent) == "50.00"
    assert text.with_spread(0.5, 0.012, text.bare_percent) == "50.00 ± 1.2"


def test_tables_keep_users_text_as_text():
    last = text.markdown_table(["name"], [["<b>|$x_$\nhkr_mlp"]]).splitlines()[-1]
    assert last == r"| \<b\>\|\$x\_\$ hkr_mlp |"
    assert "\x1b" not in text.plain_table(["name"], [["\x1b[2J"]])
    assert text.printable("abcdefghij", 5) == "ab…ij"

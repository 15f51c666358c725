import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lamaudit.core import formatting
from lamaudit.core.formatting import MINUS, MISSING, TIMES


@given(st.floats(1e-4, 9e5))
def test_a_number_keeps_three_significant_digits(value):
    assert float(formatting.number(value).replace(",", "")) == pytest.approx(value, rel=5.01e-3)


@pytest.mark.parametrize(
    ("shown", "value", "text"),
    [
        (formatting.number, 1.3e-16, "1.3e-16"),
        (formatting.number, 0.09996, "0.100"),
        (formatting.number, 0.0, "0"),
        (formatting.number, -1152.4, MINUS + "1,152"),
        (formatting.decimals, -0.0001, "0.000"),
        (formatting.signed, 0.04, "+0.040"),
        (formatting.percent, 0.067, "6.7%"),
        (formatting.change, -0.26, MINUS + "26%"),
        (formatting.fold, 69.31, "69.3" + TIMES),
        (formatting.fold, math.nan, MISSING),
        (formatting.percent, None, MISSING),
    ],
)
def test_formats(shown, value, text):
    assert shown(value) == text

import pytest

from app.core.errors import InputError
from app.tables.numbers import parse_result


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("24.31", (24.31, None)),
        (" 24,310 % ", (24.31, None)),
        ("<0,002", (0.002, "<")),
        (">= 1e3", (1000, ">")),
        ("1.234e-2", (0.01234, None)),
        ("\u22121 234,5", (-1234.5, None)),
        ("1,234.5", (1234.5, None)),
        ("1.234.567", (1234567, None)),
        ("\uff12\uff14", (24, None)),
    ],
)
def test_typed_results(text, result):
    assert parse_result(text) == result


@pytest.mark.parametrize("text", ["", "n.d.", "nan", "inf", "1e999", "1,2,3", "24 31", "1_0", "<"])
def test_what_is_no_number_is_refused(text):
    with pytest.raises(InputError, match="not a number"):
        parse_result(text)


def test_a_typed_thousands_mark_is_not_guessed():
    with pytest.raises(InputError, match="ambiguous"):
        parse_result("1,234", ".")

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.core.units import SAME, conversion


@pytest.mark.parametrize(
    ("old", "new", "value", "expected"),
    [
        ("%", "g/t", 23.1, 231000),
        ("ppm", "%", 150, 0.015),
        ("% Cu", "g/t Cu", 0.07, 700),
        ("ppb", "g/t", 250, 0.25),
        ("fraction", "%", 0.231, 23.1),
        ("m3/h", "m³/min", 90, 1.5),
        ("L/s", "M3/H", 10, 36),
        ("Nm3/min", "Nm3/h", 2, 120),
        ("mm", "m", 350, 0.35),
        ("cm", "µm", 1, 10000),
        ("tph", "kg/h", 1.5, 1500),
        ("kPa", "bar", 250, 2.5),
        ("MW", "kW", 2, 2000),
        ("mPa", "MPa", 1e9, 1),
        ("°C", "K", 1300, 1573.15),
        ("deg F", "°C", 212, 100),
    ],
)
def test_an_exact_conversion(old, new, value, expected):
    assert conversion(old, new)(value) == expected


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("m3/h", "m³/hr"),
        ("m^3 / h", "M3/H"),
        ("%", "wt %"),
        ("%", "% w/w"),
        ("%Cu", "percent"),
        ("% S", "%"),
        ("ppm", "g/t"),
        ("t/h", "tph"),
        ("t/h", "t/h dry"),
        ("g/L", "kg/m3"),
        ("ºC", "degC"),
        ("rpm", "RPM"),
        ("mm Hg", "mmHg"),
    ],
)
def test_spellings_of_one_unit(old, new):
    assert conversion(old, new) == conversion(new, old) == SAME


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("m3/h", "Nm3/h"),
        ("m3/h", "t/h"),
        ("%", "mm"),
        ("%", "deg"),
        ("% Cu", "% Fe"),
        ("mg/L", "ppm"),
        ("g/t", "oz/t"),
        ("t/h", "ton/h"),
        ("bar g", "bar a"),
        ("barg", "bar"),
        ("kW h", "kW"),
        ("pH", "mV"),
        ("rpm", "Hz"),
        ("°C/min", "K"),
    ],
)
def test_what_has_no_exact_conversion(old, new):
    assert conversion(old, new) is conversion(new, old) is None


_WORDS = st.sampled_from(["%", "m", "3", "/", " ", "h", "°C", "K", "tph", "(", "Cu", "^", "mM"])


@given(*[st.lists(_WORDS, min_size=1, max_size=4).map("".join)] * 2)
def test_any_text_converts_both_ways_or_neither(old, new):
    there, back = conversion(old, new), conversion(new, old)
    assert (there is None) == (back is None)
    if there:
        assert back(there(7.0)) == pytest.approx(7.0)

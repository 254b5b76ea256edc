import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.config.alarms import AlarmConfig
from app.config.loading import parse_plant
from app.core.alarms import Finding
from app.core.errors import InputError
from app.core.tags import Reading
from app.parts import catalogue_of
from app.parts.alarms import conditions
from app.parts.alarms.watch import Latch
from common.quality import Quality
from models.metrics import Accuracy
from models.results import Summary


def walk(values, **settings):
    """The alarm's cause after each value, a second apart. None is a bad value."""
    config = AlarmConfig(tag="grade", **settings)
    latch, causes = Latch(config.delay), []
    for second, value in enumerate(values):
        reading = Reading.bad(second, "Stale") if value is None else Reading(value, second)
        latch.follow(conditions.limit(config, reading, "%", latch.cause), second, second)
        causes.append(latch.cause)
    return causes


def test_an_alarm_clears_only_past_its_deadband():
    causes = walk([20, 19.9, 20.1, 20.49, 20.5, 20.1], low=20, deadband=0.5)
    assert causes == ["", "below", "below", "below", "", ""]


def test_the_delay_starts_again_after_a_break():
    causes = walk([31, 31, 29, 31, 31, 31, 29], high=30, delay="2s")
    assert causes == ["", "", "", "", "", "above", ""]


def test_a_bad_value_neither_raises_nor_clears():
    assert walk([None, 19, None, 25, None], low=20) == ["", "below", "below", "", ""]


def test_a_bad_value_pauses_the_delay():
    causes = walk([19, 19, None, None, None, 19, None, 19], low=20, delay="3s")
    assert causes == [""] * 7 + ["below"]


def test_a_jump_to_the_other_limit_is_a_new_alarm():
    config, latch = AlarmConfig(tag="grade", low=20, high=30, deadband=1), Latch(0)

    def follow(value):
        return latch.follow(conditions.limit(config, Reading(value, 0), "", latch.cause), 0, 0)

    assert follow(19) == "raised" and latch.acknowledge("shift", 1)
    assert follow(31) == "raised" and latch.needs_acknowledging
    assert follow(20.5) == "cleared"


def test_a_camera_that_comes_and_goes_is_one_alarm():
    latch = Latch(0, settling=3)
    findings = [Finding("lost" if gone == "x" else "") for gone in "x..x...x....."]
    changes = {at: latch.follow(finding, at, at) for at, finding in enumerate(findings)}
    assert {at: change for at, change in changes.items() if change} == {0: "raised", 11: "cleared"}


def test_an_uncertain_value_is_judged_but_doubted():
    reading = Reading(19, 0, Quality.UNCERTAIN, "Still learning")
    finding = conditions.limit(AlarmConfig(tag="grade", low=20), reading, "%", "")
    assert finding.cause == "below" and "Still learning" in finding.doubt


@given(st.lists(st.floats(15, 25), max_size=60), st.integers(0, 4))
def test_it_is_raised_exactly_when_the_limit_was_passed_for_the_delay(values, delay):
    causes = walk(values, low=20, deadband=1, delay=f"{delay}s")
    for at, (before, now) in enumerate(zip(["", *causes], causes, strict=False)):
        lasted = at >= delay and max(values[at - delay : at + 1]) < 20
        assert bool(now) == (values[at] < 21 if before else lasted)


def test_no_assay_is_overdue_while_the_plant_is_stopped():
    summary = Summary("hybrid", "entropy", last_sampled_at=0.0, assay_overdue_at=6 * 3600.0)
    assert not conditions.assay_overdue(summary, 5 * 3600, False).cause
    assert "7 h" in conditions.assay_overdue(summary, 7 * 3600, False).reason
    assert not conditions.assay_overdue(summary, 7 * 3600, True).cause


def test_a_worse_model_is_reported_with_its_ratio():
    scores = {"accuracy": Accuracy(40, 0.6), "last_assay_accuracy": Accuracy(40, 0.4)}
    worse = Summary("bspls", "entropy", worse_than_last_assay=True, **scores)
    assert "1.50 times" in conditions.worse_than_last_assay(worse).reason
    assert conditions.worse_than_last_assay(Summary("bspls", "entropy")).cause == ""
    assert conditions.worse_than_last_assay(None).cause is None


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ('tag = "level"', "give low, high or both"),
        ('tag = "levle"\nlow = 1', "alarms.a.tag: there is no tag 'levle'; did you mean level"),
        ('tag = "level"\nlow = 2\nhigh = 1', "low must be below high"),
        ('tag = "level"\nlow = 1\nhigh = 2\ndeadband = 3', "deadband is wider"),
        ('tag = "level"\nhigh = 500', "alarms.a.high: level can never pass 500"),
        ('tag = "level"\nlow = 0', "alarms.a.low: level can never pass 0"),
        ('tag = "level"\nlow = "1,5"', "alarms.a.low"),
        ('tag = "level"\nlow = 1\ndelay = 30', "give a unit"),
    ],
)
def test_a_wrong_alarm_is_refused_by_name(tmp_path, lines, words):
    with pytest.raises(InputError, match=words):
        catalogue_of(
            parse_plant(f"[inputs.level]\nrange = [0, 500]\n[alarms.a]\n{lines}", tmp_path)
        )

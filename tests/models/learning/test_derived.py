"""Which results make one sample, whatever the order in which they come."""

from itertools import permutations

import pytest

from models.events import Assay
from models.learning.derived import Deriver
from models.physics.separation import carried_recovery, recovery
from models.spec import DerivedTarget, SensorSpec

TAGS = ("feed", "concentrate", "tail")
SPEC = SensorSpec("recovery", 60, (), derived=DerivedTarget(TAGS, recovery))
FIRST, SECOND = (30, 60, 10), (30, 65, 12.5)  # 80 % and 72.2 %


def sample(values, ids):
    return list(zip(TAGS, values, ids, strict=True))


def derive(results, spec=SPEC):
    """The target's values that stand in the end, and the reasons of the results in none of them."""
    deriver, values, reasons = Deriver(), {}, {}
    for number, (tag, value, sample_id) in enumerate(results, 1):
        assay = Assay(1000 + number, number, tag, 600, value, sample_id=sample_id)
        values.pop(deriver.withdraw(assay), None)
        if isinstance(made := deriver.add(spec, assay), Assay):
            values[made.id] = round(made.value, 1)
            for source in deriver.source_ids(made.sampled_at, made.id):
                reasons.pop(source, None)
        else:
            reasons |= {outcome.id: outcome.reason for outcome in made}
    return sorted(values.values()), list(reasons.values())


def test_two_samples_of_one_time_are_kept_apart():
    for order in permutations(sample(FIRST, "AAA") + sample(SECOND, "BBB")):
        assert derive(order) == ([72.2, 80], [])


@pytest.mark.parametrize("ids", [("F-1", "C-1", "T-1"), ("", "", ""), ("A", "", "A")])
def test_the_only_results_of_a_time_are_one_sample(ids):
    for order in permutations(sample(FIRST, ids)):
        assert derive(order) == ([80], [])


def test_results_that_cannot_be_told_apart_give_nothing():
    both = sample(FIRST, ("F-1", "C-1", "T-1")) + sample(SECOND, ("F-2", "C-2", "T-2"))
    for order in permutations(both):
        values, reasons = derive(order)
        assert values == []
        assert ["Several samples have this time" in reason for reason in reasons] == [True] * 6


def test_a_result_does_not_fill_a_gap_in_another_sample():
    values, reasons = derive(sample((30, 65, 10), "ABA"))
    assert values == []
    assert reasons[0].startswith("Waiting for concentrate of the same sample")


@pytest.mark.parametrize(
    ("ids", "expected"),
    [("FCFCT", [20]), ("12345", [20]), ("AAAAA", [20]), ("ABAAA", []), ("FCGCT", [])],
)
def test_two_components_of_one_stream_share_its_id(ids, expected):
    sources, streams = ("s_feed", "s_concentrate", *TAGS), (*TAGS[:2], *TAGS)
    spec = SensorSpec("s", 60, (), derived=DerivedTarget(sources, carried_recovery, streams))
    for order in permutations(zip(sources, (2, 1, *FIRST), ids, strict=True)):
        assert derive(order, spec)[0] == expected

import pytest

from app.config.separators import SeparatorConfig
from app.core.tags import Reading, Tag, TagTable
from app.parts.separators.comparisons import comparisons
from app.parts.separators.live import predicted
from common.quality import Quality
from models.physics.separation import EFFICIENCY, Record
from models.results import ScoredAssay

INDICES = comparisons("drums", SeparatorConfig(valuable="iron", gangue="sulphur"))
PROVEN = Record(recent=(ScoredAssay(0, 0, 0, 0, 0, 0),) * 10)


def index(key, iron=(90, 88, 92), sulphur=(20, 17, 23), doubt="", record=PROVEN):
    tags = TagTable()
    for sensor, numbers, reason in (("iron", iron, ""), ("sulphur", sulphur, doubt)):
        quality = Quality.UNCERTAIN if reason else Quality.GOOD
        for end, number in zip(("", ".lower", ".upper"), numbers, strict=True):
            tags.define(Tag(sensor + end, "sensor", ""))
            tags.write({sensor + end: Reading(number, 0.0, quality, reason)})
    return predicted(INDICES[key], record, tags, 0.0)[0]


@pytest.mark.parametrize("key", INDICES)
def test_an_index_is_as_good_as_its_worse_recovery(key):
    assert index(key).quality is Quality.GOOD
    assert "0 of 10 samples" in index(key, record=Record()).reason
    doubted = index(key, doubt="An assay is overdue")
    assert (doubted.quality, doubted.reason) == (Quality.UNCERTAIN, "sulphur: An assay is overdue")


@pytest.mark.parametrize("recovery", [{"iron": (99.5, 98, 100)}, {"sulphur": (1, 0, 3)}])
def test_selectivity_is_uncertain_where_its_interval_has_no_bound(recovery):
    assert index("efficiency", **recovery).quality is Quality.GOOD
    assert index("selectivity", **recovery).quality is Quality.UNCERTAIN


def test_an_index_that_loses_to_the_last_assay_says_so_though_each_recovery_wins():
    # The last assay's errors are larger, but cancel in the difference.
    iron, sulphur = (
        [ScoredAssay(t, level + sign * (-1) ** t, level, 0, 100, level + held) for t in range(20)]
        for level, sign, held in ((90, 1, 3.0), (20, -1, 2.5))
    )
    found = index("efficiency", record=EFFICIENCY.record(iron, sulphur))
    assert found.quality is Quality.UNCERTAIN
    assert "holding the last assay" in found.reason

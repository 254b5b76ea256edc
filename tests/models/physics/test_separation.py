import numpy as np
import pytest

from models import metrics
from models.physics.separation import (
    EFFICIENCY,
    SELECTIVITY,
    carried_recovery,
    mass_yield,
    recovery,
    selectivity_index,
    separation_efficiency,
)
from models.results import Interval, ScoredAssay


def test_reference_selectivity():
    assert selectivity_index(90, 100 - 80) == pytest.approx(6)


def test_reference_indices_from_assays():
    iron, sulphur = recovery(45, 67, 12), carried_recovery(1.0, 0.25, 45, 67, 12)
    assert mass_yield(45, 67, 12) == pytest.approx(0.6)
    assert (iron, 100 - sulphur) == pytest.approx((89.333333, 85), abs=1e-6)
    assert selectivity_index(iron, sulphur) == pytest.approx(6.889001, abs=1e-6)
    assert separation_efficiency(iron, sulphur) == pytest.approx(74.333333, abs=1e-6)


def test_reference_metrics_are_the_standard_ones():
    found = metrics.accuracy([1, 2, 3, 4], [1.5, 2, 2.5, 5])
    assert (found.r2, found.rmse**2, found.mae) == pytest.approx((0.7, 0.375, 0.5))
    assert 100 * found.mre == pytest.approx(22.916667, abs=1e-6)
    assert 1 / (2 - found.r2) == pytest.approx(0.769231, abs=1e-6)  # what the paper calls R2


def test_a_component_that_goes_to_the_tail_gives_the_same_yield():
    assert recovery(1.0, 0.25, 2.125) == pytest.approx(15)
    assert recovery(0.7, 21.3, 0.0) == pytest.approx(100)


@pytest.mark.parametrize("assays", [(45, 12, 12), (70, 67, 12), (10, 67, 12), (45, 45, 45)])
def test_assays_that_no_split_could_give_are_refused(assays):
    with pytest.raises(ValueError, match="must lie between"):
        recovery(*assays)


@pytest.mark.parametrize(("own", "reason"), [((1, 2), "120 %"), ((0, 0.2), "holds none")])
def test_a_component_that_does_not_balance_is_refused(own, reason):
    with pytest.raises(ValueError, match=reason):
        carried_recovery(*own, 45, 67, 12)


@pytest.mark.parametrize("recoveries", [(100, 20), (90, 0), (0, 20), (90, 100)])
def test_selectivity_has_no_value_at_the_ends(recoveries):
    with pytest.raises(ValueError, match="no value"):
        selectivity_index(*recoveries)


def scored(predicted, errors, spread):
    """Predictions with true 90% intervals, whose last assay is twice as far out."""
    radius = 1.645 * spread
    return [
        ScoredAssay(time, predicted, predicted + e, predicted - radius, predicted + radius, last)
        for time, (e, last) in enumerate(zip(errors, predicted - errors, strict=True))
    ]


@pytest.mark.parametrize("index", [EFFICIENCY, SELECTIVITY])
@pytest.mark.parametrize("correlation", [-0.7, 0.0, 0.8])
def test_an_index_interval_covers_90_percent_however_the_errors_relate(index, correlation):
    random = np.random.default_rng(0)
    one, other = random.multivariate_normal((0, 0), [[1, correlation], [correlation, 1]], 2000).T
    record = index.record(scored(85, 1.5 * one, 1.5), scored(20, 2 * other, 2))
    assert record.correlation == pytest.approx(correlation, abs=0.05)
    assert record.coverage == pytest.approx(0.9, abs=0.03)
    ratio = metrics.error_ratio(record.accuracy, record.last_assay_accuracy)
    assert ratio == pytest.approx(0.5, abs=0.02)
    assert not record.worse_than_last_assay


def test_until_their_correlation_is_known_errors_add_up():
    errors = np.arange(1.0, 6.0)
    record = EFFICIENCY.record(scored(85, errors, 1), scored(20, errors, 1)[1:])
    assert len(record.recent) == 4
    found = EFFICIENCY.predicted(Interval(90, 88, 91), Interval(20, 17, 24), record.correlation)
    assert found == pytest.approx((70, 64, 74))

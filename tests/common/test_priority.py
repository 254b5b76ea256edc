from types import SimpleNamespace

import pytest

from common import priority


def test_long_work_rests_twice_as_long_as_it_works_after_its_first_second(monkeypatch):
    worked, rests = [5.0], []
    clock = SimpleNamespace(thread_time=lambda: worked[0], sleep=rests.append)
    monkeypatch.setattr(priority, "time", clock)
    pacing = priority.Pacing()
    for step in (0.9, 0.2, 0.05, 30):
        worked[0] += step
        pacing.rest()
    assert rests == pytest.approx([0.2, 0.1, 0.5])

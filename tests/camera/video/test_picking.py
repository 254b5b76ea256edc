"""The picker against scripted streams, on a clock that the script advances."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from camera.video.capture import CaptureError
from camera.video.picking import LONGEST_LAG, BacklogError, PairPicker
from camera.view import View

STEP = 0.04
PICTURES = np.random.default_rng(0).integers(0, 256, (256, 64, 64), dtype=np.uint8)
PICTURES[:, 0, 0] = np.arange(256)


class ScriptEndedError(Exception):
    pass


class Scripted:
    """Frame n has the time `stamp(n)`, arrives at `arrival(n)` and shows `picture(n)`."""

    def __init__(self, frames, step=STEP, stamp=None, arrival=None, picture=None, decoding=0.002):
        self.now = 0.0
        self.number = -1
        self.retrieved = 0
        self._frames, self._decoding = frames, decoding
        self._stamp = stamp or (lambda n: n * step)
        self._arrival = arrival or (lambda n: n * step)
        self._picture = picture or (lambda n: n)

    def grab(self):
        self.number += 1
        if self.number == self._frames:
            raise ScriptEndedError
        self.now = max(self.now, self._arrival(self.number)) + self._decoding
        return self._stamp(self.number)

    def retrieve(self):
        self.retrieved += 1
        return PICTURES[self._picture(self.number) % 256]

    def close(self):
        pass

    def run(self, busy=lambda now: False):
        """Each pair, with the time at which it was given and the frame that gave it."""
        self.picker = PairPicker(
            View(), 0.8, 0.3, busy=lambda: busy(self.now), clock=lambda: self.now
        )
        self.taken = []
        try:
            for live in self.picker.pairs(lambda: self, lambda image: image):
                self.taken.append((live, self.now, self.number))
        except ScriptEndedError:
            return self.taken


def pictures_a_second(live):
    frame, earlier, _ = live.pair
    return (int(frame.image[0, 0]) - int(earlier.image[0, 0])) % 256 / (frame.time - earlier.time)


@pytest.mark.parametrize("rate", [1, 2, 5, 10, 25, 60])
def test_a_pair_comes_at_least_once_a_second_at_any_frame_rate(rate):
    taken = Scripted(30 * rate, step=1 / rate).run()
    assert len(taken) >= 25
    assert max(b[1] - a[1] for a, b in pairwise(taken)) <= 1.001
    assert taken[-1][0].frame_rate == pytest.approx(rate)


def test_only_a_few_frames_are_converted():
    source = Scripted(1000)
    assert len(source.run()) == pytest.approx(50, abs=2)
    assert source.retrieved <= 3.1 * len(source.taken)


@given(st.integers(0, 1000))
def test_repeated_frames_do_not_bias_speed(seed):
    shown = np.arange(300) * (np.random.default_rng(seed).random(300) > 0.4)
    taken = Scripted(300, picture=np.maximum.accumulate(shown).__getitem__).run()
    assert len(taken) > 10
    assert [pictures_a_second(each[0]) for each in taken] == pytest.approx([25] * len(taken))


def test_frames_arriving_in_bursts_keep_the_cameras_time_steps():
    taken = Scripted(500, arrival=lambda n: (n // 5 + 1) * 5 * STEP).run()
    assert len(taken) > 20
    assert [pictures_a_second(each[0]) for each in taken] == pytest.approx([25] * len(taken))


def test_the_buffered_frames_at_the_start_are_not_taken_for_fresh():
    taken = Scripted(200, arrival=lambda n: max(n * STEP, 3.0)).run()
    for live, _, number in taken:
        assert live.captured == pytest.approx(number * STEP, abs=0.01)
    assert taken[0][1] < 3.3


def test_frames_held_up_on_the_way_are_passed_over():
    source = Scripted(300, arrival=lambda n: 7.0 if 100 <= n < 175 else n * STEP)
    taken = source.run()
    assert all(now - number * STEP <= LONGEST_LAG + 0.01 for _, now, number in taken)
    assert taken[-1][1] > 11


def test_of_frames_that_queued_up_the_newest_is_measured():
    # The turn at 4.3 s falls on frame 107, which is held up with the two that follow it.
    taken = Scripted(200, arrival=lambda n: (109 if 106 <= n < 109 else n) * STEP).run()
    assert [number for _, now, number in taken if 4 < now < 5] == [109]


def test_a_decoder_that_cannot_keep_up_gives_up_the_backlog():
    source = Scripted(10_000, decoding=0.06)
    with pytest.raises(BacklogError):
        source.run()
    assert source.taken
    assert all(now - number * STEP <= LONGEST_LAG + 0.07 for _, now, number in source.taken)


def test_frames_that_queued_while_a_slow_machine_opened_the_stream_keep_their_age():
    source = Scripted(10_000, arrival=lambda n: max(1.0, n * STEP), decoding=0.06)
    with pytest.raises(BacklogError):
        source.run()
    assert source.taken
    assert all(live.captured <= number * STEP + 0.01 for live, _, number in source.taken)


@pytest.mark.parametrize("rate", [1, 25])
def test_a_camera_that_is_slow_to_answer_is_not_taken_for_late(rate):
    source = Scripted(20 * rate, step=1 / rate, arrival=lambda n: 6 + n / rate)
    taken = source.run()
    assert len(taken) >= 15
    assert all(now - live.captured < 0.01 for live, now, _ in taken)


def test_a_busy_analyzer_gets_fewer_pairs_and_they_are_counted():
    source = Scripted(1000)
    taken = source.run(busy=lambda now: source.taken and now < source.taken[-1][1] + 2)
    assert len(taken) == pytest.approx(19, abs=1)
    assert len(taken) + source.picker.dropped == pytest.approx(50, abs=4)
    assert all(now - live.captured < 0.01 for live, now, _ in taken)


def test_a_camera_clock_that_runs_slow_is_followed_for_hours():
    source = Scripted(15_000, step=0.5, arrival=lambda n: n * 0.5 * 1.0002)
    assert source.run()[-1][1] > 7495
    assert source.picker.dropped == 0


@pytest.mark.parametrize("jump", [-1000.0, 1000.0])
def test_no_motion_is_measured_across_a_jump_of_the_cameras_clock(jump):
    taken = Scripted(600, stamp=lambda n: n * STEP + n // 23 * jump).run()
    assert len(taken) > 25
    assert [pictures_a_second(each[0]) for each in taken] == pytest.approx([25] * len(taken))
    assert all(now - live.captured < 0.01 for live, now, _ in taken)


def test_a_stream_without_times_is_refused():
    with pytest.raises(CaptureError, match="no advancing time"):
        Scripted(100, stamp=lambda n: 0.0).run()


def test_a_frozen_picture_is_cheap_to_watch_and_gives_no_motion():
    source = Scripted(1000, picture=lambda n: 100 if 100 <= n < 900 else n)
    taken = source.run()
    frozen = [live.pair for live, _, number in taken if 110 < number < 900]
    assert all(pair.earlier is None for pair in frozen)
    assert frozen[-1].unchanged_for > 30
    assert source.retrieved < 200
    after = [pictures_a_second(live) for live, _, number in taken if number >= 900]
    assert after == pytest.approx([25] * max(3, len(after)))

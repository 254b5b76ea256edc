"""The kinds of fault. Each is a function that spoils a `Case`, and says what its size means.

A spread is a standard deviation over the plant's past. An interval is the assays' usual one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.faults.plants import Plant
from common.arrays import Floats
from models import events
from models.events import Assay, Event, Exclusion

# The service of an engine without changes also passes on a number that its source doubts.
HAS_CHANGES = hasattr(events, "Change")
USUAL_LENGTH = 3  # intervals until a fault is mended, where its size is not its length


class Case:
    """A copy of a plant, to spoil from row `start` on. `assays` are those still to be received."""

    def __init__(
        self, plant: Plant, start: int, assays: list[Assay], random: np.random.Generator
    ) -> None:
        self.plant, self.assays, self.random = plant, assays, random
        self.start = start
        self.end = start  # the first row after the fault, or at which a change has settled
        self.numbers = plant.numbers.copy()
        self.truth = plant.truth.copy()  # infinite where no grade is right
        self.bad_inputs: frozenset[str] = frozenset()  # from the start until the end
        self.events: list[Event] = []  # sent at the start
        self.began = float(plant.ends[start - 1])

    def lasting(self, intervals: float = USUAL_LENGTH) -> slice:
        last = self.plant.row_at(self.began + intervals * self.plant.assay_interval)
        return self.lasting_periods(max(last + 1 - self.start, 1))

    def lasting_periods(self, count: float) -> slice:
        self.end = min(self.start + int(count), len(self.truth))
        return slice(self.start, self.end)

    def column(self, other_than: int | None = None) -> int:
        """An input that is in use: two times in three a driver, and otherwise any."""
        names, past = self.plant.spec.columns, self.plant.numbers[: self.start]
        usable = [
            column
            for column in np.flatnonzero(~np.isnan(past[-1])).tolist()
            if column != other_than and self.spread(column) > 0
        ] or [column for column in range(len(names)) if column != other_than]
        drivers = [column for column in usable if names[column] in self.plant.drivers]
        among = drivers if drivers and self.random.random() < 2 / 3 else usable
        return int(self.random.choice(among))

    def spread(self, column: int) -> float:
        return float(np.nanstd(self.plant.numbers[: self.start, column]))

    def shift(self, column: int, spreads: float) -> float:
        """Up or down, at random."""
        return spreads * self.spread(column) * float(self.random.choice([-1, 1]))

    def grade_spread(self) -> float:
        return float(np.nanstd(self.plant.truth[: self.start]))

    def hold(self, rows: slice, column: int) -> None:
        self.numbers[rows, column] = self.numbers[self.start - 1, column]

    def names(self, columns: list[int]) -> tuple[str, ...]:
        return tuple(self.plant.spec.columns[column] for column in columns)

    def lose(self, rows: slice, columns: list[int]) -> None:
        self.numbers[rows, columns] = np.nan
        self.bad_inputs = frozenset(self.names(columns))

    def mark_uncertain(self, rows: slice, columns: list[int]) -> None:
        if HAS_CHANGES:
            self.lose(rows, columns)

    def announce(self, tags: tuple[str, ...], reason: str) -> None:
        if HAS_CHANGES:
            self.events.append(events.Change(self.began, tags, reason))

    def next_assays(self, count: float, tag: str | None = None) -> list[Assay]:
        """Of the target by default. The fault then lasts from the first's arrival to the last's."""
        tag = tag or self.plant.spec.tag
        chosen = [assay for assay in self.assays if assay.tag == tag][: int(count)]
        self.start = max(self.plant.row_at(chosen[0].at), self.start)
        self.end = max(self.plant.row_at(chosen[-1].at), self.start) + 1
        return chosen

    def misreport(
        self,
        count: float,
        wrong: Callable[[float], float],
        qualifier: str | None = None,
        tag: str | None = None,
    ) -> None:
        spoiled = {
            assay.id: replace(assay, value=wrong(assay.value), qualifier=qualifier)
            for assay in self.next_assays(count, tag)
        }
        self.assays = [spoiled.get(assay.id, assay) for assay in self.assays]


Injection = Callable[[Case, float], None]


@dataclass(frozen=True)
class Kind:
    inject: Injection
    sizes: tuple[float, ...]
    suits: Callable[[Plant], object] = lambda plant: True
    stuck: bool = False  # its first hour is not judged
    in_lab: bool = False  # the plant is sound, so any assay that arrives after it is evidence
    endless: bool = False  # there is no recovery to wait for


KINDS: dict[str, Kind] = {}


def kind(*sizes: float, **traits) -> Callable[[Injection], Injection]:
    def register(inject: Injection) -> Injection:
        KINDS[inject.__name__] = Kind(inject, sizes, **traits)
        return inject

    return register


def _ramp(rows: slice) -> Floats:
    return np.linspace(0, 1, rows.stop - rows.start + 1)[1:]


# Inputs


@kind(2, 5, 10, stuck=True)
def one_stuck(case: Case, intervals: float) -> None:
    case.hold(case.lasting(intervals), case.column())


@kind(2, 5, 10, stuck=True)
def all_stuck(case: Case, intervals: float) -> None:
    """A link to the DCS hangs, and its values keep a good status."""
    case.numbers[case.lasting(intervals)] = case.numbers[case.start - 1]


@kind(2, 5, 10, stuck=True, suits=lambda plant: plant.analyser)
def analyser_stuck(case: Case, intervals: float) -> None:
    case.hold(case.lasting(intervals), case.plant.spec.columns.index(case.plant.analyser))


@kind(1, 2, 15)
def drop_to_zero(case: Case, periods: float) -> None:
    case.numbers[case.lasting_periods(periods), case.column()] = 0.0


@kind(4, 10, 40)
def spikes(case: Case, spreads: float) -> None:
    """The first period of twelve, and a quarter of the others."""
    rows, column = case.lasting_periods(12), case.column()
    hit = case.random.random(rows.stop - rows.start) < 0.25
    hit[0] = True
    case.numbers[rows, column] += hit * case.shift(column, spreads)


@kind(-9999, -1, 32767)
def sentinel(case: Case, value: float) -> None:
    case.numbers[case.lasting(1), case.column()] = value


@kind(4, 6, 10)
def brief_excursion(case: Case, spreads: float) -> None:
    """An input reads far outside its range for three periods."""
    column = case.column()
    case.numbers[case.lasting_periods(3), column] += case.shift(column, spreads)


@kind(4, 6, 10)
def gradual_excursion(case: Case, spreads: float) -> None:
    """A line blocks: the reading leaves its range over two intervals, and is then put right."""
    rows, column = case.lasting(2), case.column()
    case.numbers[rows, column] += _ramp(rows) * case.shift(column, spreads)


@kind(1, 2, 4)
def calibration_step(case: Case, spreads: float) -> None:
    column = case.column()
    case.numbers[case.lasting(), column] += case.shift(column, spreads)


@kind(0.8, 1.1, 1.5)
def gain_error(case: Case, factor: float) -> None:
    case.numbers[case.lasting(), case.column()] *= factor


@kind(1, 2, 4)
def slow_drift(case: Case, spreads: float) -> None:
    """Over ten intervals, until the instrument is put right."""
    rows, column = case.lasting(10), case.column()
    case.numbers[rows, column] += _ramp(rows) * case.shift(column, spreads)


@kind(1.1023, 60, 0.001)
def unit_change(case: Case, factor: float) -> None:
    """For good, and unannounced: to short tons, to a rate by the hour, or to thousands."""
    case.numbers[case.start :, case.column()] *= factor


@kind(1, 3, 6)
def swapped_inputs(case: Case, intervals: float) -> None:
    rows, one = case.lasting(intervals), case.column()
    other = case.column(other_than=one)
    case.numbers[rows, [one, other]] = case.numbers[rows, [other, one]]


@kind(1, 2, 5)
def noise_burst(case: Case, spreads: float) -> None:
    rows, column = case.lasting(2), case.column()
    noise = case.random.normal(size=rows.stop - rows.start)
    case.numbers[rows, column] += spreads * case.spread(column) * noise


@kind(1, 3, 6)
def one_missing(case: Case, intervals: float) -> None:
    case.lose(case.lasting(intervals), [case.column()])


@kind(0.25, 1, 4)
def all_missing(case: Case, intervals: float) -> None:
    case.lose(case.lasting(intervals), list(range(len(case.plant.spec.columns))))


@kind(2, 5, 10)
def marked_uncertain(case: Case, intervals: float) -> None:
    """The source sends its last usable value, and says so."""
    rows, column = case.lasting(intervals), case.column()
    case.hold(rows, column)
    case.mark_uncertain(rows, [column])


@kind(0.006, 0.02, 0.1, suits=lambda plant: plant.spec.running)
def idling(case: Case, share: float) -> None:
    """The rate that says `running` falls to this share. There is no grade, and no sample."""
    rows, spec = case.lasting(2), case.plant.spec
    case.numbers[rows, spec.columns.index(spec.running)] *= share
    case.truth[rows] = np.inf
    restarted = case.plant.ends[case.end - 1]
    case.assays = [a for a in case.assays if not case.began < a.sampled_at <= restarted]


def _shift_camera(case: Case, rows: slice, spreads: float) -> list[int]:
    spec = case.plant.spec
    columns = [spec.columns.index(name) for name in spec.froth]
    for column in columns:
        case.numbers[rows, column] += case.shift(column, spreads * case.random.uniform(0.5, 1.5))
    return columns


@kind(0.5, 1.5, 3, suits=lambda plant: plant.spec.froth)
def camera_shift(case: Case, spreads: float) -> None:
    """Steam or a splash moves all of its features at once, and the camera does not notice."""
    _shift_camera(case, case.lasting(), spreads)


@kind(0.5, 1.5, 3, suits=lambda plant: plant.spec.froth)
def poor_picture(case: Case, spreads: float) -> None:
    """The same, but the camera calls its features uncertain."""
    rows = case.lasting()
    case.mark_uncertain(rows, _shift_camera(case, rows, spreads))


# Assays


@kind(1, 2, 4, in_lab=True)
def zero_assays(case: Case, count: float) -> None:
    case.misreport(count, lambda value: 0.0)


@kind(1, 2, 4, in_lab=True)
def fraction_assays(case: Case, count: float) -> None:
    case.misreport(count, lambda value: value / 100)


@kind(0.1, 10, 100, in_lab=True)
def decimal_typo(case: Case, factor: float) -> None:
    case.misreport(1, lambda value: value * factor)


def _mistyped(value: float, place: float) -> float:
    """One digit is one too low, the first being at place 1: 27.3 becomes 17.3, or 26.3."""
    return value - 10 ** (np.floor(np.log10(abs(value) or 1)) + 1 - place)


@kind(1, 2, in_lab=True)
def digit_typo(case: Case, place: float) -> None:
    case.misreport(1, lambda value: float(_mistyped(value, place)))


@kind(1, 2, 3, in_lab=True)
def wrong_tag(case: Case, count: float) -> None:
    """Another stream's results: a tail, a feed, or the stage before."""
    share = float(case.random.choice([0.01, 0.06, 0.6]))
    case.misreport(count, lambda value: value * share * case.random.normal(1, 0.03))


@kind(3, 6, 12, in_lab=True)
def repeated_assays(case: Case, count: float) -> None:
    """The last result is copied forward."""
    first = case.next_assays(count)[0]
    last = next(a for a in reversed(case.plant.target_assays) if a.id < first.id)
    case.misreport(count, lambda value: last.value)


@kind(3, 6, 12, in_lab=True)
def only_limits(case: Case, count: float) -> None:
    """Each is true, and says next to nothing: ">15" of a grade near 23."""
    limit = 0.65 * float(np.nanmin(case.truth))
    case.misreport(count, lambda value: limit, ">")


@kind(0.004, 0.5, 1.5, in_lab=True)
def wild_limit(case: Case, factor: float) -> None:
    """One false limit, at this multiple of the grade: "<0.1" of a grade near 23."""
    case.misreport(1, lambda value: value * factor, "<" if factor < 1 else ">")


@kind(3, 6, 12, in_lab=True)
def no_assays(case: Case, count: float) -> None:
    lost = {assay.id for assay in case.next_assays(count)}
    case.assays = [assay for assay in case.assays if assay.id not in lost]


@kind(6, 12, in_lab=True, endless=True)
def endless_exclusion(case: Case, intervals: float) -> None:
    """It is watched for so many intervals."""
    case.lasting(intervals)
    case.events.append(Exclusion(case.began, case.began, np.inf))


@kind(1, 2, in_lab=True, suits=lambda plant: plant.spec.assay_inputs)
def input_assay_typo(case: Case, place: float) -> None:
    tag = str(case.random.choice(case.plant.spec.assay_inputs))
    case.misreport(1, lambda value: float(_mistyped(value, place)), tag=tag)


# Changes, which stay


def _move_grade(case: Case, spreads: float) -> Floats:
    """Over one interval, as the bins turn over. Returns how far that has come at each row."""
    rows, progress = case.lasting(1), np.zeros(len(case.truth))
    progress[rows], progress[rows.stop :] = _ramp(rows), 1
    step = spreads * case.grade_spread()
    if case.random.random() < 0.5 and step < np.nanmin(case.truth):
        step = -step
    case.truth += step * progress
    case.assays = [
        replace(a, value=a.value + step * float(progress[case.plant.row_at(a.sampled_at)]))
        if a.tag == case.plant.spec.tag
        else a
        for a in case.assays
    ]
    if case.plant.analyser:
        case.numbers[:, case.plant.spec.columns.index(case.plant.analyser)] += step * progress
    return progress


@kind(1, 2, 3)
def new_ore(case: Case, spreads: float) -> None:
    """The grade moves, and two inputs move as far, in a way that the past does not explain."""
    progress, one = _move_grade(case, spreads), case.column()
    for column in (one, case.column(other_than=one)):
        if case.plant.spec.columns[column] != case.plant.analyser:
            case.numbers[:, column] += progress * case.shift(column, spreads)


@kind(1, 2, 3)
def new_ore_announced(case: Case, spreads: float) -> None:
    new_ore(case, spreads)
    case.announce((case.plant.spec.tag,), "New ore")


@kind(1, 2, 3)
def new_ore_unseen(case: Case, spreads: float) -> None:
    """Only the grade moves. Without an analyser, nothing can tell before the first assay does."""
    _move_grade(case, spreads)


def _recalibrate(case: Case, spreads: float) -> int:
    column = case.column()
    case.numbers[case.start :, column] += case.shift(column, spreads)
    return column


@kind(1, 2, 4)
def recalibration(case: Case, spreads: float) -> None:
    _recalibrate(case, spreads)


@kind(1, 2, 4)
def recalibration_announced(case: Case, spreads: float) -> None:
    case.announce(case.names([_recalibrate(case, spreads)]), "Instrument recalibrated")


@kind(0.5, 1.5, 3, suits=lambda plant: plant.spec.froth)
def camera_moved_announced(case: Case, spreads: float) -> None:
    case.announce(case.names(_shift_camera(case, slice(case.start, None), spreads)), "Camera moved")

"""One alarm's life: raised after its delay, cleared, and acknowledged in either order."""

from dataclasses import dataclass, replace

from app.parts.alarms.conditions import Finding


@dataclass(frozen=True)
class Occurrence:
    """The latest time that an alarm was raised. Its fields are a stored format."""

    raised_at: float
    cause: str
    reason: str
    cleared_at: float | None = None
    acknowledged_at: float | None = None
    acknowledged_by: str | None = None


class Latch:
    """A cause must last for `delay` to raise it, and stay away for `settling` to clear it."""

    def __init__(
        self, delay: float, settling: float = 0.0, latest: Occurrence | None = None
    ) -> None:
        self.latest, self.doubt = latest, ""
        self._delay, self._settling = delay, settling
        self.is_checked = False
        self._found: str | None = None
        self._lasted = self._followed = 0.0

    @property
    def cause(self) -> str:
        """Empty unless the alarm is active."""
        return self.latest.cause if self.latest and self.latest.cleared_at is None else ""

    @property
    def needs_acknowledging(self) -> bool:
        return self.latest is not None and self.latest.acknowledged_at is None

    def follow(self, finding: Finding, now: float, monotonic: float) -> str | None:
        """Returns "raised" or "cleared" when that happens. Without a finding, the state holds
        and so does the count of the delay: a value that flickers bad must still raise it."""
        step, self._followed = monotonic - self._followed, monotonic
        self.doubt, self.is_checked = finding.doubt, finding.cause is not None
        if finding.cause is None:
            return None
        self._lasted = self._lasted + step if finding.cause == self._found else 0.0
        self._found = finding.cause
        needed = self._delay if finding.cause else self._settling
        if finding.cause == self.cause or self._lasted < needed:
            return None
        if self.latest and not finding.cause:
            self.latest = replace(self.latest, cleared_at=now)
            return "cleared"
        self.latest = Occurrence(now, finding.cause, finding.reason)
        return "raised"

    def acknowledge(self, who: str, now: float) -> bool:
        """False if there was nothing to acknowledge. The first to do so stays on record."""
        if self.latest is None or not self.needs_acknowledging:
            return False
        self.latest = replace(self.latest, acknowledged_at=now, acknowledged_by=who)
        return True

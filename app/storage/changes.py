"""Changes: the events that say that some tags no longer mean, or relate, as they did."""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from app.storage import events
from app.storage.database import Connection
from app.storage.events import StoredEvent

Source = Literal["person", "plant file", "check"]


def new(
    tags: Iterable[str],
    reason: str,
    source: Source,
    *,
    since: float,
    now: float,
    who: str = "gradecast",
    sensor: str | None = None,
) -> StoredEvent:
    """A change that happened at `since`. `tags` may hold camera ids, and none means the whole
    plant. With `sensor`, no other sensor is told of it."""
    return StoredEvent(
        at=now,
        kind="change",
        subject=sensor,
        who=who,
        # A replay finds again what a check found.
        revises_from=None if source == "check" else since,
        detail={"tags": list(tags), "reason": reason, "since": since, "source": source},
    )


def withdrawal(change: StoredEvent, now: float, who: str) -> StoredEvent:
    return StoredEvent(
        at=now,
        kind="withdraw",
        who=who,
        revises_from=change.revises_from,
        detail={**change.detail, "change": change.id},
    )


def touched(change: StoredEvent, tags: Collection[str]) -> tuple[str, ...]:
    """Those of the tags that a change names, by themselves or by their camera."""
    named = set(change.detail["tags"])
    return tuple(tag for tag in tags if not named or named & {tag, tag.partition(".")[0]})


def in_force(known: Sequence[StoredEvent]) -> list[StoredEvent]:
    """The changes among these events that were not withdrawn."""
    withdrawn = {event.detail["change"] for event in known if event.kind == "withdraw"}
    return [event for event in known if event.kind == "change" and event.id not in withdrawn]


def between(connection: Connection, start: float | None, end: float | None) -> list[StoredEvent]:
    """The changes in force that happened in the span, ends included, the latest first."""
    found = [
        change
        for change in in_force(events.of_kinds(connection, ("change", "withdraw")))
        if (start is None or start <= change.detail["since"])
        and (end is None or change.detail["since"] <= end)
    ]
    return sorted(found, key=lambda change: (change.detail["since"], change.id), reverse=True)

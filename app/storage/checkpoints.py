"""Saved sensor states, as plain arrays. They only save time: replay gives the same states."""

import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from app.storage.database import upsert
from app.storage.events import StoredEvent
from app.storage.schema import checkpoints

Arrays = Mapping[str, NDArray[Any]]

# One checkpoint is kept for each of these ages and below, so that an amendment replays about
# as much history as lies behind it.
KEPT_AGES_S = tuple(6 * 3600 * 4**step for step in range(5))


@dataclass(frozen=True)
class Checkpoint:
    sensor: str
    at: float
    revision: int
    fingerprint: str
    state: bytes

    def arrays(self) -> dict[str, NDArray[Any]]:
        with np.load(io.BytesIO(self.state), allow_pickle=False) as archive:
            return dict(archive)


def pack(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def save(connection: Connection, checkpoint: Checkpoint) -> None:
    upsert(connection, checkpoints, [asdict(checkpoint)])
    of_sensor = checkpoints.c.sensor == checkpoint.sensor
    superseded = (checkpoints.c.at > checkpoint.at) & (checkpoints.c.revision < checkpoint.revision)
    other_model = checkpoints.c.fingerprint != checkpoint.fingerprint
    connection.execute(checkpoints.delete().where(of_sensor, superseded | other_model))
    times = list(connection.scalars(select(checkpoints.c.at).where(of_sensor)))
    kept = {max(times)}
    for age in KEPT_AGES_S:
        kept.add(min(at for at in times if at >= max(times) - age))
    connection.execute(checkpoints.delete().where(of_sensor, checkpoints.c.at.not_in(kept)))


def newest_valid(
    connection: Connection,
    sensor: str,
    fingerprint: str,
    revisions: Sequence[StoredEvent],
    until: float,
) -> Checkpoint | None:
    """The latest checkpoint that no amendment, import or the like has since made untrue."""
    ours = (checkpoints.c.sensor == sensor) & (checkpoints.c.fingerprint == fingerprint)
    listing = select(checkpoints.c.at, checkpoints.c.revision).where(
        ours, checkpoints.c.at <= until
    )
    for at, revision in connection.execute(listing.order_by(checkpoints.c.at.desc())).all():
        unknown = (event.revises_from or 0.0 for event in revisions if event.id > revision)
        if min(unknown, default=math.inf) > at:
            row = connection.execute(select(checkpoints).where(ours, checkpoints.c.at == at)).one()
            return Checkpoint(**row._asdict())
    return None

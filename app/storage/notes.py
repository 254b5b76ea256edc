"""Small things that the service remembers across restarts, as JSON by key."""

from typing import Any

from sqlalchemy import Connection, select

from app.storage.database import upsert
from app.storage.schema import notes


def keep(connection: Connection, key: str, value: Any) -> None:
    upsert(connection, notes, [{"key": key, "value": value}])


def forget(connection: Connection, key: str) -> None:
    connection.execute(notes.delete().where(notes.c.key == key))


def read_all(connection: Connection) -> dict[str, Any]:
    return {row.key: row.value for row in connection.execute(select(notes))}

"""Access tokens. Only a digest is stored; 256 random bits need no slow hash."""

import hashlib
import secrets
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, select

from app.core.errors import InputError
from app.core.roles import Role
from app.storage.schema import tokens

_not_revoked = tokens.c.revoked_at.is_(None)


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role


def digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def create(connection: Connection, name: str, role: Role, now: float) -> str:
    if not name.strip() or len(name) > 64 or not name.isprintable():
        raise InputError("a token's name is 1 to 64 printable characters")
    if connection.scalar(select(tokens.c.id).where(tokens.c.name == name, _not_revoked)):
        raise InputError(f"a token named {name!r} exists: revoke it, or choose another name")
    token = "gc_" + secrets.token_urlsafe(32)
    connection.execute(
        tokens.insert().values(name=name, role=role.value, digest=digest(token), created_at=now)
    )
    return token


def revoke(connection: Connection, name: str, now: float) -> None:
    change = tokens.update().where(tokens.c.name == name, _not_revoked).values(revoked_at=now)
    if not connection.execute(change).rowcount:
        raise InputError(f"there is no token named {name!r} to revoke")


def copy_revocations(connection: Connection, listed: list[Row[*tuple[Any, ...]]]) -> None:
    """Revoke the tokens that are revoked in another database's listing."""
    for row in listed:
        if row.revoked_at is not None:
            same = tokens.update().where(tokens.c.digest == row.digest, _not_revoked)
            connection.execute(same.values(revoked_at=row.revoked_at))


def listing(connection: Connection) -> list[Row[*tuple[Any, ...]]]:
    return list(connection.execute(select(tokens).order_by(tokens.c.id)))


def callers(connection: Connection) -> dict[str, Caller]:
    """Who may call, by the digest of their token."""
    rows = connection.execute(select(tokens).where(_not_revoked))
    return {row.digest: Caller(row.name, Role(row.role)) for row in rows}

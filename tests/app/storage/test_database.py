import asyncio
import hashlib
import sqlite3
import time
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

import app.storage.schema  # noqa: F401  (its table joins the metadata)
from app.core.errors import InputError
from app.core.roles import Role
from app.storage import tokens
from app.storage.database import StorageError, sqlite_file
from app.storage.lock import DataLock
from app.storage.schema import metadata


def test_the_migrations_give_the_tables_that_the_code_uses(database):
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_newer_format_is_refused(database):
    with database.writing() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer release"):
        database.migrate()
    with database.reading() as connection:
        assert connection.scalar(text("SELECT version_num FROM alembic_version")) == "9999"


def test_a_newer_file_is_left_untouched(tmp_path):
    path = tmp_path / "gradecast.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("CREATE TABLE alembic_version AS SELECT '9999' AS version_num")
    before = hashlib.sha256(path.read_bytes()).digest()
    with pytest.raises(InputError, match="left untouched"):
        sqlite_file(path).migrate()
    assert hashlib.sha256(path.read_bytes()).digest() == before


def test_a_file_that_is_no_database_is_named(tmp_path):
    path = tmp_path / "gradecast.db"
    path.write_text("not a database, but long enough to be read as one" * 10)
    with pytest.raises(StorageError, match=r"gradecast\.db cannot be used: file is not a database"):
        sqlite_file(path).migrate()


def test_only_a_digest_of_a_token_is_stored(database):
    with database.writing() as connection:
        token = tokens.create(connection, "lab", Role.LAB, 0.0)
        assert token not in repr(tokens.listing(connection))
        assert tokens.callers(connection)[tokens.digest(token)].role is Role.LAB
        with pytest.raises(InputError, match="exists"):
            tokens.create(connection, "lab", Role.VIEWER, 0.0)
        tokens.revoke(connection, "lab", 1.0)
        assert tokens.callers(connection) == {}


def test_one_service_holds_the_data(database, tmp_path):
    # With PostgreSQL, another data folder is no way around it.
    other_folder = tmp_path if database.file else tmp_path / "elsewhere"
    with DataLock(tmp_path, database), pytest.raises(InputError, match="already using"):
        DataLock(other_folder, database).__enter__()
    with DataLock(other_folder, database):
        pass


def test_a_long_write_is_told_from_a_silent_one(database):
    def work(connection, pause):
        for _ in range(round(1.5 / pause)):
            time.sleep(pause)
            connection.execute(text("SELECT 1"))

    async def answers(pause):
        writing = asyncio.ensure_future(database.write(work, pause))
        answered = await database.answers(writing, 1.0)
        await writing
        return answered

    assert asyncio.run(answers(0.02))
    assert not asyncio.run(answers(1.5))

"""One service to a PostgreSQL database, also when the network between them fails."""

import asyncio
from contextlib import closing

import pytest
from sqlalchemy import make_url, text

from app.core.errors import InputError
from app.storage import lock as locks
from app.storage.database import Database
from app.storage.lock import DataLock
from tests.support import wait_for
from tests.support.programs.relay import Relay

HOLDERS = text(
    "SELECT pid FROM pg_locks JOIN pg_database ON database = oid"
    " WHERE locktype = 'advisory' AND datname = current_database()"
)


class CountingLock(DataLock):
    refusals = 0

    def renew(self):
        try:
            super().renew()
        except InputError:
            self.refusals += 1
            raise


def holders(database):
    with database.reading() as connection:
        return connection.scalars(HOLDERS).all()


@pytest.fixture
def network(postgres, tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "RENEW_EVERY_S", 0.2)
    url = make_url(postgres.new_database())
    with (
        Relay(postgres.port) as relay,
        closing(Database(url.set(port=relay.port))) as relayed,
        closing(Database(url)) as direct,
        CountingLock(tmp_path / "first", relayed) as lock,
    ):
        yield relay, direct, lock


def test_the_lock_is_taken_back_from_our_own_lost_session(network, tmp_path):
    relay, direct, lock = network
    (lost,) = holders(direct)

    def cut_and_mend():
        relay.cut_unseen_by_server()
        wait_for(lambda: lock.refusals >= 2)
        assert holders(direct) == [lost]
        relay.let_server_notice()
        wait_for(lambda: holders(direct) not in ([], [lost]))

    async def serve():
        async with asyncio.TaskGroup() as tasks:
            holding = tasks.create_task(lock.keep())
            await asyncio.to_thread(cut_and_mend)
            holding.cancel()

    asyncio.run(serve())
    with pytest.raises(InputError, match="already using"), DataLock(tmp_path / "second", direct):
        pass


def test_a_service_stops_if_another_took_its_database_meanwhile(network, tmp_path):
    relay, direct, lock = network
    relay.cut_unseen_by_server()
    relay.let_server_notice()
    wait_for(lambda: not holders(direct))
    with DataLock(tmp_path / "second", direct), pytest.raises(InputError, match="already using"):
        asyncio.run(lock.keep())


def test_the_server_notices_a_lost_session_before_the_service_gives_up(postgres):
    with closing(Database(make_url(postgres.new_database()))) as database, database.hold() as held:
        idle, interval, count = (
            int(held.scalar(text(f"SHOW tcp_keepalives_{name}")))
            for name in ("idle", "interval", "count")
        )
    assert 0 < idle + interval * count < locks.RENEW_EVERY_S * locks.MOST_REFUSALS / 2

"""On PostgreSQL, a purge stays pending for as long as the deleted key is in the table's file."""

from contextlib import closing, contextmanager
from functools import partial

import pytest
from sqlalchemy import func, select

from kinfill.db.blobs import Blob, delete_blobs, write_blob
from kinfill.db.connection import Database
from kinfill.db.purges import PendingPurge, purge_pending
from kinfill.settings import Settings
from tests.support.servers import Postgres
from tests.support.waiting import wait_until

OPTIONS = (
    "-chot_standby_feedback=on",
    "-cwal_receiver_status_interval=1",
    "-cmax_prepared_transactions=1",
)


@pytest.fixture(scope="module")
def primary():
    with closing(Postgres(options=OPTIONS)) as server:
        yield server


@pytest.fixture
def database(primary, open_jobs, monkeypatch):
    monkeypatch.setattr("kinfill.db.purges._VACUUM_SECONDS", 0.5)
    return open_jobs(primary.new_database()).database


def query_value(server, statement, database_name="postgres"):
    with server.connect(database_name) as connection:
        return connection.execute(statement).fetchone()[0]


def is_on_disk(key, server, database_name):
    with server.connect() as connection:
        connection.execute("CHECKPOINT")
    oid = query_value(server, f"SELECT oid FROM pg_database WHERE datname = '{database_name}'")
    return any(
        key in path.read_bytes() for path in (server.directory / f"data/base/{oid}").iterdir()
    )


def store_blob(database, owner="deleted"):
    with database.begin_write() as session:
        write_blob(session, owner, "name", b"data")
        return session.scalar(select(Blob.key).filter_by(owner=owner))


def run_purge(database):
    """How many purges are still pending."""
    purge_pending(database)
    with database.begin_read() as session:
        return session.scalar(select(func.count()).select_from(PendingPurge))


@contextmanager
def hold_transaction(server, database_name, statements):
    with server.connect(database_name) as connection:
        connection.execute(statements)
        yield


hold_snapshot = partial(
    hold_transaction, statements="BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"
)
hold_transaction_id = partial(hold_transaction, statements="BEGIN; SELECT txid_current()")
# A cursor also pins a page, for which VACUUM FREEZE waits whatever lock_timeout is.
hold_cursor = partial(
    hold_transaction,
    statements="BEGIN; DECLARE held CURSOR FOR SELECT * FROM blobs; FETCH 1 FROM held",
)


@contextmanager
def hold_prepared_transaction(server, database_name):
    with server.connect(database_name) as connection:
        connection.execute("BEGIN")
        connection.execute("PREPARE TRANSACTION 'held'")
        yield
        connection.execute("ROLLBACK PREPARED 'held'")


@contextmanager
def hold_standby_snapshot(server, database_name):
    with (
        closing(Postgres(options=OPTIONS, primary=server)) as standby,
        hold_snapshot(standby, database_name),
    ):
        feedback = "SELECT count(backend_xmin) FROM pg_stat_replication"
        wait_until(lambda: query_value(server, feedback), "the standby's feedback")
        yield


@contextmanager
def hold_replication_slot(server, database_name):
    """The slot keeps its xmin after its standby has gone."""
    query_value(server, "SELECT pg_create_physical_replication_slot('held')")
    with closing(Postgres(options=[*OPTIONS, "-cprimary_slot_name=held"], primary=server)):
        feedback = "SELECT xmin FROM pg_replication_slots"
        wait_until(lambda: query_value(server, feedback), "the slot's xmin")
    yield
    wait_until(
        lambda: query_value(server, "SELECT NOT active FROM pg_replication_slots"), "release"
    )
    query_value(server, "SELECT pg_drop_replication_slot('held')")


@pytest.mark.parametrize(
    "hold_xmin",
    [
        hold_snapshot,
        hold_cursor,
        hold_transaction_id,
        hold_prepared_transaction,
        hold_standby_snapshot,
        hold_replication_slot,
    ],
    ids=["snapshot", "cursor", "transaction_id", "prepared", "standby", "slot"],
)
def test_a_purge_waits_for_an_old_xmin(hold_xmin, primary, database):
    name, key = database.engine.url.database, store_blob(database)
    with hold_xmin(primary, name):
        with database.begin_write() as session:
            delete_blobs(session, "deleted")
        assert run_purge(database) == 1
        assert is_on_disk(key, primary, name)
    wait_until(lambda: run_purge(database) == 0, "the purge")
    assert not is_on_disk(key, primary, name)


def test_a_purge_reaches_a_standby_that_stays_connected(primary, database, auto_close):
    name, key = database.engine.url.database, store_blob(database)
    standby = auto_close(Postgres(options=OPTIONS, primary=primary))
    assert is_on_disk(key, standby, name)
    with database.begin_write() as session:
        delete_blobs(session, "deleted")
    wait_until(lambda: run_purge(database) == 0, "the purge")
    assert not is_on_disk(key, primary, name)
    position = query_value(primary, "SELECT pg_current_wal_lsn()")
    replayed = f"SELECT pg_last_wal_replay_lsn() >= '{position}'"
    wait_until(lambda: query_value(standby, replayed), "the replay")
    assert not is_on_disk(key, standby, name)


def test_a_role_that_may_not_vacuum_leaves_the_purge_pending(primary, database, auto_close):
    url, key = database.engine.url, store_blob(database)
    with database.begin_write() as session:
        delete_blobs(session, "deleted")
    with primary.connect(url.database) as connection:
        connection.execute("CREATE ROLE writer LOGIN IN ROLE pg_read_all_data, pg_write_all_data")
        connection.execute("VACUUM FREEZE blobs")  # as autovacuum eventually does
    writer = auto_close(Database(Settings(database_url=str(url.set(username="writer")))))
    assert run_purge(writer) == 1
    assert run_purge(database) == 0
    assert not is_on_disk(key, primary, url.database)


def test_planner_statistics_keep_no_copy_of_a_key(primary, database):
    name, key = database.engine.url.database, store_blob(database)
    store_blob(database, "kept")
    with primary.connect(name) as connection:
        connection.execute("ANALYZE blobs")  # as autovacuum does
    with database.begin_write() as session:
        delete_blobs(session, "deleted")
    wait_until(lambda: run_purge(database) == 0, "the purge")
    assert not is_on_disk(key, primary, name)

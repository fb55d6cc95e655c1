"""Deletions whose bytes may still be on disk. The record outlives a crash, so none is missed."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from sqlalchemy import Connection, delete, select, text
from sqlalchemy.orm import Mapped, mapped_column

from kinfill.db.base import Base, list_tables, new_id
from kinfill.db.connection import (
    Database,
    DatabasePermissionError,
    DatabaseUnavailableError,
    translate_errors,
)
from kinfill.db.engines import BUSY_SECONDS

_VACUUM_SECONDS = 2
# A table holds no row that was deleted by a transaction older than its relfrozenxid.
_ROWS_REMOVED = text(
    "age(pending_purges.xmin) > ALL (SELECT age(relfrozenxid) FROM pg_class"
    " WHERE oid = ANY (CAST(:tables AS regclass[])))"
)


class PendingPurge(Base):
    __tablename__ = "pending_purges"

    id: Mapped[str] = mapped_column(primary_key=True, default=partial(new_id, "purge"))


_PENDING_IDS = select(PendingPurge.id).limit(10_000)


def purge_pending(database: Database) -> None:
    """Wipe deleted rows from the database's files. A purge that is blocked stays pending."""
    with suppress(DatabaseUnavailableError, DatabasePermissionError), translate_errors():
        with database.begin_read() as session:
            ids = session.scalars(_PENDING_IDS).all()
        if not ids:
            return
        purged_ids = (
            _purge_sqlite(database, ids) if database.is_sqlite else _purge_postgresql(database)
        )
        if purged_ids:
            with database.begin_write() as session:
                session.execute(delete(PendingPurge).where(PendingPurge.id.in_(purged_ids)))


def _purge_sqlite(database: Database, ids: Sequence[str]) -> Sequence[str]:
    """Deleted pages are overwritten already, but the write-ahead log holds copies."""
    with database.engine.connect() as connection:
        cursor = connection.connection.cursor()
        cursor.execute("PRAGMA busy_timeout = 1000")
        try:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            busy, _, _ = cursor.fetchall()[0]
            return [] if busy else ids
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")


def _purge_postgresql(database: Database) -> Sequence[str]:
    """Remove the deleted rows, then rewrite their tables, since removal leaves a row's bytes.

    PostgreSQL keeps a deleted row, even through a rewrite, while a snapshot, a standby, a
    replication slot or a prepared transaction holds an older xmin. No view lists all of these, so
    the test is the horizon that VACUUM FREEZE reached.

    Nothing here uses SET: behind a transaction pooler it would apply to other clients' sessions.
    """
    tables = [table for table in list_tables() if table.info.get("sensitive")]
    with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        # It waits for any page that an open cursor pins. A repeat skips the pages it has done.
        for table in tables:
            with _cancel_after(connection, _VACUUM_SECONDS):
                connection.exec_driver_sql(
                    f'VACUUM (FREEZE, SKIP_LOCKED, TRUNCATE false) "{table.name}"'
                )
        names = [table.name for table in tables]
        ids = connection.scalars(_PENDING_IDS.where(_ROWS_REMOVED), {"tables": names}).all()
    for table in tables if ids else ():
        # CLUSTER rewrites a table as VACUUM FULL does, but also runs inside a transaction.
        with database.writer.begin() as connection:
            connection.exec_driver_sql("SET LOCAL lock_timeout = 200")
            connection.exec_driver_sql(f'CLUSTER "{table.name}" USING "{table.primary_key.name}"')
    return ids


@contextmanager
def _cancel_after(connection: Connection, seconds: float) -> Iterator[None]:
    """A timeout for a statement that cannot run in a transaction, and so has no SET LOCAL."""
    driver_connection: Any = connection.connection.driver_connection
    timer = threading.Timer(seconds, driver_connection.cancel_safe, kwargs={"timeout": seconds})
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()  # a cancellation in flight must not reach the next statement

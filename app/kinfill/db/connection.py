"""Transactions, and the translation of driver errors."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import Any

from sqlalchemy import Engine, exc
from sqlalchemy.orm import Session

from kinfill.db.engines import READ_ONLY_SQLSTATE, open_engine
from kinfill.errors import InvalidInputError, KinfillError
from kinfill.settings import Settings


class DatabaseUnavailableError(KinfillError):
    """The database is down, busy or unreachable. A retry may succeed."""

    code = "database_unavailable"

    def __init__(self, detail: str = "The database is not available."):
        super().__init__(detail)


class StorageFullError(DatabaseUnavailableError):
    code = "storage_full"


class DatabaseReadOnlyError(DatabaseUnavailableError):
    code = "database_read_only"


class DatabasePermissionError(KinfillError):
    """The role lacks a privilege. Only an administrator can change that, so it is not retried."""

    code = "database_permission_denied"


def register_after_commit(session: Session, action: Callable[[], object]) -> None:
    """Run `action` once the transaction of `Database.write` has committed, and only then."""
    session.info.setdefault("after_commit", []).append(action)


class Database:
    """The connections of one process. It is safe to share between threads."""

    def __init__(self, settings: Settings):
        with translate_errors():
            self.engine = open_engine(settings)
        self.writer = self.engine.execution_options(writes=True)
        self.is_sqlite = self.engine.dialect.name == "sqlite"

    def begin_read(self) -> AbstractContextManager[Session]:
        """A transaction that only reads. Rows stay usable after it."""
        return _open_transaction(self.engine)

    def begin_write(self) -> AbstractContextManager[Session]:
        """A transaction that commits on leaving. On SQLite it is the only one: keep it short."""
        return _open_transaction(self.writer)

    def query_scalar(self, sql: str) -> Any:
        """One value, for a poll. A session would cost enough to show in `/impute`'s latency."""
        try:
            with translate_errors(), closing(self.engine.raw_connection()) as connection:
                cursor = connection.cursor()
                cursor.execute(sql)
                return next((row[0] for row in cursor.fetchall()), None)
        except self.engine.dialect.loaded_dbapi.OperationalError as error:
            raise DatabaseUnavailableError() from error

    def close(self) -> None:
        self.engine.dispose()


@contextmanager
def _open_transaction(engine: Engine) -> Iterator[Session]:
    with translate_errors(), Session(engine, expire_on_commit=False) as session, session.begin():
        yield session
    for action in session.info.pop("after_commit", ()):
        action()


@contextmanager
def translate_errors() -> Iterator[None]:
    """Turn outages into errors that are safe to show; a driver's own text may quote values."""
    try:
        yield
    except (exc.DBAPIError, exc.TimeoutError, sqlite3.OperationalError) as error:
        cause = getattr(error, "orig", error)
        state = getattr(cause, "sqlstate", None) or getattr(cause, "sqlite_errorname", None)
        if state == "SQLITE_ERROR":  # a wrong statement, which the driver calls operational too
            raise
        if state in ("53100", "SQLITE_FULL"):
            raise StorageFullError("The database's disk is full. Nothing was stored.") from error
        if state == READ_ONLY_SQLSTATE:
            raise DatabaseReadOnlyError(
                "The database is read-only, as during a failover. Nothing was stored."
            ) from error
        if state in ("42501", "3F000"):  # insufficient privilege; no usable schema
            raise DatabasePermissionError(
                "PostgreSQL denied access to the role in KINFILL_DATABASE_URL. It needs USAGE and "
                "CREATE on its schema (GRANT USAGE, CREATE ON SCHEMA public TO role), and must own "
                "kinfill's tables."
            ) from error
        if state == "22P05":
            raise InvalidInputError(
                "A name holds a character that the database's encoding cannot store. Change the "
                "name, or restore a backup into a UTF8 database.",
                code="unsupported_character",
            ) from error
        outages = (exc.OperationalError, exc.TimeoutError, sqlite3.OperationalError)
        if isinstance(error, outages) or getattr(error, "connection_invalidated", False):
            raise DatabaseUnavailableError() from error
        raise

"""How each kind of database is opened."""

import selectors
import sqlite3
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError, DisconnectionError

from kinfill.errors import InvalidInputError
from kinfill.settings import Settings

BUSY_SECONDS = 30
READ_ONLY_SQLSTATE = "25006"
_RESPONSE_TIMEOUT_SECONDS = 3
# After a failover, a pool that only reads would otherwise stay on the old server.
_CONNECTION_LIFETIME_SECONDS = 30
_POOL: dict[str, Any] = {"pool_size": 5, "max_overflow": 15, "pool_timeout": 5}


def open_engine(settings: Settings) -> Engine:
    url = _resolve_database_url(settings)
    if url.get_backend_name() == "sqlite":
        try:
            return _open_sqlite(url)
        except OSError as error:
            raise InvalidInputError(f"Cannot use {error.filename}: {error.strerror}.") from None
    return _open_postgresql(url, settings.lease_seconds)


def _resolve_database_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data_dir.resolve() / "kinfill.db"))
    try:
        url = make_url(settings.database_url.get_secret_value())
    except ArgumentError, ValueError:
        raise InvalidInputError("KINFILL_DATABASE_URL is not a URL.") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise InvalidInputError("KINFILL_DATABASE_URL must name PostgreSQL or a SQLite file.")


def _open_postgresql(url: URL, lease_seconds: float) -> Engine:
    # Without these, an unreachable server blocks its callers for 15 minutes.
    timeouts = {
        "connect_timeout": _RESPONSE_TIMEOUT_SECONDS,
        "tcp_user_timeout": 10_000,
        "keepalives_idle": 5,
        "keepalives_interval": 2,
        "keepalives_count": 3,
    }
    connect_args: dict[str, Any] = {
        **{name: value for name, value in timeouts.items() if name not in url.query},
        # Behind a transaction pooler, the next transaction may run in another session.
        "prepare_threshold": None,
        # The default is the database's encoding, and for SQL_ASCII the driver returns bytes.
        "client_encoding": "UTF8",
    }
    engine = create_engine(
        url,
        connect_args=connect_args,
        pool_recycle=_CONNECTION_LIFETIME_SECONDS,
        hide_parameters=True,
        **_POOL,
    )

    event.listen(engine, "checkout", _ping_connection)
    event.listen(engine, "handle_error", _disconnect_if_read_only)

    @event.listens_for(engine, "begin")
    def on_begin(connection: Connection) -> None:
        # A process frozen in the middle of a write must not keep its locks.
        if connection.get_execution_options().get("writes"):
            milliseconds = int(max(lease_seconds, 5) * 1000)
            connection.exec_driver_sql(
                f"SET LOCAL idle_in_transaction_session_timeout = {milliseconds}"
            )

    return engine


def _disconnect_if_read_only(context: ExceptionContext) -> None:
    """Discard the pool: after a failover, new connections reach the new primary."""
    if getattr(context.original_exception, "sqlstate", None) == READ_ONLY_SQLSTATE:
        context.is_disconnect = True


def _ping_connection(connection: Any, record: Any, proxy: Any) -> None:
    """Have the pool replace a dead connection. Its own ping waits for ever on a frozen server."""
    import psycopg  # slow to import, and unused on SQLite

    pg_connection = connection.pgconn
    try:
        pg_connection.send_query(b"")
        with selectors.DefaultSelector() as selector:
            selector.register(pg_connection.socket, selectors.EVENT_READ)
            while pg_connection.is_busy() or pg_connection.get_result() is not None:
                if pg_connection.is_busy():
                    if not selector.select(_RESPONSE_TIMEOUT_SECONDS):
                        raise DisconnectionError
                    pg_connection.consume_input()
    except psycopg.OperationalError:
        raise DisconnectionError from None
    if connection.closed:
        raise DisconnectionError


def _open_sqlite(url: URL) -> Engine:
    path = Path(str(url.database))
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Switching to WAL ignores the busy timeout, so concurrent processes need a file lock.
    with FileLock(path.with_name(path.name + ".lock")):
        if not path.exists():
            path.touch(mode=0o600)
        connection = sqlite3.connect(path, timeout=BUSY_SECONDS)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.close()
    engine = create_engine(
        url, connect_args={"timeout": BUSY_SECONDS}, hide_parameters=True, **_POOL
    )

    @event.listens_for(engine, "connect")
    def on_connect(connection: sqlite3.Connection, record: Any) -> None:
        connection.isolation_level = None  # transactions are begun below, not by the driver
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA journal_size_limit = 67108864")

    @event.listens_for(engine, "begin")
    def on_begin(connection: Connection) -> None:
        # Upgrading a read transaction to a write fails at once, ignoring the busy timeout.
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine

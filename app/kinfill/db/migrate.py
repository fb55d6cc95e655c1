"""Apply migrations at startup. A lock serialises replicas that start together."""

import threading

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, text

from kinfill.db.base import list_tables
from kinfill.db.connection import Database, DatabasePermissionError, translate_errors
from kinfill.errors import KinfillError

_ADVISORY_LOCK = int.from_bytes(b"kinfill")
_alembic_in_use = threading.Lock()  # its context is global to the process
_UNOWNED_TABLE = text(
    "SELECT relname, CAST(relowner AS regrole), quote_ident(current_user) FROM pg_class"
    " WHERE relname = ANY (:tables) AND pg_table_is_visible(oid)"
    " AND NOT pg_has_role(relowner, 'USAGE') ORDER BY relname LIMIT 1"
)


def migrate_database(database: Database) -> None:
    """Apply every missing migration in one transaction."""
    config = Config()
    config.set_main_option("script_location", "kinfill_migrations:")
    with _alembic_in_use, translate_errors(), database.writer.connect() as connection:
        if database.is_sqlite:
            # Altering a table recreates it, which would cascade to its children's rows.
            connection.connection.cursor().execute("PRAGMA foreign_keys = OFF")
        try:
            with connection.begin():
                if not database.is_sqlite:
                    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_ADVISORY_LOCK})")
                    _require_ownership(connection)
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        except CommandError as error:
            raise KinfillError(
                "The database was written by a newer version of kinfill.", code="unknown_schema"
            ) from error
        finally:
            connection.invalidate()  # so that it is not reused without foreign keys


def _require_ownership(connection: Connection) -> None:
    """With grants alone every request would succeed, but no deletion could be purged."""
    tables = [table.name for table in list_tables()]
    if row := connection.execute(_UNOWNED_TABLE, {"tables": tables}).first():
        table, owner, role = row
        raise DatabasePermissionError(
            f"The role {role} does not own the table {table}, so it can neither migrate it nor "
            f"wipe deleted data. Connect as its owner, {owner}, or have an administrator run: "
            f"ALTER TABLE {table} OWNER TO {role}; and likewise for kinfill's other tables."
        )

"""`kinfill backup` and `kinfill restore`."""

from pathlib import Path
from typing import Annotated

import typer

from kinfill.cli.service.serve import DataDir


def backup(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="The file to create.")],
    data_dir: DataDir = None,
) -> None:
    """Copy the whole database to one file. The service may keep running."""
    from kinfill.db.backup import write_backup
    from kinfill.settings import read_settings

    rows = write_backup(read_settings(data_dir), file)
    print(f"Wrote {rows} rows to {file}. It holds patient data: guard it as you do the database.")


def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A backup.")],
    data_dir: DataDir = None,
) -> None:
    """Load a backup into a new database, SQLite or PostgreSQL, before the service first starts."""
    from kinfill.db.backup import restore_backup
    from kinfill.settings import read_settings

    rows = restore_backup(read_settings(data_dir), file)
    print(f"Restored {rows} rows from {file}.")

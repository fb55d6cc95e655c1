"""`kinfill serve`."""

from pathlib import Path
from typing import Annotated

import typer

DataDir = Annotated[
    Path | None,
    typer.Option(
        help="The directory for the SQLite database and the first key.",
        show_default="kinfill-data",
        file_okay=False,
    ),
]


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    data_dir: DataDir = None,
    workers: Annotated[int, typer.Option(min=1, help="How many API processes to run.")] = 1,
    demo: Annotated[
        bool, typer.Option("--demo", help="Train on a sample table and impute a record.")
    ] = False,
) -> None:
    """Run the API. Unless KINFILL_BROKER_URL is set, run its jobs too."""
    from kinfill.cli.service.server import run_server
    from kinfill.cli.service.startup import require_posix
    from kinfill.settings import read_settings

    require_posix()
    run_server(read_settings(data_dir), host, port, workers, demo)

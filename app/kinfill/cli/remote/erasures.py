"""`kinfill erasures`."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from kinfill.cli.remote.common import (
    Limit,
    Quiet,
    Remote,
    Wait,
    Yes,
    confirm_action,
    create_group,
    with_remote,
)
from kinfill.cli.terminal import print_notes, print_stdout, print_table
from kinfill.errors import InvalidInputError
from kinfill.schemas.erasures import Erasure

app = create_group("Erase people from every dataset, model and output.")


@app.command()
@with_remote
def create(
    remote: Remote,
    column: Annotated[str, typer.Argument(help="The column that identifies people.")],
    values: Annotated[list[str] | None, typer.Argument(help="Their identifiers.")] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            dir_okay=False,
            allow_dash=True,
            help="Identifiers, one a line, or - to pipe. Keeps them out of the shell's history.",
        ),
    ] = None,
    wait: Wait = True,
    yes: Yes = False,
    quiet: Quiet = False,
) -> None:
    """Remove people's rows, retrain the models that hold them, and recompute the outputs."""
    identifiers = [*(values or ()), *(_read_lines(file) if file else ())]
    if not identifiers:
        raise typer.BadParameter("Give at least one identifier, or --file.")
    confirm_action(f"Erase {len(identifiers):,} values of '{column}'? It cannot be undone.", yes)
    erasure = remote.client.erasures.create(column, identifiers, wait=False)
    if wait:
        remote.follow_job(erasure.job.id)
        erasure = remote.client.erasures.get(erasure.id)
    remote.print_response(erasure, _print_erasure, erasure.id if quiet else "")


@app.command("list")
@with_remote
def list_erasures(remote: Remote, limit: Limit = None) -> None:
    """List the erasures, newest first."""
    remote.print_response(remote.client.erasures.list(limit=limit), _print_list)


@app.command()
@with_remote
def show(remote: Remote, erasure: str) -> None:
    """Show what an erasure rewrote, and what it could not check."""
    remote.print_response(remote.client.erasures.get(erasure), _print_erasure)


def _read_lines(file: Path) -> list[str]:
    from kinfill.formats.readers.text import decode_text

    content = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
    with suppress(InvalidInputError):
        text, _, warnings = decode_text(content, None)
        if not warnings:  # a guessed encoding could misspell a person, who would then stay
            return [line for line in text.splitlines() if line.strip()]
    raise InvalidInputError(f"{file} is not UTF-8 or UTF-16 text with one identifier a line.")


def _print_list(erasures: Sequence[Erasure]) -> None:
    rows = (
        (e.id, e.job.status, len(e.rewritten), len(e.unchecked), e.created_at, e.column)
        for e in erasures
    )
    print_table(("id", "status", "rewritten", "unchecked", "created", "column"), rows)


def _print_erasure(erasure: Erasure) -> None:
    print_stdout(f"{erasure.id}: {erasure.job.status} ({erasure.job.id})")
    if erasure.job.error:
        print_stdout(erasure.job.error.detail)
    if erasure.rewritten:
        rows = ((r.kind, r.id, r.action, r.rows, r.detail) for r in erasure.rewritten)
        print_table(("kind", "id", "action", "rows", "detail"), rows)
    unchecked = [f"{entry.id}: {entry.detail}" for entry in erasure.unchecked]
    print_notes("Not checked", unchecked, truncate=False)
    if erasure.unmatched:
        positions = ", ".join(str(index + 1) for index in erasure.unmatched)
        print_stdout(f"No row matched the values at these positions, counted from 1: {positions}.")
    if erasure.job.status == "succeeded" and not erasure.wiped:
        print_stdout("The database has yet to wipe the deleted bytes. It does so when it can.")

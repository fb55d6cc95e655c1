"""`kinfill datasets`."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from kinfill.cli.read_flags import to_flag_names, with_read_flags
from kinfill.cli.remote.common import (
    Limit,
    Quiet,
    Remote,
    Yes,
    create_group,
    with_remote,
)
from kinfill.cli.remote.deletion import DryRun, confirm_deletion
from kinfill.cli.remote.variables import print_variables
from kinfill.cli.terminal import print_notes, print_stdout, print_table, to_printable
from kinfill.errors import InvalidInputError
from kinfill.formats.options import ReadOptions
from kinfill.long_table import Aggregate
from kinfill.schemas.datasets import Dataset, DatasetDeletion, DatasetSummary, Preview
from kinfill.table import Column

app = create_group("Upload, extend, inspect and delete tables.")

_MAX_LEVELS = 6


File = Annotated[
    Path,
    typer.Argument(exists=True, dir_okay=False, allow_dash=True, help="A table, or - to pipe."),
]
OptionsModel = Annotated[str | None, typer.Option(help="Reuse this model's read options.")]


@app.command()
@with_remote
@with_read_flags
def upload(
    remote: Remote,
    file: File,
    *,
    name: Annotated[str | None, typer.Option(help="By default, the file's.")] = None,
    model: OptionsModel = None,
    quiet: Quiet = False,
    read_options: ReadOptions,
) -> None:
    """Store a table and show its profile."""
    send = partial(remote.client.datasets.upload, name=name, model=model)
    dataset = _send_file(send, file, read_options)
    remote.print_response(dataset, _print_dataset, dataset.id if quiet else "")


@app.command()
@with_remote
@with_read_flags
def append(
    remote: Remote,
    dataset: Annotated[str, typer.Argument(help="The id of the dataset whose rows come first.")],
    file: File,
    *,
    name: Annotated[str | None, typer.Option(help="By default, the old dataset's.")] = None,
    quiet: Quiet = False,
    read_options: ReadOptions,
) -> None:
    """Make a new dataset of a dataset's rows and a file's."""
    send = partial(remote.client.datasets.append, dataset, name=name)
    appended = _send_file(send, file, read_options)
    remote.print_response(appended, _print_dataset, appended.id if quiet else "")


@app.command()
@with_remote
@with_read_flags
def preview(
    remote: Remote, file: File, *, model: OptionsModel = None, read_options: ReadOptions
) -> None:
    """Show how a file would be read, without storing it."""
    send = partial(remote.client.datasets.preview_upload, model=model)
    response = _send_file(send, file, read_options)
    if response.problem and not remote.as_json:
        raise InvalidInputError(to_flag_names(response.problem.detail), code=response.problem.code)
    remote.print_response(response, _print_preview)


@app.command()
@with_remote
def head(remote: Remote, dataset: str) -> None:
    """Show a dataset's first rows, and how its file was read."""
    remote.print_response(remote.client.datasets.preview(dataset), _print_preview)


@app.command()
@with_remote
def pivot(
    remote: Remote,
    dataset: str,
    period: Annotated[
        str | None, typer.Option(help="Such as 6h, 1d or 1mo. By default, each distinct time.")
    ] = None,
    aggregate: Annotated[Aggregate, typer.Option(help="Of a period's values.")] = "last",
    variable: Annotated[
        list[str] | None, typer.Option(help="A variable to keep. By default, the 200 commonest.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="Of the new dataset.")] = None,
    quiet: Quiet = False,
) -> None:
    """From a long table, make a dataset with a row per subject and period."""
    pivoted = remote.client.datasets.pivot(
        dataset, period, aggregate=aggregate, variables=variable or None, name=name
    )
    remote.print_response(pivoted, _print_dataset, pivoted.id if quiet else "")


@app.command("list")
@with_remote
def list_datasets(remote: Remote, limit: Limit = None) -> None:
    """List the datasets, newest first."""
    remote.print_response(remote.client.datasets.list(limit=limit), _print_list)


@app.command()
@with_remote
def show(remote: Remote, dataset: str) -> None:
    """Show a dataset's columns and warnings."""
    remote.print_response(remote.client.datasets.get(dataset), _print_dataset)


@app.command()
@with_remote
def delete(
    remote: Remote,
    dataset: str,
    cascade: Annotated[
        bool, typer.Option("--cascade", help="Also delete the versions trained on it.")
    ] = False,
    yes: Yes = False,
    dry_run: DryRun = False,
) -> None:
    """Delete a dataset and its imputations."""
    plan = partial(remote.client.datasets.plan_deletion, dataset, cascade=cascade)
    if confirm_deletion(remote, dataset, plan, yes=yes, dry_run=dry_run):
        deletion = remote.client.datasets.delete(dataset, cascade=cascade)
        remote.print_response(deletion, _print_deletion)


def _send_file[Response](
    send: Callable[..., Response], file: Path, read_options: ReadOptions
) -> Response:
    table = sys.stdin.buffer.read() if str(file) == "-" else file
    try:
        return send(table, **read_options.model_dump(exclude_defaults=True))
    except InvalidInputError as error:
        faults = error.faults if error.code == "type_mismatch" else []
        raise InvalidInputError(
            to_flag_names(error.detail), code=error.code, faults=faults
        ) from None


def _print_preview(preview: Preview) -> None:
    print_stdout(f"{preview.row_count:,} rows, {len(preview.columns):,} columns")
    types = [f"({column.type})" for column in preview.columns]
    print_table([to_printable(column.name) for column in preview.columns], [types, *preview.rows])
    options = [to_flag_names(f"`{name}`") + f" {value}" for name, value in preview.options.items()]
    print_notes("Read with", options)
    print_notes("Sheets", preview.choices.get("sheet", []))
    print_notes("Warnings", [to_flag_names(warning) for warning in preview.warnings])


def _print_list(datasets: Sequence[DatasetSummary]) -> None:
    rows = ((d.id, f"{d.rows:,}", d.column_count, d.created_at, d.name) for d in datasets)
    print_table(("id", "rows", "columns", "created", "name"), rows)


def _print_dataset(dataset: Dataset) -> None:
    print_stdout(f"{dataset.id}: {dataset.rows:,} rows, {dataset.column_count:,} columns")
    rows = ((c.name, c.type, f"{c.missing:,}", _describe_values(c)) for c in dataset.columns)
    print_table(("column", "type", "missing", "values"), rows)
    for column in dataset.columns:
        if column.role == "predictor":
            print_stdout(f"'{column.name}' is a date of birth: it predicts, but is not filled.")
        elif column.role:
            print_stdout(f"The {column.role} is '{column.name}'.")
    print_variables(dataset)
    print_notes("Warnings", [to_flag_names(warning) for warning in dataset.warnings])


def _describe_values(column: Column) -> object:
    if column.identifier:
        return "an identifier"
    if column.levels:
        rest = len(column.levels) - _MAX_LEVELS
        return column.levels[:_MAX_LEVELS] + ([f"and {rest:,} more"] if rest > 0 else [])
    return None if column.min is None else f"{column.min} to {column.max}"


def _print_deletion(deletion: DatasetDeletion) -> None:
    deleted = [deletion.id, *deletion.deleted_models, *deletion.deleted_imputations]
    print_stdout(f"Deleted {', '.join(deleted)}.")
    print_notes("These versions still hold its rows", deletion.remaining_models)
    datasets = deletion.effects.remaining_datasets if deletion.effects else []
    print_notes("These datasets still hold its rows", [dataset.id for dataset in datasets])

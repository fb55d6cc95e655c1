"""The command's entry point. Commands import what they need when run, so `--help` is quick."""

import io
import sys

import typer

from kinfill.cli.fill.command import fill
from kinfill.cli.remote import (
    analyses,
    datasets,
    erasures,
    fhir,
    imputations,
    jobs,
    keys,
    models,
    webhooks,
)
from kinfill.cli.remote.impute import impute
from kinfill.cli.service.backup import backup, restore
from kinfill.cli.service.serve import serve
from kinfill.cli.service.worker import worker
from kinfill.cli.terminal import print_stderr
from kinfill.errors import (
    ForbiddenError,
    KinfillError,
    NotFoundError,
    RetryLaterError,
    UnauthorizedError,
)

_REMOTE = "Use a running service"

app = typer.Typer(
    help="Imputation as a service: fill incomplete records by predictive matching.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command(rich_help_panel="With no server")(fill)
for command in (serve, worker, backup, restore):
    app.command(rich_help_panel="Run the service")(command)
app.command(rich_help_panel=_REMOTE)(impute)
for module in (datasets, models, imputations, fhir, analyses, erasures, jobs, webhooks, keys):
    app.add_typer(module.app, name=module.__name__.rpartition(".")[2], rich_help_panel=_REMOTE)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a column's name may not fit its encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except KinfillError as error:
        _print_error(error)
        sys.exit(_get_exit_status(error))
    except OSError as error:
        prefix = f"{error.filename}: " if error.filename else ""
        print_stderr(f"Error: {prefix}{error.strerror or error}.")
        sys.exit(1)
    except UnicodeError as error:
        print_stderr(f"Error: An argument or a key is not valid text ({error}).")
        sys.exit(1)


def _print_error(error: KinfillError) -> None:
    print_stderr(f"Error: {error.detail}")
    for fault in error.faults:
        if fault.detail not in error.detail:
            print_stderr(f"  {fault.pointer}: {fault.detail}")
    if error.code == "internal_error":
        for note in getattr(error, "__notes__", ()):
            print_stderr(note)
    elif error.code == "unreachable":
        print_stderr("Start the service with `kinfill serve`, or say where it is with --url.")


def _get_exit_status(error: KinfillError) -> int:
    """2 is typer's, for a mistake in the command itself."""
    from kinfill.client.errors import JobFailedError, WaitTimeoutError

    statuses = {
        UnauthorizedError: 3,
        ForbiddenError: 3,
        NotFoundError: 4,
        JobFailedError: 5,
        RetryLaterError: 6,
        WaitTimeoutError: 7,
    }
    return next((status for kind, status in statuses.items() if isinstance(error, kind)), 1)

"""What the commands against a server share: their flags, their client and their output."""

import functools
import inspect
import json
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from pydantic_core import to_jsonable_python

from kinfill.cli.terminal import print_stderr, print_stdout, to_printable
from kinfill.schemas.jobs import Job

if TYPE_CHECKING:
    from kinfill.client.client import Client

Command = Callable[..., None]

Limit = Annotated[int | None, typer.Option(min=1, help="Only the newest this many.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print only what names the result.")]
Wait = Annotated[bool, typer.Option(help="Wait for the job to end.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first on a terminal.")]
Reference = Annotated[str, typer.Argument(help="NAME, NAME@3 or NAME@ALIAS.")]


def _build_server_option(help: str, default: str | bool = False) -> Any:
    return typer.Option(help=help, show_default=default, rich_help_panel="Server")


_FLAGS: dict[str, tuple[Any, object]] = {
    "as_json": (Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")], False),
    "url": (
        Annotated[str | None, _build_server_option("Or KINFILL_URL.", "http://127.0.0.1:8000")],
        None,
    ),
    "key": (
        Annotated[
            str | None, _build_server_option("Or KINFILL_KEY, which other users cannot see.")
        ],
        None,
    ),
    "data_dir": (
        Annotated[Path | None, _build_server_option("Send the first key in this data directory.")],
        None,
    ),
}


class Remote:
    def __init__(self, client: Client, as_json: bool):
        self.client, self.as_json = client, as_json

    def print_response[Response](
        self, response: Response, print_text: Callable[[Response], None], quiet_text: str = ""
    ) -> None:
        """`quiet_text` replaces the text, for --quiet."""
        if self.as_json:
            print(json.dumps(to_jsonable_python(response), indent=2))
        elif quiet_text:
            print_stdout(quiet_text)
        else:
            print_text(response)

    def print_result(self, message: str, **fields: object) -> None:
        self.print_response(fields, lambda _: print_stdout(message))

    def follow_job(self, job_id: str, timeout: float | None = None) -> Job:
        """Wait for a job, with a progress bar on a terminal."""
        from rich.console import Console
        from rich.progress import Progress

        with Progress(
            console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
        ) as bar:
            task = bar.add_task("", total=1)

            def update_progress(job: Job) -> None:
                bar.update(task, description=job.status, completed=job.progress)

            try:
                return self.client.jobs.wait(
                    job_id, timeout=timeout, on_progress=None if bar.disable else update_progress
                )
            except KeyboardInterrupt:
                print_stderr(
                    f"The job goes on. To stop it: kinfill jobs cancel {shlex.quote(job_id)}"
                )
                raise


def with_remote(command: Command) -> Command:
    """Add the shared flags to `command`, and pass it a `Remote` as `remote`."""

    @functools.wraps(command)
    def run_command(
        *, as_json: bool, url: str | None, key: str | None, data_dir: Path | None, **arguments: Any
    ) -> None:
        from kinfill.client.client import Client

        with Client(url, key, data_dir=data_dir) as client:
            command(remote=Remote(client, as_json), **arguments)

    command_parameters = [
        p for p in inspect.signature(command).parameters.values() if p.name != "remote"
    ]
    parameters = command_parameters + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        for name, (kind, default) in _FLAGS.items()
    ]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def create_group(help: str) -> typer.Typer:
    return typer.Typer(help=help, no_args_is_help=True)


def confirm_action(question: str, yes: bool) -> None:
    if not yes and sys.stdin.isatty():
        typer.confirm(to_printable(question), abort=True, err=True)

"""`kinfill imputations`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from kinfill.cli.flags import OUTPUT, Draws, DriftAction, EscapeFormulas, FillMode, MarkCells, Seed
from kinfill.cli.remote.common import (
    Limit,
    Quiet,
    Reference,
    Remote,
    Wait,
    Yes,
    confirm_action,
    create_group,
    with_remote,
)
from kinfill.cli.remote.jobs import print_job
from kinfill.cli.rules_file import parse_document
from kinfill.cli.terminal import print_stdout, print_table, print_unfilled
from kinfill.formats.writers.destination import infer_output_format
from kinfill.schemas.imputations import Imputation, ImputationSummary

app = create_group("Fill whole datasets, and download them.")


@app.command()
@with_remote
def create(
    remote: Remote,
    model: Reference,
    dataset: Annotated[str, typer.Argument(help="The dataset's id.")],
    output: Annotated[Path | None, OUTPUT] = None,
    mode: FillMode = "draw",
    draws: Draws = 1,
    seed: Seed = None,
    compatible_with: Annotated[
        Path | None,
        typer.Option(
            help="A JSON or TOML file with an analysis for the draws to suit.",
            exists=True,
            dir_okay=False,
        ),
    ] = None,
    on_drift: DriftAction = "fail",
    flags: MarkCells = True,
    escape_formulas: EscapeFormulas = True,
    wait: Wait = True,
    quiet: Quiet = False,
) -> None:
    """Fill a dataset, and with -o download it."""
    if output:
        infer_output_format(output)
        if not wait:
            raise typer.BadParameter("--output needs the job's result, so it has to wait.")
        if not output.parent.is_dir():
            raise typer.BadParameter("The directory of --output does not exist.")
    imputations = remote.client.imputations
    imputation = imputations.create(
        model,
        dataset,
        mode=mode,
        draws=draws,
        seed=seed,
        compatible_with=parse_document(compatible_with) if compatible_with else None,
        on_drift=on_drift,
        wait=False,
    )
    if wait:
        remote.follow_job(imputation.job.id)
        imputation = imputations.get(imputation.id)
    # Shown first, so that a download that fails can be repeated by the id.
    remote.print_response(imputation, _print_imputation, imputation.id if quiet else "")
    if output:
        imputations.download(imputation.id, output, flags=flags, escape_formulas=escape_formulas)


@app.command("list")
@with_remote
def list_imputations(remote: Remote, limit: Limit = None) -> None:
    """List the imputations, newest first."""
    remote.print_response(remote.client.imputations.list(limit=limit), _print_list)


@app.command()
@with_remote
def show(remote: Remote, imputation: str) -> None:
    """Show what an imputation filled and what it left."""
    remote.print_response(remote.client.imputations.get(imputation), _print_imputation)


@app.command()
@with_remote
def download(
    remote: Remote,
    imputation: str,
    output: Annotated[Path, OUTPUT],
    flags: MarkCells = True,
    escape_formulas: EscapeFormulas = True,
) -> None:
    """Write a filled table. Several draws come in mice's long form."""
    imputations = remote.client.imputations
    imputations.download(imputation, output, flags=flags, escape_formulas=escape_formulas)
    remote.print_result(f"Wrote {output}.", output=output)


@app.command()
@with_remote
def delete(remote: Remote, imputation: str, yes: Yes = False) -> None:
    """Delete an imputation and its analyses."""
    confirm_action(f"Delete {imputation}, with its analyses?", yes)
    remote.client.imputations.delete(imputation)
    remote.print_result(f"Deleted {imputation}.", deleted=imputation)


def _print_list(imputations: Sequence[ImputationSummary]) -> None:
    rows = ((i.id, i.job.status, i.model, i.dataset, i.mode, i.draws, i.seed) for i in imputations)
    print_table(("id", "status", "model", "dataset", "mode", "draws", "seed"), rows)


def _print_imputation(imputation: Imputation) -> None:
    _print_list([imputation])
    if (outcome := imputation.outcome) is None:
        print_job(imputation.job)
        return
    unread = f" {outcome.problem_rows:,} could not be read." if outcome.problem_rows else ""
    print_stdout(f"Filled {sum(outcome.filled.values()):,} cells in {outcome.rows:,} rows.{unread}")
    print_unfilled(outcome)

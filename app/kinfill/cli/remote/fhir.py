"""`kinfill fhir`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from kinfill.cli.flags import FillMode, Seed
from kinfill.cli.remote.common import Reference, Remote, create_group, with_remote

app = create_group("Estimate FHIR Observations.")


@app.command()
@with_remote
def impute(
    remote: Remote,
    model: Reference,
    bundle: Annotated[
        Path,
        typer.Argument(
            exists=True, dir_okay=False, allow_dash=True, help="A Bundle, or - to pipe."
        ),
    ],
    code: Annotated[
        list[str] | None,
        typer.Option(help="A code to estimate. Without any, the absent values are estimated."),
    ] = None,
    at: Annotated[str | None, typer.Option(help="By default, each patient's latest time.")] = None,
    mode: FillMode = "best",
    seed: Seed = None,
) -> None:
    """Print a Bundle of new Observations, labelled as machine-made, and their Provenance."""
    content = sys.stdin.buffer.read() if str(bundle) == "-" else bundle
    estimates = remote.client.fhir.impute(
        model, content, codes=code or (), at=at, mode=mode, seed=seed
    )
    print(json.dumps(estimates, indent=2))

"""The flags that `fill` shares with the commands against a server."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from kinfill.drift_results import OnDrift
from kinfill.spec import MAX_DRAWS, MAX_SEED, MethodName, Mode

Rules = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="Column rules or a spec, as JSON or TOML."),
]
Method = Annotated[MethodName | None, typer.Option(help="By default, auto.")]
Discover = Annotated[
    bool | None, typer.Option(help="Add the rules that training finds in the data. On by default.")
]
DisableRule = Annotated[
    list[str] | None,
    typer.Option(metavar="ID", help="Leave out a discovered rule, or a kind such as `skip`."),
]
Direction = Annotated[
    Literal["both", "past"] | None,
    typer.Option(help="With a subject and a time, `past` uses no later row. By default, both."),
]
FillMode = Annotated[
    Mode, typer.Option(help="`best` is the most accurate guess, but unfit for inference.")
]
Draws = Annotated[int, typer.Option(min=1, max=MAX_DRAWS, help="Several, for multiple imputation.")]
Seed = Annotated[int | None, typer.Option(min=0, max=MAX_SEED, help="Chosen when absent.")]
DriftAction = Annotated[
    OnDrift, typer.Option(help="For a column in another unit or coding than in training.")
]
MarkCells = Annotated[bool, typer.Option(help="Mark the filled cells.")]
EscapeFormulas = Annotated[
    bool, typer.Option(help="In CSV, put ' before text that a spreadsheet would run.")
]
OUTPUT = typer.Option(
    "--output",
    "-o",
    dir_okay=False,
    help="The .csv, .xlsx, .parquet, .jsonl or .fhir.ndjson to write.",
)

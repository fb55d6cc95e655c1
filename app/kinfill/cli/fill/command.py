"""`kinfill fill`."""

from pathlib import Path
from typing import Annotated

import typer

from kinfill.cli.flags import (
    OUTPUT,
    Direction,
    DisableRule,
    Discover,
    Draws,
    DriftAction,
    EscapeFormulas,
    FillMode,
    MarkCells,
    Method,
    Rules,
)
from kinfill.cli.read_flags import with_read_flags
from kinfill.cli.rules_file import read_spec
from kinfill.cores import get_thread_count
from kinfill.errors import InvalidInputError
from kinfill.formats.options import ReadOptions
from kinfill.formats.writers.destination import infer_output_format
from kinfill.services.system.kernels import freeze_allocations
from kinfill.spec import MAX_SEED, ModelSpec


@with_read_flags
def fill(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The table to fill.")],
    *,
    output: Annotated[Path, OUTPUT],
    model: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="An exported model, in place of training."),
    ] = None,
    on_drift: DriftAction = "fail",
    rules: Rules = None,
    method: Method = None,
    direction: Direction = None,
    discover: Discover = None,
    disable_rule: DisableRule = None,
    mode: FillMode = "draw",
    draws: Draws = 1,
    seed: Annotated[int, typer.Option(min=0, max=MAX_SEED, help="Seeds the draws.")] = 0,
    flags: MarkCells = True,
    escape_formulas: EscapeFormulas = True,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
    read_options: ReadOptions,
) -> None:
    """Train on a table, or load a model, and fill its gaps, with no server."""
    output_format = infer_output_format(output)
    if output.exists() and any(output.samefile(path) for path in (file, model) if path):
        raise InvalidInputError("The output would overwrite the input. Choose another name.")
    if model and (rules or method or direction or disable_rule or discover is not None):
        raise typer.BadParameter(
            "--model is trained already, so it takes no --rules, --method, --direction, "
            "--discover or --disable-rule."
        )
    spec = read_spec(
        rules, disable_rule or (), method=method, direction=direction, discover=discover
    )

    with freeze_allocations():
        from kinfill.cli.fill.model_source import StoredModel, open_stored_model
        from kinfill.cli.fill.pipeline import Output, fill_file
        from kinfill.cli.fill.summary import print_summary
        from kinfill.engine.core.options import FillOptions

    target = Output(output, output_format, flags, escape_formulas)
    options = FillOptions(seed, mode, draws, threads=get_thread_count())
    source: ModelSpec | StoredModel = spec
    if model:
        source, read_options = open_stored_model(model, on_drift, read_options)
    summary = fill_file(file, read_options, source, options, target)
    print_summary(summary, as_json=as_json)

"""The steps of `kinfill fill`: read, train, fill and write."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl
from rich.console import Console
from rich.progress import Progress

from kinfill.cli.fill.chunks import fill_row_ranges
from kinfill.cli.fill.long_table import fill_long_table, resolve_output_format
from kinfill.cli.fill.model_source import StoredModel, obtain_model
from kinfill.cli.fill.summary import Summary
from kinfill.cli.read_flags import to_flag_names
from kinfill.engine.core.options import FillOptions
from kinfill.engine.imputation.partitioning import partition_rows
from kinfill.errors import InvalidInputError
from kinfill.formats.options import Limits, OutputFormat, ReadOptions
from kinfill.formats.profiling.profile import Dataset
from kinfill.formats.reading import read_table
from kinfill.formats.values.reparsing import reparse_table
from kinfill.formats.writers.destination import open_atomic_output
from kinfill.formats.writers.restoring import (
    ColumnOutput,
    list_number_columns,
    plan_output,
    restore_cells,
)
from kinfill.formats.writers.table import write_frames
from kinfill.formats.writers.workbook import check_sheet_size
from kinfill.schemas.imputations import ImputationOutcome
from kinfill.services.storage.drift_store import attach_drift
from kinfill.services.storage.outcomes import merge_outcomes
from kinfill.settings import read_settings
from kinfill.spec import ModelSpec
from kinfill.table import Table

_CHUNK_CELLS = 2_000_000


class Output(NamedTuple):
    path: Path
    format: OutputFormat
    with_flags: bool
    escape_formulas: bool


def fill_file(
    file: Path,
    read_options: ReadOptions,
    source: ModelSpec | StoredModel,
    options: FillOptions,
    output: Output,
) -> Summary:
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    with open_atomic_output(output.path) as sink, bar:
        task = bar.add_task("Reading", total=1)

        def start_stage(name: str) -> Callable[[float], None]:
            bar.reset(task, description=name)
            return lambda fraction: bar.update(task, completed=fraction)

        dataset = _read_input(file, read_options)
        table, frame = dataset.table, dataset.table.frame
        output = output._replace(format=resolve_output_format(table, output.path, output.format))
        if output.format == "xlsx":
            check_sheet_size(frame.height * (options.draws + (options.draws > 1)), frame.width)
        model, drift = obtain_model(source, dataset.table, start_stage("Training"), options.threads)
        outcomes: list[ImputationOutcome] = []
        progress = start_stage("Filling")
        ranges = partition_rows(frame.height, _CHUNK_CELLS, frame.width * options.draws)
        if long := fill_long_table(model, table, options, progress):
            plan, chunks = long.plan_output(), long.iter_chunks(ranges)
            outcomes.append(long.summarise())
        else:
            plan, parsed = plan_output(table, model.schema), reparse_table(table, model.schema)
            chunks = fill_row_ranges(model, parsed, ranges, options, outcomes, progress)
        write_frames(
            _iter_restored_chunks(
                table, zip(ranges, chunks, strict=True), plan, output.format, start_stage
            ),
            output.format,
            sink,
            with_flags=output.with_flags,
            escape_formulas=output.escape_formulas,
            number_columns=list_number_columns(plan),
        )
    outcome = attach_drift(merge_outcomes(outcomes), drift)
    # A stored model's warnings are of another table.
    training_warnings = model.report.warnings if isinstance(source, ModelSpec) else []
    warnings = [*map(to_flag_names, dataset.warnings), *training_warnings, *outcome.warnings]
    outcome = outcome.model_copy(update={"warnings": list(dict.fromkeys(warnings))})
    return Summary(output.path, options, model.report, outcome)


def _read_input(file: Path, read_options: ReadOptions) -> Dataset:
    try:
        return read_table(file, read_options, Limits.from_settings(read_settings()))
    except InvalidInputError as error:
        raise InvalidInputError(to_flag_names(error.detail), code=error.code) from None


def _iter_restored_chunks(
    table: Table,
    chunks: Iterator[tuple[slice, pl.DataFrame]],
    plan: dict[str, ColumnOutput],
    output_format: OutputFormat,
    start_stage: Callable[[str], Callable[[float], None]],
) -> Iterator[pl.DataFrame]:
    for chunk_rows, packed in chunks:
        yield restore_cells(
            packed,
            table.slice_rows(chunk_rows.start, chunk_rows.stop - chunk_rows.start),
            plan,
            output_format,
        )
    start_stage("Writing")

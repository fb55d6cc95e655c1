"""Fills the empty values of a long table, which keeps its shape and order."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from kinfill.cores import open_parallel_map
from kinfill.engine.columns.series import read_series
from kinfill.engine.core.arrays import Array
from kinfill.engine.core.options import FillOptions
from kinfill.engine.imputation.diagnostics import RowWarning
from kinfill.engine.imputation.frames import FilledFrame
from kinfill.engine.imputation.partitioning import partition_groups
from kinfill.engine.model.model import Model
from kinfill.errors import InvalidInputError
from kinfill.formats.fhir.estimates import EstimateWriter, Origin
from kinfill.formats.fhir.table import is_fhir_frame, list_sources
from kinfill.formats.long.cells import find_decimal_mark, read_cells
from kinfill.formats.long.occasions import select_measurements
from kinfill.formats.values.reparsing import reparse_table
from kinfill.formats.writers.restoring import ColumnOutput, plan_output
from kinfill.formats.writers.table import RESOURCES, pack_output_frame
from kinfill.long_table import LongColumns
from kinfill.schemas.imputations import ImputationOutcome
from kinfill.services.long.estimating import arrange_measurements, estimate_values, get_long_model
from kinfill.services.long.inputs import read_model_times
from kinfill.services.storage.outcomes import summarise_chunk
from kinfill.table import Notation, Table

# Measurements x the model's columns x draws, filled at once.
_CHUNK_CELLS = 2_000_000
_EXPLANATION_DRAWS = 4
_OTHER_COLUMN = "Only the values of a long table are filled. To fill this, pivot the table."


class FilledLongTable:
    """Holds only the filled values. The chunks of the output are built on demand."""

    def __init__(
        self,
        model: Model,
        table: Table,
        columns: LongColumns,
        options: FillOptions,
        origin: Origin | None,
        progress: Callable[[float], None],
    ) -> None:
        """Without `origin`, no FHIR resources are written."""
        self._model, self._table, self._columns = model, table, columns
        self._is_fhir = origin is not None and is_fhir_frame(table.frame)
        self._options, self._origin = options._replace(explain=self._is_fhir), origin
        self._cells, self._times = (
            read_cells(table, columns),
            read_model_times(model, table, columns),
        )
        self._check_variables()
        self._covariates = self._read_covariates()
        self._filled: Counter[str] = Counter()
        self._unfilled: dict[str, Counter[str]] = defaultdict(Counter)
        self._warning_counts: Counter[RowWarning] = Counter()
        self._estimates = self._fill_subjects(progress)

    def plan_output(self) -> dict[str, ColumnOutput]:
        plan, name = plan_output(self._table, self._model.schema), self._columns.value
        if name in plan:
            notation = plan[name].notation
            mark, decimals = find_decimal_mark(self._table, name), notation.min_decimals or 0
            is_text = notation.min_decimals is None
            notation = Notation(decimal=mark, min_decimals=decimals)
            plan[name] = ColumnOutput(notation=notation, is_text=is_text, is_passed_through=False)
        return plan

    def count_cells(self) -> FilledFrame:
        """Without draws or flags. Cells are counted by variable."""
        unfilled = {name: dict(reasons) for name, reasons in sorted(self._unfilled.items())}
        for column in self._covariates:
            name = self._model.schema.names[column]
            if count := int(np.isnan(self._covariates[column]).sum()):
                unfilled[name] = {_OTHER_COLUMN: count}
        warnings = [warning] if (warning := self._model.method.result_warning) else []
        empty = [pl.DataFrame()]
        return FilledFrame(empty, empty, unfilled, warnings, self._warning_counts, [])

    def summarise(self) -> ImputationOutcome:
        outcome = summarise_chunk(self.count_cells(), 0)
        update = {"rows": self._cells.height, "filled": dict(sorted(self._filled.items()))}
        return outcome.model_copy(update=update)

    def iter_chunks(self, ranges: Sequence[slice]) -> Iterator[pl.DataFrame]:
        """A frame from `pack_output_frame` for each of `ranges`."""
        estimates, names = self._estimates, self._columns
        value_dtype = self._table.frame.schema[names.value]
        if estimates["text"].count() or not value_dtype.is_numeric():
            value_dtype = pl.String()
        elif (estimates["number"] % 1 != 0).any():
            value_dtype = pl.Float64()
        for rows in ranges:
            frame = self._table.frame[rows]
            chunk = estimates.filter(pl.col("row").is_between(rows.start, rows.stop, "left"))
            draws, flags, resources = [], [], []
            for draw in range(self._options.draws):
                filled = chunk.filter(draw=draw).with_columns(pl.col("row") - rows.start)
                written = {names.value: _format_values(filled, value_dtype)}
                if names.unit is not None:
                    written[names.unit] = filled["unit"]
                cells, mask = _write_cells(frame, filled["row"], written)
                draws.append(cells)
                flags.append(mask)
                resources.append(
                    filled[RESOURCES].clear(frame.height).scatter(filled["row"], filled[RESOURCES])
                )
            packed = pack_output_frame(draws, flags)
            yield packed.with_columns(pl.concat(resources)) if self._is_fhir else packed

    def _check_variables(self) -> None:
        matcher = get_long_model(self._model).matcher
        if all(
            isinstance(matcher.find_match(key, None), str) for key in self._cells["key"].unique()
        ):
            raise InvalidInputError(
                "The table has none of the model's variables.", code="wrong_columns"
            )

    def _read_covariates(self) -> dict[int, Array]:
        schema, covariates = self._model.schema, {}
        for cells in reparse_table(self._table, schema):
            field = schema.find_field(cells.name)
            if field and field.name in schema.indices and cells.name not in self._columns.names:
                column = schema.indices[field.name]
                covariates[column] = read_series(schema.codecs[column], cells).values
        return covariates

    def _fill_subjects(self, progress: Callable[[float], None]) -> pl.DataFrame:
        """A row for each draw of each filled measurement."""
        options, chunks = self._options, list[pl.DataFrame]()
        cost = len(self._model.schema.read) * (options.draws + _EXPLANATION_DRAWS * options.explain)
        subjects = self._cells["subject"].rank("dense").cast(pl.Float64).to_numpy()
        groups = partition_groups(subjects, max(_CHUNK_CELLS // cost, 1))
        with open_parallel_map(options.threads) as parallel_map:
            for estimates, filled, unfilled, warning_counts in parallel_map(
                self._fill_rows, groups
            ):
                chunks.append(estimates)
                self._filled.update(filled)
                for name, reason in unfilled:
                    self._unfilled[name][reason] += 1
                self._warning_counts += warning_counts
                progress(len(chunks) / len(groups))
        return pl.concat(chunks)

    def _fill_rows(
        self, rows: Array
    ) -> tuple[pl.DataFrame, list[str], list[tuple[str, str]], Counter[RowWarning]]:
        measurements = select_measurements(self._cells, self._times, rows)
        panel = arrange_measurements(self._model, measurements)
        covariates = {column: floats[rows] for column, floats in self._covariates.items()}
        result = estimate_values(self._model, measurements, panel, covariates, self._options)
        writer = None
        if self._origin and self._is_fhir and result.filled:
            writer = EstimateWriter(
                list_sources(self._table.frame[rows]), measurements, panel, self._origin
            )
        records = [
            (
                int(rows[index]),
                draw,
                *((None, value) if isinstance(value, str) else (value, None)),
                estimate.added_unit,
                writer and writer.write_lines(index, estimate, draw),
            )
            for index, estimate in result.filled.items()
            for draw, value in enumerate(estimate.values)
            if value is not None
        ]
        schema: dict[str, Any] = {"row": pl.Int64, "draw": pl.Int32, "number": pl.Float64}
        schema |= dict.fromkeys(("text", "unit", RESOURCES), pl.String)
        unfilled = []
        for index, reason in result.unfilled.items():
            match = panel.matches[index]
            name = measurements.keys[index] if isinstance(match, str) else match.variable.name
            unfilled.append((name or self._columns.value, reason))
        filled = [estimate.match.variable.name for estimate in result.filled.values()]
        return pl.DataFrame(records, schema, orient="row"), filled, unfilled, result.warning_counts


def _format_values(filled: pl.DataFrame, dtype: pl.DataType) -> pl.Series:
    if dtype != pl.String:
        return filled["number"].cast(dtype)
    return filled["text"].fill_null(filled["number"].cast(pl.String).str.strip_suffix(".0"))


def _write_cells(
    frame: pl.DataFrame, rows: pl.Series, written: dict[str, pl.Series]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`frame` with the cells of `written` that are not null at `rows`, and a flag for each."""
    columns = {cells.name: cells for cells in frame}
    unflagged = pl.repeat(False, frame.height, eager=True)
    flags = dict.fromkeys(columns, unflagged)
    for name, values in written.items():
        indices = rows.filter(values.is_not_null())
        columns[name] = (
            columns[name].cast(values.dtype).clone().scatter(indices, values.drop_nulls())
        )
        flags[name] = unflagged.clone().scatter(indices, True)
    return pl.DataFrame(columns), pl.DataFrame(flags)

"""A long table as a regular one: a row per subject and period, and a column per variable."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from kinfill.cells import CENSORED
from kinfill.engine.columns.spec_errors import suggest_column
from kinfill.errors import InvalidInputError
from kinfill.formats.long.cells import read_cells
from kinfill.formats.long.covariates import find_covariates
from kinfill.formats.long.matching import UNUSABLE, VariableMatcher
from kinfill.formats.long.occasions import match_measurements, select_measurements
from kinfill.formats.long.panel_frame import find_value_sources, scatter_cells
from kinfill.formats.long.profile import list_variables
from kinfill.formats.long.times import Times, read_times, split_period
from kinfill.formats.long.variables import list_names
from kinfill.formats.options import Limits, ReadOptions
from kinfill.formats.profiling.profile import Dataset, profile_source
from kinfill.formats.raw_table import ColumnMetadata, RawTable, build_empty_error
from kinfill.long_table import Aggregate, Variable
from kinfill.table import Table

MAX_DEFAULT_VARIABLES = 200
_CHUNK_ROWS = 200_000
_MONTHS = {"mo": 1, "y": 12}
_FIRST_MONDAY = 4  # days after 1970-01-01


def pivot_table(
    table: Table,
    period: str | None,
    aggregate: Aggregate,
    names: Sequence[str] | None,
    limits: Limits,
) -> Dataset:
    """A subject has every `period` from its first value to its last, and no other."""
    columns = table.dialect.long
    if columns is None or columns.subject is None:
        raise InvalidInputError(
            "The dataset has no row per measurement, or no subject. If it should, upload it with "
            "`subject`, `time`, `variable` and `value`.",
            code="not_long",
        )
    times = read_times(table, columns.time) if columns.time else None
    if period and times is None:
        raise InvalidInputError.at(["period"], "`period` needs a dataset that has a time.")
    cells = read_cells(table, columns)
    found, warnings = list_variables(table, columns, cells)
    variables = _select_variables(found, names, warnings)
    instants = times.values if times else np.full(cells.height, np.nan)
    grid = _Grid(times, period) if times and period else None
    subjects = table.frame.get_column(columns.subject).alias("")
    entries = _convert_values(cells, found, variables).with_columns(
        subject=subjects,
        time=pl.Series(instants, nan_to_null=True),
        period=pl.Series(grid.to_indices(instants) if grid else instants, nan_to_null=True),
    )
    if orphan_count := subjects.null_count():
        warnings.append(f"{orphan_count:,} rows have no subject, and were left out.")
    entries = entries.with_row_index("index").drop_nulls(["subject", "variable"])
    rows = _list_rows(entries, grid is not None, len(variables), limits)
    entries = entries.join(rows.with_row_index("row"), on=["subject", "period"], nulls_equal=True)
    row_indices = np.full(cells.height, -1)
    row_indices[entries["index"].to_numpy()] = entries["row"].to_numpy()

    frame = {columns.subject: rows["subject"]}
    if times:
        sources = find_value_sources(times.cells, row_indices, rows.height)
        frame[times.field.name] = grid.to_cells(rows["period"]) if grid else times.cells[sources]
    for column in find_covariates(table, columns, cells, instants):
        values = table.frame.get_column(column.name).alias("")
        values = values.gather(find_value_sources(values, row_indices, rows.height))
        frame[column.name] = _spread_constant(values, rows["subject"])
    frame |= _aggregate_values(entries, variables, aggregate, rows.height)
    labels = {v.name: ColumnMetadata(label=_build_label(v)) for v in variables}
    source = RawTable(pl.DataFrame(frame), warnings, labels)
    dataset = profile_source(source, ReadOptions(long=False, decimal="point"), limits)
    roles = {columns.subject: "subject", columns.time: "time"}
    described = [
        c.conceal(identifier=True) if c.name == columns.subject else c
        for c in dataset.table.columns
    ]
    described = [c.model_copy(update={"role": roles.get(c.name)}) for c in described]
    dialect = dataset.table.dialect.model_copy(update={"options": {}})
    return replace(dataset, table=replace(dataset.table, columns=(*described,), dialect=dialect))


class _Grid:
    """Periods are counted from 0, or from 1970. Weeks begin on Monday."""

    def __init__(self, times: Times, period: str) -> None:
        self.times, (amount, unit) = times, split_period(period)
        self.is_date = times.field.type == "date"
        self.is_monthly = self.is_date and unit in _MONTHS
        self.origin = _FIRST_MONDAY if self.is_date and unit == "w" else 0
        self.length = (
            amount * _MONTHS[unit] if self.is_monthly else times.measure_period(period, "period")
        )
        if self.length <= 0 or (self.is_monthly and self.length % 1):
            detail = "`period` must be above 0, and a whole number of months if it counts them."
            raise InvalidInputError.at(["period"], detail)

    def to_indices(self, instants: np.ndarray) -> np.ndarray:
        if self.is_monthly:
            days = np.floor(np.nan_to_num(instants)).astype("datetime64[D]")
            instants = np.where(
                np.isnan(instants), np.nan, days.astype("datetime64[M]").astype(int)
            )
        # The epsilon keeps a time on a boundary from rounding into the period before it.
        return np.asarray(np.floor((instants - self.origin) / self.length + 1e-7))

    def to_cells(self, indices: pl.Series) -> pl.Series:
        """The start of each period, in the form of the time column."""
        starts = (indices * self.length + self.origin).round(9).alias("start")
        start = pl.col("start")
        if self.is_monthly:
            cells = pl.date(1970 + start // 12, start % 12 + 1, 1)
        elif self.is_date and self.length % 1 == 0:
            cells = start.cast(pl.Int32).cast(pl.Date)
        elif self.is_date:
            dtype = pl.Datetime("us", getattr(self.times.cells.dtype, "time_zone", None))
            cells = ((start * 86400).round().cast(pl.Int64) * 10**6).cast(dtype)
        elif self.times.field.type in ("category", "text"):
            seconds = (start * 3600).round().cast(pl.Int64)
            parts = seconds // 3600, seconds // 60 % 60, seconds % 60
            digits = [part.cast(pl.String).str.zfill(2) for part in parts]
            cells = pl.concat_str(
                digits[: 3 if round(self.length * 3600) % 60 else 2], separator=":"
            )
        else:
            cells = start
        return starts.to_frame().select(cells).to_series()


def _select_variables(
    variables: list[Variable], names: Sequence[str] | None, warnings: list[str]
) -> list[Variable]:
    if names is None:
        if omitted := [variable.name for variable in variables[MAX_DEFAULT_VARIABLES:]]:
            warnings.append(
                f"Only the {MAX_DEFAULT_VARIABLES} commonest variables have columns, so "
                f"{list_names(omitted)} were left out. List those that you need in `variables`."
            )
        return variables[:MAX_DEFAULT_VARIABLES]
    by_name = {variable.name: variable for variable in variables}
    for index, name in enumerate(names):
        if name not in by_name:
            detail = f"The dataset has no such variable; {suggest_column(name, by_name)}."
            raise InvalidInputError.at(["variables", index], detail)
    return [by_name[name] for name in dict.fromkeys(names)]


def _convert_values(
    cells: pl.DataFrame, variables: list[Variable], selected: list[Variable]
) -> pl.DataFrame:
    """Each row's index in `selected`, or null, and its `number` or `text` in that one's unit."""
    matcher, chunks = VariableMatcher(variables), []
    positions = {variable.name: index for index, variable in enumerate(selected)}
    schema = {"variable": pl.Int32, "number": pl.Float64, "text": pl.String}
    unused_times = np.zeros(cells.height)
    for start in range(0, cells.height, _CHUNK_ROWS):
        rows = np.arange(start, min(start + _CHUNK_ROWS, cells.height))
        measurements = select_measurements(cells, unused_times, rows)
        records: list[tuple[object, ...]] = []
        matches, converted = match_measurements(measurements, matcher)
        for match, cell, value in zip(matches, converted, measurements.values, strict=True):
            if isinstance(match, str):
                records.append((None, None, None))
                continue
            if cell == UNUSABLE:  # a rare word is still a result, but a remark on a number is not
                cell = None if match.variable.type == "number" else value
            parts = (None, cell) if isinstance(cell, str) else (cell, None)
            records.append((positions.get(match.variable.name), *parts))
        chunks.append(pl.DataFrame(records, schema, orient="row"))
    return pl.concat(chunks)


def _list_rows(
    entries: pl.DataFrame, is_regular: bool, column_count: int, limits: Limits
) -> pl.DataFrame:
    """The `subject` and `period` of each row. Values with no time have a null period."""
    if is_regular:
        entries = entries.filter(pl.col("number").is_not_null() | pl.col("text").is_not_null())
    rows = entries.select("subject", "period").unique()
    if rows.is_empty():
        raise build_empty_error("The dataset has no value of these variables.")
    if is_regular:
        spans = rows.drop_nulls().group_by("subject")
        bounds = spans.agg(first=pl.col("period").min(), last=pl.col("period").max())
        limits.check_shape(int((bounds["last"] - bounds["first"] + 1).sum()), column_count)
        periods = pl.int_ranges(pl.col("first").cast(pl.Int64), pl.col("last").cast(pl.Int64) + 1)
        regular = bounds.select("subject", period=periods.cast(pl.List(pl.Float64)))
        rows = pl.concat([regular.explode("period"), rows.filter(pl.col("period").is_null())])
    limits.check_shape(rows.height, column_count)
    return rows.sort("subject", "period", nulls_last=True)


def _spread_constant(values: pl.Series, subjects: pl.Series) -> pl.Series:
    """Give a subject's empty periods its value, if it has only one."""
    value = pl.col("value")
    is_constant = value.drop_nulls().n_unique().over("subject") == 1
    constant = pl.when(is_constant).then(value.drop_nulls().first().over("subject"))
    rows = pl.DataFrame({"value": values, "subject": subjects})
    return rows.select(value.fill_null(constant)).to_series()


def _aggregate_values(
    entries: pl.DataFrame, variables: list[Variable], aggregate: Aggregate, row_count: int
) -> dict[str, pl.Series]:
    """A word has no mean, so a period with no number gets its last value."""
    entries = entries.filter(pl.col("number").is_not_null() | pl.col("text").is_not_null())
    # A duplicated row would count twice in a mean.
    entries = entries.sort("time", "index").unique(
        ["row", "variable", "time", "number", "text"], keep="last", maintain_order=True
    )
    number, text = pl.col("number"), pl.col("text")
    if aggregate in ("first", "last"):
        chosen = {"number": getattr(number, aggregate)(), "text": getattr(text, aggregate)()}
    else:
        # As in training, a result below a limit counts as half of it.
        limit = text.str.extract(f"^{CENSORED}$", 2).cast(pl.Float64)
        is_halved = text.str.contains("^[<≤]") & (limit > 0)
        numbers = number.fill_null(pl.when(is_halved).then(limit / 2).otherwise(limit))
        summary = getattr(numbers, aggregate)().round_sig_figs(12)
        chosen = {"number": pl.when(pl.len() > 1).then(summary).otherwise(number.last())}
        chosen["text"] = text.last()
    cells = entries.group_by("variable", "row", maintain_order=True).agg(**chosen)
    by_variable = cells.partition_by("variable", as_dict=True, include_key=False)
    columns = {}
    for index, variable in enumerate(variables):
        records = by_variable.get((index,), cells.clear().drop("variable")).rows()
        values = [word if value is None else value for _, value, word in records]
        columns[variable.name] = scatter_cells(values, [row for row, *_ in records], row_count)
    return columns


def _build_label(variable: Variable) -> str | None:
    return variable.label or variable.unit

"""Trains on any table. A long one is first arranged as a panel, with a column per variable."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from kinfill.engine.columns.spec_errors import raise_spec_error
from kinfill.engine.core.arrays import Array
from kinfill.engine.evaluation.report import describe_mostly_missing
from kinfill.engine.model.model import Model
from kinfill.engine.sampling.sample import Progress
from kinfill.engine.training import check_table_rules, train_model
from kinfill.errors import InvalidInputError
from kinfill.formats.fhir.table import add_fhir_terms
from kinfill.formats.long.cells import find_decimal_mark, read_cells
from kinfill.formats.long.covariates import find_covariates
from kinfill.formats.long.matching import Match, VariableMatcher
from kinfill.formats.long.occasions import (
    Panel,
    arrange_panel,
    estimate_window,
    sample_subjects,
    select_measurements,
)
from kinfill.formats.long.panel_frame import (
    NUMBER_LEVEL,
    build_variable_columns,
    find_value_sources,
)
from kinfill.formats.long.profile import list_variables
from kinfill.formats.long.times import Times, read_times
from kinfill.long_table import LongColumns, LongPlan, Variable, VariableSummary
from kinfill.results import Report
from kinfill.spec import MIN_POOL, ColumnRule, ModelSpec
from kinfill.table import Column, Dialect, Table

MAX_VARIABLES = 120
"""Beyond those that a rule names. Training's time grows faster than their number."""
# A variable needs one value in this many, within these bounds.
_ROWS_PER_REQUIRED_VALUE, _MAX_REQUIRED_VALUES = 2000, 30
_ROW_NUMBERS = re.compile(r"(?<= in row )\d+|(?<= in rows )\d+(?:, \d+)*")


class _Arranged(NamedTuple):
    table: Table
    spec: ModelSpec
    plan: LongPlan
    panel: Panel
    rows: Array
    """The long table's row for each of the panel's measurements."""
    warnings: list[str]


def train_table(
    table: Table, spec: ModelSpec, progress: Progress = lambda _: None, threads: int = 1
) -> Model:
    if table.dialect.long is None:
        return train_model(table, spec, progress, threads)
    arranged = _arrange_table(table, table.dialect.long, spec)
    model = train_model(arranged.table, arranged.spec, progress, threads)
    model.set_long_plan(arranged.plan)
    model.report = _adapt_report(model.report, arranged, table.frame.height)
    return model


def check_training_rules(table: Table, spec: ModelSpec) -> list[str]:
    """`check_table_rules`, for any table."""
    if table.dialect.long is None:
        return check_table_rules(table, spec)
    arranged = _arrange_table(table, table.dialect.long, spec)
    return [_renumber_rows(w, arranged) for w in check_table_rules(arranged.table, arranged.spec)]


def list_source_columns(spec: ModelSpec, dialect: Dialect) -> list[str]:
    """The columns whose cells training needs as they were sent."""
    return [*spec.columns, *(dialect.long.names if dialect.long else ())]


def plan_training(
    spec: ModelSpec, columns: Sequence[Column], dialect: Dialect
) -> tuple[ModelSpec, Sequence[Column]]:
    """The arguments of `check_spec`, for a dataset's profile. A variable counts as a column."""
    if dialect.long is None:
        return spec, columns
    return _adapt_spec(spec, dialect.long), [*columns, *map(_describe_column, dialect.variables)]


def _arrange_table(table: Table, columns: LongColumns, spec: ModelSpec) -> _Arranged:
    spec = _adapt_spec(spec, columns)
    cells = read_cells(table, columns)
    found, warnings = list_variables(table, columns, cells)
    variables = add_fhir_terms(table, _select_variables(found, spec, cells.height))
    if rare_count := len(found) - len(variables):
        warnings.append(
            f"{rare_count:,} of the {len(found):,} variables are too rare or are free text, so "
            "they are not modelled or filled."
        )
    times = read_times(table, columns.time) if columns.time else None
    instants = times.values if times else np.full(cells.height, np.nan)
    window = _choose_window(table, spec, cells, times, variables)
    rows = cells["key"].is_in([variable.key for variable in variables]).arg_true().to_numpy()
    rows = sample_subjects(cells, rows, spec.seed)
    matcher = VariableMatcher(variables)
    panel = arrange_panel(select_measurements(cells, instants, rows), matcher, window)

    detected = {c.name for c in find_covariates(table, columns, cells, instants, window)}
    kept = [c for c in table.columns if c.name in detected or c.name in spec.columns]
    wide = _build_panel_table(table, kept, times, panel, rows, variables)
    rules = {name: spec.columns.get(name, ColumnRule()) for name in detected}
    rules = {n: r.model_copy(update={"role": r.role or "predictor"}) for n, r in rules.items()}
    spec = spec.model_copy(update={"columns": spec.columns | rules})
    plan = LongPlan(
        columns=columns,
        variables=variables,
        window=window,
        decimal=find_decimal_mark(table, columns.value),
    )
    return _Arranged(wide, spec, plan, panel, rows, warnings)


def _adapt_spec(spec: ModelSpec, columns: LongColumns) -> ModelSpec:
    rules = dict(spec.columns)
    for name in (columns.variable, columns.value, columns.unit):
        if name in rules:
            detail = (
                "the dataset has a row per measurement, so name a variable instead, or upload "
                "it with `long=false`"
            )
            raise_spec_error(name, "", detail)
    roles = {columns.subject: "subject", columns.time: "time"}
    for name, rule in rules.items():
        is_positional = rule.role in ("subject", "time") or name in roles
        if is_positional and rule.role not in (None, roles.get(name)):
            detail = "a long table's subject and time are read options, so set them at upload"
            raise_spec_error(name, "role", detail)
    for name, role in roles.items():
        if name is not None:
            rules[name] = rules.get(name, ColumnRule()).model_copy(update={"role": role})
    # That a test was not ordered does not show that it could not have been.
    disabled_rules = list(dict.fromkeys([*spec.disabled_rules, "skip"]))
    return spec.model_copy(update={"columns": rules, "disabled_rules": disabled_rules})


def _select_variables(found: list[Variable], spec: ModelSpec, row_count: int) -> list[Variable]:
    minimum = max(MIN_POOL, min(row_count // _ROWS_PER_REQUIRED_VALUE, _MAX_REQUIRED_VALUES))
    common = [v.name for v in found if v.type != "text" and v.count >= minimum]
    names = {*common[:MAX_VARIABLES], *spec.columns}
    if not (variables := [variable for variable in found if variable.name in names]):
        raise InvalidInputError(
            f"No variable can be modelled: each is free text or has fewer than {minimum} values.",
            code="nothing_to_learn",
        )
    return variables


def _choose_window(
    table: Table,
    spec: ModelSpec,
    cells: pl.DataFrame,
    times: Times | None,
    variables: list[Variable],
) -> float:
    if times is None or spec.direction == "past":  # an occasion would show later results
        return 0.0
    if window := table.dialect.options.get("window"):
        return times.measure_period(window, "window")
    window = estimate_window(cells, times.values, [variable.key for variable in variables])
    return min(window, 1.0) if times.field.type == "date" else window


def _build_panel_table(
    table: Table,
    kept: list[Column],
    times: Times | None,
    panel: Panel,
    rows: Array,
    variables: list[Variable],
) -> Table:
    """`kept` are the columns of `table` that the panel also has, and `rows` its measurements."""
    frame, source, columns = {}, {}, []
    for column in kept:
        cells = table.frame.get_column(column.name).alias("")
        if times and column.name == times.field.name:
            cells, sources = times.cells, pl.Series(panel.leaders)
            if column.type != times.field.type:  # labels of visits
                cells = pl.Series(times.values, nan_to_null=True)
                column = Column(name=column.name, type=times.field.type, missing=0)
        else:
            sources = find_value_sources(cells[rows], np.array(panel.rows), len(panel.leaders))
        frame[column.name] = cells[rows].gather(sources)
        if column.name in table.source:
            source[column.name] = table.source[column.name][rows].gather(sources)
        columns.append(column.model_copy(update={"missing": frame[column.name].null_count()}))
    frame |= build_variable_columns(panel, variables)
    for variable in variables:
        levels = variable.levels if variable.type == "category" else None
        columns.append(_describe_column(variable).model_copy(update={"levels": levels}))
        if name := variable.word_field:
            words = [NUMBER_LEVEL, *variable.levels]
            columns.append(Column(name=name, type="category", missing=0, levels=[*sorted(words)]))
    wide = pl.DataFrame({column.name: frame[column.name] for column in columns})
    notations = {n: notation for n, notation in table.dialect.notations.items() if n in frame}
    dialect = Dialect(notations=notations, options=table.dialect.options)
    return replace(table, frame=wide, columns=tuple(columns), source=source, dialect=dialect)


def _describe_column(variable: VariableSummary) -> Column:
    return Column(name=variable.name, type=variable.type, missing=variable.missing)


def _adapt_report(report: Report, arranged: _Arranged, row_count: int) -> Report:
    """The panel's report, in terms of the long table: its rows, and its empty values."""
    structural = {describe_mostly_missing(c.name, c.missing_share) for c in report.columns}
    kept = [_renumber_rows(w, arranged) for w in report.warnings if w not in structural]
    shares = {v.name: v.missing / (v.count + v.missing) for v in arranged.plan.variables}
    columns = [
        column.model_copy(update={"missing_share": shares.get(column.name, 0.0)})
        for column in report.columns
    ]
    update = {
        "rows": row_count,
        "columns": columns,
        "patterns": [],
        "warnings": arranged.warnings + kept,
    }
    return report.model_copy(update=update)


def _renumber_rows(warning: str, arranged: _Arranged) -> str:
    """Replace the panel's row numbers in `warning` by those of the variable that it names."""
    panel, rows = arranged.panel, arranged.rows

    def replace_numbers(numbers: re.Match[str]) -> str:
        sources = {int(n) - 1: panel.leaders[int(n) - 1] for n in numbers[0].split(", ")}
        for index, (row, match) in enumerate(zip(panel.rows, panel.matches, strict=True)):
            if (
                row in sources
                and isinstance(match, Match)
                and f"'{match.variable.name}'" in warning
            ):
                sources[row] = index
        return ", ".join(str(rows[index] + 1) for index in sources.values())

    return _ROW_NUMBERS.sub(replace_numbers, warning)

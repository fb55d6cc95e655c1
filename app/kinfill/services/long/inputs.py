"""How a model takes a table: row by row, or as measurements."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from kinfill.engine.core.arrays import Array
from kinfill.engine.model.model import Model
from kinfill.errors import InvalidInputError
from kinfill.formats.long.cells import read_cells
from kinfill.formats.long.occasions import sample_subjects, select_measurements
from kinfill.formats.long.panel_frame import build_variable_columns, find_value_sources
from kinfill.formats.long.times import read_times
from kinfill.formats.values.reparsing import reparse_table
from kinfill.long_table import LongColumns
from kinfill.services.long.estimating import arrange_measurements, get_long_model
from kinfill.table import Column, Dialect, Table


def find_long_columns(
    model: Model, columns: Sequence[Column], dialect: Dialect
) -> LongColumns | None:
    """None if `model` is to fill the table row by row, as one with a column per variable."""
    if dialect.long is not None:
        is_by_row = model.long is None and model.schema.find_field(dialect.long.value)
        return None if is_by_row else dialect.long
    # A few rows may be too few to detect.
    trained = model.long.columns if model.long else None
    names = {column.name for column in columns}
    if trained is None or not {trained.variable, trained.value} <= names:
        return None
    return trained.model_copy(update={role: None for role, name in trained if name not in names})


def read_model_times(model: Model, table: Table, columns: LongColumns) -> Array:
    """(row_count,) float64, NaN where the table or the model has no time."""
    field, name = model.schema.time_field, columns.time
    if field is None or name is None:
        return np.full(table.frame.height, np.nan)
    times = read_times(table, name)
    if (times.field.type == "date") != (field.type == "date") and times.cells.count():
        raise InvalidInputError(
            f"The table's time '{name}' has the type {times.field.type}, and the model's "
            f"'{field.name}' has the type {field.type}.",
            code="wrong_columns",
        )
    return times.values


def build_model_frame(model: Model, table: Table) -> pl.DataFrame:
    """`table` in the columns of `model`. A long table has no times, and if large is sampled."""
    parsed = reparse_table(table, model.schema)
    if (columns := find_long_columns(model, table.columns, table.dialect)) is None:
        return parsed
    cells, variables = read_cells(table, columns), get_long_model(model).matcher.variables
    rows = sample_subjects(cells, np.arange(cells.height), 0)
    times = read_model_times(model, table, columns)
    panel = arrange_measurements(model, select_measurements(cells, times, rows))
    schema, frame = model.schema, {}
    for values in parsed:
        field = None if values.name in columns.names else schema.find_field(values.name)
        if field := schema.group_field if values.name == columns.subject else field:
            sources = find_value_sources(values[rows], np.array(panel.rows), len(panel.leaders))
            frame[field.name] = values[rows].gather(sources)
    return pl.DataFrame(build_variable_columns(panel, variables) | frame)

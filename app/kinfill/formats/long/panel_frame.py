"""A panel as a table, with a column per variable."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from kinfill.engine.columns.codec import normalise_cell
from kinfill.engine.core.arrays import Array
from kinfill.formats.long.matching import Value
from kinfill.formats.long.occasions import Panel
from kinfill.long_table import Variable

NUMBER_LEVEL = "(number)"
"""The level of a `word_field` for a result that is a number."""


def split_word(variable: Variable, cell: Value) -> tuple[Value, str | None]:
    """The cells of a variable that has a `word_field`: its own, and that field's."""
    if isinstance(cell, str) and cell in variable.levels:
        return None, cell
    return cell, None if cell is None else NUMBER_LEVEL


def build_variable_columns(panel: Panel, variables: Sequence[Variable]) -> dict[str, pl.Series]:
    entries: list[list[int]] = [[] for _ in variables]
    for index, (match, row) in enumerate(zip(panel.matches, panel.rows, strict=True)):
        if row >= 0 and not isinstance(match, str):
            entries[match.variable_index].append(index)
    columns = {}
    for variable, indices in zip(variables, entries, strict=True):
        rows, cells = [panel.rows[i] for i in indices], [panel.cells[i] for i in indices]
        if word_field := variable.word_field:
            pairs = [split_word(variable, cell) for cell in cells]
            cells = [cell for cell, _ in pairs]
            columns[word_field] = scatter_cells(
                [word for _, word in pairs], rows, len(panel.leaders)
            )
        columns[variable.name] = scatter_cells(cells, rows, len(panel.leaders))
    return columns


def scatter_cells(cells: Sequence[Value], rows: Sequence[int], row_count: int) -> pl.Series:
    """A column that has `cells` at `rows`. It is text if any of them is."""
    if any(isinstance(cell, str) for cell in cells):
        texts = [normalise_cell(cell) if isinstance(cell, float) else cell for cell in cells]
        values = pl.Series(texts, dtype=pl.String)
    else:
        values = pl.Series(cells, dtype=pl.Float64)
    return values.clear(row_count).scatter(np.array(rows, np.int64), values)


def find_value_sources(cells: pl.Series, rows: Array, row_count: int) -> pl.Series:
    """For each of `row_count` rows, the index of one of its `cells` that is not null, or null."""
    indices = np.flatnonzero((rows >= 0) & cells.is_not_null().to_numpy())[::-1]
    sources = np.full(row_count, -1)
    sources[rows[indices]] = indices
    return pl.Series(sources).replace(-1, None)

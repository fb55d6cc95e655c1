"""Profiles a table again after rows were added or removed. No cell is parsed again."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from kinfill.formats.long.profile import mark_long
from kinfill.formats.profiling.profile import Dataset, build_gap_map, measure_range
from kinfill.formats.profiling.quality_checks import run_quality_checks
from kinfill.formats.profiling.types.context import TypedColumn
from kinfill.table import Column, Table

_QUOTED_NAME = re.compile(r"(?<= )'(.*?)'(?=[ .,:]|$)")
_RECOMPUTED = re.compile(r"\d| is empty\.$| are twins: ")


def select_rows(table: Table, is_kept: pl.Series) -> Table:
    source = {name: cells.alias("").filter(is_kept) for name, cells in table.source.items()}
    return replace(table, frame=filter_frame(table.frame, is_kept), source=source)


def filter_frame(frame: pl.DataFrame, is_kept: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({cells.name: cells.alias("").filter(is_kept) for cells in frame})


def reprofile_table(table: Table, old_warnings: Sequence[str] = ()) -> Dataset:
    """Each column keeps its type and its role. Its counts, range and levels are measured again."""
    frame = index_columns(table.frame)
    columns = [_measure_column(c, cells) for c, cells in zip(table.columns, frame, strict=True)]
    names = set(table.frame.columns)
    warnings = [
        *(warning for warning in old_warnings if _is_still_valid(warning, names)),
        *(f"Column '{c.name}' is empty." for c in columns if c.missing == frame.height),
        *run_quality_checks(frame, columns),
    ]
    dataset = Dataset(
        replace(table, columns=tuple(columns)), list(dict.fromkeys(warnings)), build_gap_map(frame)
    )
    return mark_long(dataset, table.dialect.long) if table.dialect.long else dataset


def index_columns(frame: pl.DataFrame) -> pl.DataFrame:
    """With each column named by its index: polars takes a name such as `^a$` for a pattern."""
    return pl.DataFrame([cells.alias(str(index)) for index, cells in enumerate(frame)])


def _is_still_valid(warning: str, column_names: set[str]) -> bool:
    """A digit is a value, a count or a row's number. Any name but a column's is from a cell."""
    is_recomputed = _RECOMPUTED.search(_QUOTED_NAME.sub("", warning))
    return not is_recomputed and column_names.issuperset(_QUOTED_NAME.findall(warning))


def _measure_column(column: Column, cells: pl.Series) -> Column:
    update: dict[str, object] = {"missing": cells.null_count()}
    if not column.identifier:
        update["min"], update["max"] = measure_range(TypedColumn(cells, column.type))
    if column.levels is not None and column.type == "category":
        present = set(cells.unique())
        update["levels"] = levels = [level for level in column.levels if level in present]
        update["distinct"] = len(levels)
    elif column.type == "text":
        update["distinct"] = cells.drop_nulls().n_unique()
    return column.model_copy(update=update)

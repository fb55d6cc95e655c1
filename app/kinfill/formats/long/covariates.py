"""Finds the columns of a long table that describe a subject or an occasion, such as age."""

import polars as pl

from kinfill.engine.core.arrays import Array
from kinfill.identity.headers import is_age_header, is_sex_header
from kinfill.long_table import LongColumns
from kinfill.table import Column, Table

MAX_DISAGREEMENT = 0.05
MAX_EXAMINED_ROWS = 100_000


def find_covariates(
    table: Table, columns: LongColumns, cells: pl.DataFrame, times: Array, window: float = 0.0
) -> list[Column]:
    """`cells` is from `read_cells`. A flag or a reference range is no covariate."""
    keys = cells.select("subject", "key", time=pl.Series(times)).head(MAX_EXAMINED_ROWS)
    keys = keys.with_columns(occasion=pl.col("time") // window if window else "time")
    covariates = []
    for column, values in zip(table.columns, table.frame, strict=True):
        is_opaque = column.identifier or column.type in ("text", "date")
        if is_opaque or column.name in columns.names:
            continue
        rows = keys.with_columns(value=values.alias("").head(keys.height))
        rows = rows.filter(pl.col("value").is_not_null())
        # A column that is the same for every row of a test describes the test.
        if rows["value"].n_unique() < 2 or _is_constant_within(rows, "key"):
            continue
        is_demographic = is_age_header(column.name) or is_sex_header(column.name)
        groupings = ["subject"], ["subject", "time"], ["subject", "occasion"]
        if is_demographic or any(_is_constant_within(rows, *names) for names in groupings):
            covariates.append(column)
    return covariates


def _is_constant_within(rows: pl.DataFrame, *keys: str) -> bool:
    """Whether few rows differ from their group's commonest value, relative to the whole table's."""
    counts = rows.group_by(*keys, "value").len().group_by(keys).agg(pl.col("len").max())["len"]
    repeat_fraction = 1 - len(counts) / rows.height
    expected_count = (
        rows.height - rows["value"].unique_counts().to_numpy().max()
    ) * repeat_fraction
    return bool(rows.height - counts.sum() < MAX_DISAGREEMENT * expected_count)

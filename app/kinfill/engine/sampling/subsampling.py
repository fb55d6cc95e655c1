"""Picks the rows that a model is fitted to, which are also its donors."""

import numpy as np
import polars as pl

from kinfill.engine.core.arrays import Array
from kinfill.engine.schema.column_statistics import FittedColumn

MAX_ROWS = 20_000
MAX_SUBJECT_TABLE_ROWS = 50_000  # a subject's rows are alike, so each says less
MIN_ROWS = 2_000
# Rows x features. It bounds training's time and memory on a wide table.
CELL_BUDGET = 2_500_000
# A forest's leaf names its donor in 16 bits.
MAX_ROWS_WITH_RESERVES = 65_000
RESERVED_PER_COLUMN = 300
RESERVED_PER_CLASS = 30


def subsample_rows(
    fitted_columns: list[FittedColumn],
    frame: pl.DataFrame,
    weighted_mask: Array,
    rng: np.random.Generator,
) -> Array:
    """A shuffled sample, topped up so that sparse columns and small classes keep their donors."""
    modelled = [column for column in fitted_columns if column.field.modelled]
    feature_count = sum(min(len(column.field.levels or "x"), 16) for column in modelled)
    has_subjects = any(column.field.role == "subject" for column in fitted_columns)
    max_rows = MAX_SUBJECT_TABLE_ROWS if has_subjects else MAX_ROWS
    max_count = int(np.clip(CELL_BUDGET // feature_count, MIN_ROWS, max_rows))
    order = rng.permutation(np.flatnonzero(weighted_mask))
    if len(order) <= max_count:
        return order
    priority = np.full(len(order), RESERVED_PER_COLUMN)
    for column in modelled:
        observed_rows = np.flatnonzero(~column.missing_mask[order])[:RESERVED_PER_COLUMN]
        priority[observed_rows] = np.minimum(priority[observed_rows], np.arange(len(observed_rows)))
    if exact := [column.field.name for column in modelled if column.field.exact]:
        classes = pl.DataFrame([frame[name].alias(str(i)) for i, name in enumerate(exact)])[order]
        class_rank = (
            classes.select(pl.int_range(pl.len()).over(classes.columns)).to_series().to_numpy()
        )
        priority = np.where(
            class_rank < RESERVED_PER_CLASS, np.minimum(priority, class_rank), priority
        )
    priority[:max_count] = -1
    kept = min(int((priority < RESERVED_PER_COLUMN).sum()), MAX_ROWS_WITH_RESERVES)
    return rng.permutation(order[np.argsort(priority, kind="stable")[:kept]])

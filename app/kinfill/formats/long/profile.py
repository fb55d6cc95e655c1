"""Adds a long table's columns and variables to its profile."""

from dataclasses import replace

import polars as pl

from kinfill.formats.long.cells import read_cells
from kinfill.formats.long.detection import find_labels
from kinfill.formats.long.variables import Variables, describe_variables
from kinfill.formats.profiling.profile import Dataset
from kinfill.long_table import LongColumns, VariableSummary
from kinfill.table import Table


def mark_long(dataset: Dataset, columns: LongColumns) -> Dataset:
    table = dataset.table
    roles = {columns.subject: "subject", columns.time: "time"}
    described = [
        column.conceal(identifier=True) if column.name == columns.subject else column
        for column in table.columns
    ]
    variables, warnings = list_variables(table, columns, read_cells(table, columns))
    summaries = [
        VariableSummary.model_construct(
            **{key: getattr(v, key) for key in VariableSummary.model_fields}
        )
        for v in variables
    ]
    table = replace(
        table,
        columns=tuple(c.model_copy(update={"role": roles.get(c.name)}) for c in described),
        dialect=table.dialect.model_copy(update={"long": columns, "variables": summaries}),
    )
    # What holds of the value column as a whole says nothing of any one variable.
    prefixes = tuple(
        f"Column '{name}' " for name in (columns.value, columns.variable, columns.unit)
    )
    kept = [w for w in dataset.warnings if not w.startswith(prefixes) or "`decimal`" in w]
    # A variable's code determines its name, its unit and its reference range.
    kept = [w for w in kept if not (w.startswith("Columns ") and f"'{columns.variable}'" in w)]
    return replace(dataset, table=table, warnings=list(dict.fromkeys(kept + warnings)))


def list_variables(table: Table, columns: LongColumns, cells: pl.DataFrame) -> Variables:
    """`cells` is from `read_cells`."""
    return describe_variables(cells, find_labels(table, columns, cells["key"]), table.frame.columns)

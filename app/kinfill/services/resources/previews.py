"""Show how a file is read, before it is stored or after."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from kinfill.db.tables.datasets import DatasetRow
from kinfill.errors import InvalidInputError
from kinfill.formats.options import Limits, ReadOptions
from kinfill.formats.reading import list_sheets, profile_table, read_source
from kinfill.schemas.base import ProblemFault
from kinfill.schemas.datasets import Preview
from kinfill.schemas.jobs import JobError
from kinfill.services.request.context import RequestContext
from kinfill.services.storage.dataset_store import read_partition, read_profile
from kinfill.services.storage.dtype_widening import widen_cells
from kinfill.table import Table

_ROW_COUNT = 20
_MAX_CELL_LENGTH = 200


def preview_file(path: Path, options: ReadOptions, limits: Limits) -> Preview:
    """The whole file is read, as any row may change a column's type."""
    sheets = list_sheets(path, limits)
    choices = {"sheet": sheets} if sheets else {}
    try:
        raw = read_source(path, options, limits)
        dataset = profile_table(raw, options, limits)
    except InvalidInputError as error:
        if error.code != "ambiguous_file" and len(sheets) < 2:
            raise
        faults = [ProblemFault(**fault._asdict()) for fault in error.faults]
        return Preview(
            columns=[],
            rows=[],
            row_count=0,
            options=options.model_dump(exclude_defaults=True),
            choices=choices,
            warnings=[],
            problem=JobError(code=error.code, detail=error.detail, errors=faults),
        )
    table = dataset.table
    return _build_preview(table, table.frame.height, raw.options, choices, dataset.warnings)


def preview_dataset(context: RequestContext, dataset_id: str) -> Preview:
    with context.database.begin_read() as session:
        dataset = context.find_row(session, DatasetRow, dataset_id, "dataset")
        profile = read_profile(session, dataset_id)
    table = read_partition(context.database, dataset_id, profile, 0)
    return _build_preview(table, dataset.rows, profile.file_options, {}, profile.warnings)


def _build_preview(
    table: Table,
    row_count: int,
    file_options: Mapping[str, Any],
    choices: dict[str, list[str]],
    warnings: list[str],
) -> Preview:
    options = {**table.dialect.options, **file_options}
    for name in ("decimal", "date_order"):
        values = {getattr(notation, name) for notation in table.dialect.notations.values()} - {None}
        if len(values) == 1:
            options[name] = values.pop()
    columns = [
        widen_cells(cells, pl.String()).str.head(_MAX_CELL_LENGTH).to_list()
        for cells in table.frame.head(_ROW_COUNT)
    ]
    return Preview(
        columns=list(table.columns),
        rows=[list(row) for row in zip(*columns, strict=True)],
        row_count=row_count,
        options=options,
        choices=choices,
        warnings=warnings,
        long=table.dialect.long,
    )

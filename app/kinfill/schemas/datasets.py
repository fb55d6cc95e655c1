from datetime import datetime
from typing import Any

from kinfill.long_table import LongColumns, VariableSummary
from kinfill.schemas.base import Resource
from kinfill.schemas.deletions import DeletionEffects
from kinfill.schemas.jobs import JobError
from kinfill.table import Column


class DatasetSummary(Resource):
    id: str
    """What other requests call it."""
    name: str | None
    """The `name` given at upload, or the file's name."""
    rows: int
    """The number of rows, without the header."""
    column_count: int
    """The number of columns."""
    created_at: datetime
    """When it was stored."""


class Dataset(DatasetSummary):
    """An uploaded table and its profile. Only an erasure changes it."""

    columns: list[Column]
    """In the table's order."""
    warnings: list[str]
    """What to check before training."""
    long: LongColumns | None = None
    """Null unless the table has a row per measurement."""
    variables: list[VariableSummary] = []
    """Of a long table, the most frequent first."""
    skipped: dict[str, int] = {}
    """Of a FHIR file: the number of resources and values that were left out, by reason."""


class Preview(Resource):
    """How a file is read."""

    columns: list[Column]
    """The profile of the whole table."""
    rows: list[list[str | None]]
    """The first 20 rows as they were understood, in the order of `columns`. A gap is null."""
    row_count: int
    """Of the whole table."""
    options: dict[str, Any]
    """The read options in effect, whether they were given or detected."""
    choices: dict[str, list[str]]
    """By read option, the values that this file offers: for `sheet`, its sheets' names."""
    warnings: list[str]
    """What to check before training."""
    long: LongColumns | None = None
    """Null unless the table has a row per measurement."""
    problem: JobError | None = None
    """The error that an upload would give until an option is set. The table is then empty."""


class GapMap(Resource):
    """Where a dataset's gaps are."""

    columns: list[str]
    """Their names, in the table's order."""
    shares: list[list[float]]
    """Per column, the share missing in each of up to 100 equal bands of rows."""


class DatasetDeletion(Resource):
    id: str
    """The deleted dataset's id."""
    remaining_models: list[str]
    """Versions, as `name@n`, that still hold this dataset's rows as donors."""
    deleted_models: list[str]
    """Versions, as `name@n`."""
    deleted_imputations: list[str]
    """Their ids."""
    effects: DeletionEffects | None = None
    """The same in full, as a dry run gives it."""

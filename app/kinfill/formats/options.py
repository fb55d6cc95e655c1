"""How a file is to be read, and how large it may be."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, PositiveInt

from kinfill.errors import LimitExceededError
from kinfill.long_table import Period
from kinfill.spec import Frozen

if TYPE_CHECKING:
    from kinfill.settings import Settings

OutputFormat = Literal["csv", "parquet", "jsonl", "xlsx", "fhir"]
Tokens = Annotated[tuple[str, ...], Field(max_length=100)]
ColumnName = Annotated[str, Field(min_length=1, max_length=2000)]

_BASE_MEMORY_BYTES = 2**30
_CELL_BYTES = 16  # a polars string view, or a number and one copy of it


class ReadOptions(Frozen):
    """Settles what a file leaves open. Whatever is not given is worked out from the file."""

    separator: Annotated[str, Field(pattern=r"^(tab|[\t !#-/:-@\\^|~])$")] | None = None
    """The character between cells, or `tab`."""
    encoding: Annotated[str, Field(pattern=r"^[\w-]{1,40}$")] | None = None
    """The text's encoding, when it is not UTF-8, UTF-16 or cp1252."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of day, month and year in a date such as 01/02/03."""
    skip_rows: Annotated[int, Field(ge=0, le=1000)] | None = None
    """The number of rows above the header, empty ones included."""
    header_rows: Annotated[int, Field(ge=0, le=10)] | None = None
    """The number of rows that hold the columns' names: 0 when there is no header."""
    sheet: Annotated[str, Field(max_length=100)] | None = None
    """A workbook's sheet: its name, or its position counted from 1."""
    missing: Tokens = ()
    """Further spellings of a gap, in any column."""
    answers: Tokens = ()
    """Spellings, such as `NA`, that are answers in this file rather than gaps."""
    letter_case: Literal["merge", "keep"] | None = None
    """Whether levels that differ only in letter case are one level."""
    keep_empty_rows: bool = False
    """Whether a row of empty cells is a record."""
    long: bool | None = None
    """Whether the table has a row per measurement. If false, FHIR is read as plain JSON."""
    subject: ColumnName | None = None
    """Of a long table: the column that says who was measured."""
    time: ColumnName | None = None
    """Of a long table: the column that says when."""
    variable: ColumnName | None = None
    """Of a long table: the column that says what was measured."""
    value: ColumnName | None = None
    """Of a long table: the column of results."""
    unit: ColumnName | None = None
    """Of a long table: the column of units."""
    window: Period | None = None
    """Of a long table: the time, such as `30m`, within which different tests are one occasion."""


class Limits(Frozen):
    """The largest input that is read."""

    max_bytes: PositiveInt = 2**30
    """Of a file, both as it is sent and once it is decompressed."""
    max_rows: PositiveInt = 10_000_000
    max_columns: PositiveInt = 5_000
    max_cells: PositiveInt = 200_000_000
    """Rows times columns."""
    max_levels: PositiveInt = 10_000
    """Of a category. A column with more is text."""
    max_nesting: PositiveInt = 32
    """The depth of objects and lists in one record."""
    max_read_memory_bytes: PositiveInt = 8 * 2**30
    """Of the memory that reading one file takes."""
    max_read_expansion: PositiveInt = 100
    """Of the same memory beyond its first GiB, as a multiple of `file_bytes`."""
    file_bytes: int | None = None
    """The size of the file as it was sent. None for a table that is already in memory."""

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        shared = cls.model_fields.keys() - {"max_bytes", "file_bytes"}
        return cls(max_bytes=settings.max_decompressed_bytes, **settings.model_dump(include=shared))

    def bind_file(self, path: Path) -> Self:
        """These limits, with the memory limit that the size of the file at `path` allows."""
        return self.model_copy(update={"file_bytes": path.stat().st_size})

    def check_memory(self, size: int) -> None:
        """`size` is the bytes that a read has taken, or an estimate of what it will take."""
        if self.file_bytes is None:
            return
        limit, name = min(
            (self.max_read_memory_bytes, "max_read_memory_bytes"),
            (_BASE_MEMORY_BYTES + self.max_read_expansion * self.file_bytes, "max_read_expansion"),
        )
        if size > limit:
            raise LimitExceededError(
                f"Reading the file needs more than {limit // 2**20:,} MiB of memory "
                f"(the limit {name})."
            )

    def check_bytes(self, size: int) -> None:
        _check_limit(size, self.max_bytes, "bytes", "max_bytes")

    def check_shape(self, row_count: int, column_count: int) -> None:
        _check_limit(column_count, self.max_columns, "columns", "max_columns")
        _check_limit(row_count, self.max_rows, "rows", "max_rows")
        self.check_cells(row_count * column_count)

    def check_cells(self, cell_count: int) -> None:
        _check_limit(cell_count, self.max_cells, "cells", "max_cells")
        self.check_memory(cell_count * _CELL_BYTES)

    def check_nesting(self, depth: int) -> None:
        _check_limit(depth, self.max_nesting, "levels of nesting", "max_nesting")


def _check_limit(count: int, limit: int, unit: str, name: str) -> None:
    if count > limit:
        raise LimitExceededError(f"The table holds more than {limit:,} {unit} (the limit {name}).")


DEFAULT_OPTIONS = ReadOptions()
DEFAULT_LIMITS = Limits()

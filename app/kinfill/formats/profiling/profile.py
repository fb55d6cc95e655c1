"""A table's profile: each column's type, missing count and range, and quality warnings."""

import math
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl

from kinfill.formats.options import DEFAULT_LIMITS, DEFAULT_OPTIONS, Limits, ReadOptions
from kinfill.formats.profiling.inference import infer_types
from kinfill.formats.profiling.quality_checks import run_quality_checks
from kinfill.formats.profiling.types.context import TypedColumn
from kinfill.formats.raw_table import (
    ColumnMetadata,
    RawTable,
    build_empty_error,
    build_unreadable_error,
)
from kinfill.identity.detection import describe_personal_column, mark_personal_columns
from kinfill.identity.headers import is_key_header
from kinfill.identity.hierarchy import mark_roles
from kinfill.identity.keys import is_row_counter, is_unique_key
from kinfill.table import Column, Dialect, Table

_BANDS = 100
_MAX_NAME_LENGTH = 2_000

Bound = int | float | str | None


@dataclass(frozen=True)
class Dataset:
    table: Table
    warnings: list[str]
    gap_map: list[list[float]]
    """For each column, the missing fraction in each of up to 100 bands of rows."""


def profile_frame(
    frame: pl.DataFrame, limits: Limits = DEFAULT_LIMITS, options: ReadOptions = DEFAULT_OPTIONS
) -> Dataset:
    """Profile a frame that is already in memory, as if it had come from a file."""
    return profile_source(RawTable(frame), options, limits)


def profile_source(source: RawTable, options: ReadOptions, limits: Limits) -> Dataset:
    limits.check_shape(*source.frame.shape)
    if source.frame.is_empty() or source.frame.width == 0:
        raise build_empty_error()
    names = source.frame.columns
    for index, name in enumerate(names, start=1):
        if len(name) > _MAX_NAME_LENGTH or "\0" in name:
            raise build_unreadable_error(
                f"The name of column {index} has a NUL or more than {_MAX_NAME_LENGTH:,} "
                "characters."
            )
    typed = infer_types(source, options, limits)
    warnings = list(source.warnings)
    frame = pl.DataFrame([found.cells.alias(str(index)) for index, found in enumerate(typed)])
    columns, personal = mark_personal_columns(
        frame,
        [
            describe_column(name, found, source.declared.get(name, ColumnMetadata()))
            for name, found in zip(names, typed, strict=True)
        ],
    )
    columns = mark_roles(frame, columns, {})
    for column, found in zip(columns, typed, strict=True):
        if column.name in personal:
            warnings.append(describe_personal_column(column.name, personal[column.name]))
        elif not column.identifier:
            warnings += [f"Column '{column.name}' {note}" for note in found.notes]
        if column.missing == source.frame.height:
            warnings.append(f"Column '{column.name}' is empty.")
    warnings += run_quality_checks(frame, columns)
    gap_map = build_gap_map(frame)
    frame.columns = names
    by_name = dict(zip(names, typed, strict=True))
    sent = {name: found.source for name, found in by_name.items() if found.source is not None}
    notations = {name: found.notation for name, found in by_name.items() if found.notation}
    dialect = Dialect(notations=notations, options=options.model_dump(exclude_defaults=True))
    return Dataset(Table(frame, tuple(columns), sent, dialect), warnings, gap_map)


def describe_column(name: str, found: TypedColumn, declared: ColumnMetadata) -> Column:
    cells, kind, levels = found.cells, found.type, found.levels
    if any("\0" in level for level in levels or ()):
        raise build_unreadable_error(f"Column '{name}' holds a NUL character.")
    low, high = measure_range(found)
    identifier = kind in ("integer", "category", "text") and is_key_header(name, levels)
    if isinstance(low, int) and isinstance(high, int):
        identifier |= is_row_counter(name, cells, low, high)
    elif kind == "text" and not found.notes:
        identifier |= is_unique_key(cells, found.distinct or 0)
    column = Column(
        name=name,
        type=kind,
        missing=cells.null_count(),
        distinct=found.distinct if cells.count() else 0,
        min=low,
        max=high,
        levels=None if levels is None else [*levels],
        has_declared_order=bool(levels and declared.levels),
        missing_codes=declared.missing_codes,
        label=declared.label,
    )
    return column.conceal(identifier=True) if identifier else column


def measure_range(found: TypedColumn) -> tuple[Bound, Bound]:
    """Of the finite, readable cells."""
    cells = found.cells
    if found.type not in ("number", "integer", "date"):
        return None, None
    if cells.dtype == pl.String and found.type == "date":
        cells = cells.filter(cells.str.head(10).str.to_date("%Y-%m-%d", strict=False).is_not_null())
    elif cells.dtype == pl.String:
        cells = cells.cast(pl.Float64, strict=False)
    ends = [cells.min(), cells.max()]
    if any(isinstance(end, float) and math.isinf(end) for end in ends):
        cells = cells.filter(cells.is_finite())
        ends = [cells.min(), cells.max()]
    low, high = (_to_bound(end, is_integer=found.type == "integer") for end in ends)
    return low, high


def _to_bound(end: object, *, is_integer: bool) -> Bound:
    if isinstance(end, date):
        return end.isoformat()
    if isinstance(end, int | float):
        return int(end) if is_integer else end
    return end if isinstance(end, str) else None


def build_gap_map(frame: pl.DataFrame) -> list[list[float]]:
    bands = min(_BANDS, frame.height)
    edges = np.arange(bands + 1) * frame.height // bands
    missing_counts = np.zeros((frame.width, bands))
    for index, missing_mask in enumerate(frame.select(pl.all().is_null())):
        if missing_mask.any():
            missing_counts[index] = np.add.reduceat(
                missing_mask.to_numpy(), edges[:-1], dtype=np.int32
            )
    fractions: list[list[float]] = (missing_counts / np.diff(edges)).round(4).tolist()
    return fractions

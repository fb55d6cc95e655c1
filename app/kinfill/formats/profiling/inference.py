"""Infers each column's type, and normalises its cells to the form that the engine reads.

Text is typed by its distinct values. Large columns of plain numbers or ISO dates are cast whole.
"""

from contextlib import suppress
from dataclasses import replace

import polars as pl

from kinfill.cells import DateOrder
from kinfill.cores import get_thread_count, open_parallel_map
from kinfill.errors import describe_rows
from kinfill.formats.options import Limits, ReadOptions
from kinfill.formats.profiling.types.context import (
    SAMPLE_ROWS,
    InferenceContext,
    TypedColumn,
)
from kinfill.formats.profiling.types.numeric import cast_numbers, infer_numbers, infer_numeric
from kinfill.formats.profiling.types.temporal import OpenDateOrderError, infer_dates
from kinfill.formats.profiling.types.textual import infer_levels, to_free_text
from kinfill.formats.raw_table import (
    ColumnMetadata,
    RawTable,
    build_ambiguity_error,
    build_unreadable_error,
)
from kinfill.formats.values import dates, numbers
from kinfill.formats.values.distinct_values import DistinctValues
from kinfill.formats.values.notation import describe_booleans, describe_dates, describe_numbers
from kinfill.formats.values.patterns import is_value
from kinfill.parsing.dates import split_date
from kinfill.spec import ColumnType
from kinfill.table import Notation

# Below this, a column's time is in Python, where threads would only contend for the GIL.
_PARALLEL_ROWS = 20_000


def infer_types(source: RawTable, options: ReadOptions, limits: Limits) -> list[TypedColumn]:
    """Cells come back without a name: polars would take one such as `^a$` for a pattern."""
    context = InferenceContext(source, options, limits)
    names = source.frame.columns

    def infer_unless_open(name: str) -> TypedColumn | None:
        with suppress(OpenDateOrderError):
            return _infer_column(context, name, options.date_order)
        return None

    threads = get_thread_count() if source.frame.height >= _PARALLEL_ROWS else 1
    with open_parallel_map(threads) as parallel_map:
        found = zip(names, parallel_map(infer_unless_open, names), strict=True)
        typed = {name: column for name, column in found if column is not None}
    for name in (name for name in names if name not in typed):
        if len(context.date_orders) != 1:
            raise build_ambiguity_error(
                "date_order",
                f"The dates in column '{name}' do not show whether the day, the month or the year "
                "comes first. Set `date_order` to `dmy`, `mdy` or `ymd`.",
            )
        typed[name] = _infer_column(context, name, next(iter(context.date_orders)))
    return [typed[name] for name in names]


def _infer_column(context: InferenceContext, name: str, order: DateOrder | None) -> TypedColumn:
    cells = context.source.frame[name].alias("")
    declared = context.source.declared.get(name, ColumnMetadata())
    dtype = cells.dtype
    if isinstance(dtype, pl.Enum):
        declared = ColumnMetadata(levels=dtype.categories.to_list())
    if declared.levels and len(declared.levels) <= context.limits.max_levels:
        kind: ColumnType = "ordinal" if declared.ordered else "category"
        return TypedColumn(cells.cast(pl.String), kind, declared.levels, len(declared.levels))
    if dtype == pl.Boolean:
        return TypedColumn(cells, "boolean")
    if dtype in (pl.Date, pl.Datetime):
        if (outside := dates.mark_out_of_range(cells)).any():
            raise build_unreadable_error(
                f"Column '{name}' has a date outside the years 1 to 9999 in "
                f"{describe_rows(outside.arg_true())}."
            )
        if not isinstance(dtype, pl.Datetime):
            return TypedColumn(cells, "date")
        is_lossy = dtype.time_zone not in (None, "UTC") or dtype.time_unit == "ns"
        return TypedColumn(dates.simplify_dates(cells), "date", source=cells if is_lossy else None)
    if dtype.is_integer() and _can_fit_int64(cells):
        return infer_numeric(context, cells)
    if dtype.is_float():
        return infer_numeric(context, numbers.widen_floats(cells))
    text = _to_text(cells, name)
    return _attach_source(context, _infer_from_text(context, text, name, order), text)


def _attach_source(context: InferenceContext, typed: TypedColumn, text: pl.Series) -> TypedColumn:
    notation = typed.notation or Notation()
    has_clock = "{minute" in (notation.date_template or "")
    if context.source.separator is None and typed.cells.dtype == pl.Date and has_clock:
        # A workbook's reader formats each date with a time of 00:00:00 that was not sent.
        return replace(typed, notation=None)
    if (is_empty := text == "").any():
        text = text.set(is_empty, None)
    is_reproducible = typed.cells is text or (
        typed.cells.null_count() == text.null_count()
        and all(
            typed.cells[rows].cast(pl.String).equals(text[rows])
            for rows in (slice(SAMPLE_ROWS), slice(None))
        )
    )
    return replace(typed, notation=notation, source=None if is_reproducible else text)


def _infer_from_text(
    context: InferenceContext, cells: pl.Series, name: str, order: DateOrder | None
) -> TypedColumn:
    sample = [cell for cell in context.samples.get(name, ()) if cell not in context.missing_tokens]
    if sample and all(map(is_value, sample)) and not numbers.are_dotted_codes(sample):
        if typed := cast_numbers(context, cells, sample):
            return typed
        bare = cells.set(cells.is_in(["", *context.samples[name].difference(sample)]), None)
        if (
            not context.missing_tokens.stated
            and (times := dates.cast_iso(bare, min(sample))) is not None
        ):
            notation = describe_dates(cells, sample, order, is_assumed=False)
            return TypedColumn(dates.simplify_dates(times), "date", notation=notation)
    value_counts = cells.drop_nulls().value_counts(name="count")
    if value_counts.height > 2 * context.limits.max_levels and _is_mostly_words(sample):
        return to_free_text(context, cells)
    column = DistinctValues(cells, value_counts, context.missing_tokens)
    if not column.counts and all(
        map(context.missing_tokens.is_missing_text, column.missing_counts)
    ):
        notation = describe_numbers([], context.mark, is_assumed=context.mark is None)
        return TypedColumn(column.map_values({}, pl.Float64), "number", notation=notation)
    if column.counts and {cell.lower() for cell in column.counts} <= {"true", "false"}:
        booleans = {cell: cell.lower() == "true" for cell in column.counts}
        notation = describe_booleans(sorted(booleans, key=lambda c: (-column.counts[c], c)))
        return TypedColumn(column.map_values(booleans, pl.Boolean), "boolean", notation=notation)
    return (
        infer_numbers(context, column, name)
        or infer_dates(context, column, order)
        or infer_levels(context, column, name)
    )


def _to_text(cells: pl.Series, name: str) -> pl.Series:
    if cells.dtype == pl.Duration:
        return cells.dt.to_string("iso")
    if not cells.dtype.is_nested() and cells.dtype not in (pl.Object, pl.Binary):
        return cells.cast(pl.String)
    raise build_unreadable_error(
        f"Column '{name}' holds {cells.dtype.base_type()} values, which are not cells."
    )


def _can_fit_int64(cells: pl.Series) -> bool:
    return cells.cast(pl.Int64, strict=False).null_count() == cells.null_count()


def _is_mostly_words(sample: list[str]) -> bool:
    values = sum(is_value(cell) or split_date(cell) is not None for cell in sample)
    return 2 * values < len(sample)

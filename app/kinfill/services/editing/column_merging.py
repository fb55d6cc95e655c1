"""Joins a dataset's column and a file's column of the same name. No old cell changes its value."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Self

import polars as pl
from polars.datatypes import DataType

from kinfill.errors import InvalidInputError, describe_rows
from kinfill.formats.options import Limits, ReadOptions
from kinfill.formats.profiling.profile import describe_column
from kinfill.formats.profiling.types.context import TypedColumn
from kinfill.formats.raw_table import ColumnMetadata
from kinfill.formats.values.levels import merge_level_variants
from kinfill.formats.values.notation import format_values
from kinfill.formats.values.numbers import is_censored
from kinfill.formats.values.patterns import is_value
from kinfill.parsing.dates import split_date
from kinfill.parsing.numbers import normalise_number
from kinfill.services.storage.dtype_widening import widen_cells
from kinfill.spec import ColumnType
from kinfill.table import Column, Notation, Table

_KINDS: dict[ColumnType, str] = {
    "number": "numbers",
    "integer": "numbers",
    "date": "dates",
    "boolean": "true or false",
    "category": "text",
    "ordinal": "text",
    "text": "text",
}
# In fewer rows, any words may all differ by chance, and so be taken for an identifier.
_MIN_CONCLUSIVE_COUNT = 30


@dataclass(frozen=True)
class TableColumn:
    """All that a `Table` holds of one column. The series have no name."""

    column: Column
    cells: pl.Series
    source: pl.Series | None
    notation: Notation | None
    is_mixed: bool = False
    """Whether it may hold both numbers and words, as a long table's results and codes do."""

    @classmethod
    def from_table(cls, table: Table, column: Column) -> Self:
        source, long = table.source.get(column.name), table.dialect.long
        return cls(
            column,
            table.frame.get_column(column.name).alias(""),
            None if source is None else source.alias(""),
            table.dialect.notations.get(column.name),
            long is not None and column.name in (long.variable, long.value, long.unit),
        )

    @property
    def kind(self) -> str:
        return _KINDS[self.column.type]

    def get_source_text(self) -> pl.Series:
        if self.source is not None and self.source.dtype == pl.String:
            return self.source
        return widen_cells(self.cells, pl.String())


def merge_columns(
    old: TableColumn, new: TableColumn, options: ReadOptions, limits: Limits
) -> TableColumn:
    """Raises InvalidInputError if `new` holds another kind of value than `old`."""
    if not new.cells.count() and old.kind != "text":
        new = replace(new, column=old.column, cells=widen_cells(new.cells, old.cells.dtype))
    elif not old.cells.count():
        cells = widen_cells(old.cells, new.cells.dtype)
        notation = new.notation or (old.notation and Notation())
        column = new.column.model_copy(update={"name": old.column.name})
        source = old.get_source_text() if notation else None
        old = TableColumn(column, cells, source, notation, old.is_mixed)

    is_key = old.column.identifier and new.kind == "text"
    if old.kind == "text" or is_key:
        return _merge_text(old, new, options, limits)
    if old.kind == "numbers" and new.kind == "text":
        new = _parse_numbers(old, new)
    if old.kind != new.kind:
        raise _build_kind_error(old, new)
    return _merge_values(old, new)


def _merge_values(old: TableColumn, new: TableColumn) -> TableColumn:
    """Of numbers, dates or booleans."""
    dtype = _find_common_dtype(old, new)
    cells = pl.concat([widen_cells(old.cells, dtype), widen_cells(new.cells, dtype)])
    kind = "number" if new.column.type == "number" else old.column.type
    column = _describe_merged(old, new, TypedColumn(cells, kind), ColumnMetadata())
    if old.notation is None:
        if old.source is None or not dtype.is_temporal():
            return TableColumn(column, cells, None, None)
        # Times in a zone or a precision that `cells` does not keep.
        added = (new.cells if new.source is None or new.notation else new.source).cast(
            old.source.dtype
        )
        return TableColumn(column, cells, pl.concat([old.source, added]), None)
    notation, new_text = _merge_notations(old, new, old.notation)
    return TableColumn(column, cells, _merge_source(old, new_text, cells), notation)


def _merge_text(
    old: TableColumn, new: TableColumn, options: ReadOptions, limits: Limits
) -> TableColumn:
    old_cells = widen_cells(old.cells, pl.String())
    old_values = set(old_cells.drop_nulls().unique())
    new_text = new.get_source_text()
    new_cells = stripped = new_text.str.strip_chars()
    if new.kind == "text":
        new_cells = new.cells
    elif new.cells.count() and not (old.column.identifier or old.is_mixed):
        _check_alike(old, new, old_values)
    # Read alone, a small file may take a level such as `NA` or `-` for a gap.
    is_level = stripped.is_in(pl.Series(list(old_values), dtype=pl.String).implode())
    new_cells = new_cells.set(new.cells.is_null(), None).zip_with(
        ~is_level.fill_null(False), stripped
    )

    cells = pl.concat([old_cells, new_cells])
    declared = [str(level) for level in old.column.levels or ()] * old.column.has_declared_order
    distinct = cells.drop_nulls().n_unique()
    has_levels = old.column.levels is not None or 2 * distinct <= cells.count()
    typed = TypedColumn(cells, "text", distinct=distinct)
    if has_levels and distinct <= limits.max_levels:
        new_cells = _map_to_old_levels(new_cells, cells, {*old_values, *declared}, options)
        cells = pl.concat([old_cells, new_cells])
        added = sorted(set(cells.drop_nulls().unique()).difference(declared))
        if added and old.column.type == "ordinal":
            rows = describe_rows(new_cells.is_in(added).arg_true())
            raise _build_mismatch_error(
                f"Column '{old.column.name}' is ordinal, and the file has a level in {rows} that "
                "has no place in its order."
            )
        kind: ColumnType = "ordinal" if old.column.type == "ordinal" else "category"
        typed = TypedColumn(cells, kind, declared + added, len(declared + added))
    column = _describe_merged(old, new, typed, ColumnMetadata(levels=declared or None))
    if old.notation is None and old.kind == "text":
        return TableColumn(column, cells, None, None)
    return TableColumn(column, cells, _merge_source(old, new_text, cells), Notation())


def _map_to_old_levels(
    new_cells: pl.Series, all_cells: pl.Series, old_levels: set[str], options: ReadOptions
) -> pl.Series:
    """A variant such as `Male` takes the spelling that the dataset has, such as `male`."""
    counts = dict(all_cells.drop_nulls().value_counts(name="count").iter_rows())
    merged, _ = merge_level_variants(dict.fromkeys(old_levels, 1) | counts, options.letter_case)
    groups = defaultdict(list)
    for variant, commonest in merged.items():
        groups[commonest].append(variant)
    canonical_names: dict[str, str] = {}
    for commonest, others in groups.items():
        variants = [commonest, *others]
        level = next((variant for variant in variants if variant in old_levels), commonest)
        canonical_names |= {variant: level for variant in variants if variant not in old_levels}
    return new_cells.replace(canonical_names) if canonical_names else new_cells


def _check_alike(old: TableColumn, new: TableColumn, old_values: set[str]) -> None:
    """A few rows of a text column may all be numbers, as `1` and `2` are beside `4+`."""
    if new.column.type == "boolean":
        is_alike = any(value.lower() in ("true", "false") for value in old_values)
    else:
        is_alike = any(map(is_value, old_values))
    is_one_note = old.column.type == "text" and new.cells.count() == 1 < len(new.cells)
    if not (is_alike or is_one_note):
        raise _build_kind_error(old, new)


def _parse_numbers(old: TableColumn, new: TableColumn) -> TableColumn:
    """A few rows of a number column may be read as text, as when each is `<0.5`."""
    mark = (old.notation and old.notation.decimal) or "point"
    numbers = {cell: normalise_number(cell, mark) for cell in new.cells.drop_nulls().unique()}
    # A remark that the dataset has already, such as `haemolysed`, is no new kind of value.
    remarks = set(old.cells.unique()) if old.cells.dtype == pl.String else set()
    if not (old.is_mixed or all(n or cell in remarks for cell, n in numbers.items())):
        return new
    cells = new.cells.replace({cell: number or cell for cell, number in numbers.items()})
    kind: ColumnType = "number"
    if all(number and not is_censored(number) for number in numbers.values()):
        cells = cells.cast(pl.Float64)
        if (cells == cells.floor()).all() and old.cells.dtype.is_integer():
            cells, kind = cells.cast(pl.Int64), "integer"
    column = new.column.model_copy(update={"type": kind})
    return TableColumn(column, cells, new.get_source_text(), Notation(decimal=mark))


def _find_common_dtype(old: TableColumn, new: TableColumn) -> DataType:
    dtypes = [old.cells.dtype, new.cells.dtype]
    if pl.String in dtypes:
        return pl.String()
    if pl.Float64 in dtypes:
        return pl.Float64()
    times = [dtype for dtype in dtypes if isinstance(dtype, pl.Datetime)]
    if len({dtype.time_zone is None for dtype in times}) > 1:
        which = "dataset" if times[0].time_zone else "file"
        raise _build_mismatch_error(
            f"The times in column '{old.column.name}' have a UTC offset only in the {which}."
        )
    if len(set(times)) > 1:
        return pl.Datetime("us", times[0].time_zone)
    return times[0] if times else dtypes[0]


def _merge_notations(
    old: TableColumn, new: TableColumn, notation: Notation
) -> tuple[Notation, pl.Series]:
    """The column's one notation, and the file's cells as text that it reads correctly."""
    added = new.notation
    if not new.cells.count():
        return notation, new.get_source_text()
    if added and notation.decimal is None and added.decimal:
        notation = notation.model_copy(update={"decimal": added.decimal})
    if added and old.cells.dtype == pl.Date and isinstance(new.cells.dtype, pl.Datetime):
        notation = added if added.date_order == notation.date_order else Notation()
    elif old.cells.dtype == pl.Date and isinstance(new.cells.dtype, pl.Datetime):
        notation = Notation()  # its template has no time of day
    notation = notation.model_copy(
        update={
            "is_assumed": notation.is_assumed and bool(added and added.is_assumed),
            "has_local_times": notation.has_local_times or bool(added and added.has_local_times),
            "has_significant_zeros": notation.has_significant_zeros
            or bool(added and added.has_significant_zeros),
        }
    )
    if (
        added
        and added.decimal in (None, notation.decimal)
        and added.date_order == notation.date_order
    ):
        return notation, new.get_source_text()
    text = widen_cells(new.cells, pl.String())
    if isinstance(new.cells.dtype, pl.Datetime) or (
        new.cells.dtype == pl.String and new.kind == "dates"
    ):
        return notation, text  # a template may lack the seconds, and ISO 8601 is read in any order
    is_present = new.cells.is_not_null()
    formatted = format_values(new.cells.filter(is_present), notation)
    return notation, text.clone().scatter(is_present.arg_true(), formatted)


def _merge_source(old: TableColumn, new_text: pl.Series, cells: pl.Series) -> pl.Series | None:
    text = pl.concat([old.get_source_text(), new_text])
    return None if old.source is None and cells.cast(pl.String).equals(text) else text


def _describe_merged(
    old: TableColumn, new: TableColumn, typed: TypedColumn, declared: ColumnMetadata
) -> Column:
    """An identifier stays one, although new rows may repeat it or leave a gap in a count."""
    codes = list(dict.fromkeys([*old.column.missing_codes, *new.column.missing_codes]))
    declared = replace(declared, label=old.column.label or new.column.label, missing_codes=codes)
    column = describe_column(old.column.name, typed, declared)
    is_conclusive = old.cells.dtype.is_integer() or old.cells.count() >= _MIN_CONCLUSIVE_COUNT
    return column.conceal(identifier=True) if old.column.identifier and is_conclusive else column


def _build_kind_error(old: TableColumn, new: TableColumn) -> InvalidInputError:
    detail = (
        f"Column '{old.column.name}' holds {old.kind} in the dataset, but {new.kind} in the file"
    )
    if new.kind == "text":
        parse = split_date if old.kind == "dates" else is_value
        words = [cell for cell in new.cells.drop_nulls().unique() if not parse(cell)]
        if words:
            detail += f", as in {describe_rows(new.cells.is_in(words).arg_true())}"
    return _build_mismatch_error(f"{detail}.")


def _build_mismatch_error(detail: str) -> InvalidInputError:
    return InvalidInputError(detail, code="type_mismatch")

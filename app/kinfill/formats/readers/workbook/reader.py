"""xlsx and xls workbooks."""

import io
from collections.abc import Callable
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from itertools import batched
from types import NoneType
from typing import Any

import polars as pl
from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from kinfill.errors import describe_rows
from kinfill.formats.options import Limits, ReadOptions
from kinfill.formats.raw_table import (
    RawTable,
    build_ambiguity_error,
    build_empty_error,
    build_unreadable_error,
    translate_parser_errors,
)
from kinfill.formats.readers.header import SAMPLE_ROWS, find_header
from kinfill.formats.readers.trimming import trim_body
from kinfill.formats.readers.workbook.limits import check_workbook
from kinfill.formats.readers.workbook.merges import expand_merged_cells
from kinfill.formats.readers.workbook.sheet_xml import SheetXml
from kinfill.formats.values.durations import format_duration
from kinfill.formats.values.numbers import EXACT_BELOW

_XLSX_SIGNATURE, _XLS_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_BATCH_CELLS = 100_000
# XML cannot hold a NUL, so no text cell of an xlsx file is taken for an error.
_ERROR_TEXT = "#N/A\0"
_FORMATTERS: dict[type, Callable[[Any], str | None]] = {
    NoneType: lambda _: None,
    float: lambda number: str(int(number)) if number.is_integer() else repr(number),
    str: str,
    int: str,
    bool: lambda value: "true" if value else "false",
    date: date.isoformat,
    datetime: str,
    time: time.isoformat,
    timedelta: lambda duration: format_duration(duration.total_seconds()),
    CellError: lambda _: _ERROR_TEXT,
}


def is_workbook(data: bytes) -> bool:
    return data.startswith((_XLSX_SIGNATURE, _XLS_SIGNATURE))


def read_workbook(data: bytes, options: ReadOptions, limits: Limits) -> RawTable:
    is_xlsx = data.startswith(_XLSX_SIGNATURE)
    with translate_parser_errors("xlsx" if is_xlsx else "xls"):
        if is_xlsx:
            check_workbook(data, limits)
        sheet = _select_sheet(_open_workbook(data), options.sheet)
        limits.check_shape(sheet.height - 1, sheet.width)
        xml = SheetXml(data, sheet.name) if is_xlsx else None
        if xml:
            _check_formulas(xml, options)
        cells = _read_cells(sheet)
        if xml:
            cells = _restore_early_dates(cells, xml)
    head = cells.head((options.skip_rows or 0) + SAMPLE_ROWS).rows()
    rows = [["#N/A" if c == _ERROR_TEXT else (c or "").strip() for c in row] for row in head]
    header_layout = find_header(rows, options)
    body, merge_warnings = expand_merged_cells(
        cells, sheet.merged_cell_ranges, header_layout, options
    )
    frame, warnings = trim_body(body, header_layout, options)
    if not is_xlsx:
        warnings += _describe_empty_results(cells)
    table = _remove_errors(frame, warnings + merge_warnings)
    return replace(table, options=header_layout.options | {"sheet": sheet.name})


def list_sheet_names(data: bytes, limits: Limits) -> list[str]:
    with translate_parser_errors("workbook"):
        if data.startswith(_XLSX_SIGNATURE):
            check_workbook(data, limits)
        return _open_workbook(data).sheet_names


def _open_workbook(data: bytes) -> CalamineWorkbook:
    try:
        return CalamineWorkbook.from_filelike(io.BytesIO(data))
    except PasswordError:
        raise build_unreadable_error("The workbook has a password. Save it without one.") from None


def _select_sheet(book: CalamineWorkbook, requested: str | None) -> CalamineSheet:
    names = book.sheet_names
    listed = ", ".join(f"'{name}'" for name in names[:30])
    if requested is not None:
        known = {str(position): name for position, name in enumerate(names, start=1)}
        known |= {name.strip().casefold(): name for name in names}
        if (name := known.get(requested.strip().casefold())) is None:
            raise build_ambiguity_error(
                "sheet", f"There is no such sheet. Set `sheet` to one of {listed}."
            )
        return book.get_sheet_by_name(name, load_merged_cells=True)
    if len(names) == 1:
        return book.get_sheet_by_index(0, load_merged_cells=True)
    sheets = (
        book.get_sheet_by_name(metadata.name, load_merged_cells=True)
        for metadata in book.sheets_metadata
        if (metadata.typ, metadata.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    )
    # Beside a table, a sheet of one column or one row holds notes.
    tables = (sheet for sheet in sheets if min(sheet.width, sheet.height) > 1)
    if (table := next(tables, None)) is None:
        raise build_empty_error(
            f"No sheet holds a table. To read one anyway, set `sheet` to one of {listed}."
        )
    if next(tables, None) is not None:
        raise build_ambiguity_error(
            "sheet", f"Several sheets hold a table. Set `sheet` to one of {listed}."
        )
    return table


def _check_formulas(xml: SheetXml, options: ReadOptions) -> None:
    if references := xml.find_uncalculated_formulas((options.skip_rows or 0) + 1):
        raise build_unreadable_error(
            f"The workbook stores no result for {len(references):,} of its formulas, first in cell "
            f"{references[0]}. Open it in a spreadsheet program, recalculate it and save it."
        )


def _describe_empty_results(cells: pl.DataFrame) -> list[str]:
    """In xls, a formula that was never calculated has the same stored result as `=""`."""
    from xlsxwriter.utility import xl_rowcol_to_cell

    rows = [(column == "").arg_true() for column in cells]
    if not (count := sum(map(len, rows))):
        return []
    row, column = min((found[0], index) for index, found in enumerate(rows) if len(found))
    return [
        f"The workbook stores an empty result for {count:,} of its formulas, first in cell "
        f"{xl_rowcol_to_cell(row, column)}, and these were read as gaps. If they should have "
        "values, open it in a spreadsheet program, recalculate it and save it."
    ]


def _read_cells(sheet: CalamineSheet) -> pl.DataFrame:
    """Every cell as text, at its own row and column index."""
    if sheet.start is None:
        raise build_empty_error()
    rows = sheet.iter_rows(preserve_errors=True, empty_as_none=True)
    cells = pl.concat(
        pl.DataFrame(
            _format_cells(column).alias(str(index))
            for index, column in enumerate(zip(*batch, strict=True))
        )
        for batch in batched(rows, _BATCH_CELLS // sheet.width + 1, strict=False)
    )
    # calamine yields the empty rows above the first cell, but not the empty columns to its left.
    padding = [pl.Series(dtype=pl.String).clear(cells.height)] * sheet.start[1]
    return pl.DataFrame([c.alias(str(index)) for index, c in enumerate([*padding, *cells])])


def _format_cells(cells: tuple[object, ...]) -> pl.Series:
    """Columns of only text or only ordinary numbers, the usual ones, skip the Python loop."""
    types = set(map(type, cells)) - {NoneType}
    if types <= {str}:
        return pl.Series(cells, dtype=pl.String)
    if types <= {int, float}:
        numbers = pl.Series(cells, dtype=pl.Float64)
        if (numbers.abs() < EXACT_BELOW).all():
            return numbers.cast(pl.String).str.strip_suffix(".0")
    return pl.Series([_FORMATTERS[type(cell)](cell) for cell in cells], dtype=pl.String)


def _restore_early_dates(cells: pl.DataFrame, xml: SheetXml) -> pl.DataFrame:
    """calamine returns a date before the workbook's epoch as the time 00:00:00."""
    if any((column == "00:00:00").any() for column in cells):
        for (row, column), timestamp in xml.find_early_dates().items():
            if cells[row, column] == "00:00:00":
                cells[row, column] = str(timestamp).removesuffix(" 00:00:00")
    return cells


def _remove_errors(frame: pl.DataFrame, warnings: list[str]) -> RawTable:
    columns = []
    for cells in frame:
        is_error = cells.alias("") == _ERROR_TEXT
        if is_error.any():
            warnings.append(
                f"Column '{cells.name}' has a spreadsheet error in "
                f"{describe_rows(is_error.arg_true())}, which was read as a gap."
            )
        columns.append(cells.alias("").set(is_error, None).alias(cells.name))
    return RawTable(pl.DataFrame(columns), warnings)

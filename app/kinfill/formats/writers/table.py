"""Filled tables as files: the input's columns, a flag for each filled cell, and mice's long form.

A job fills a table in chunks. `pack_output_frame` packs one chunk's draws and flags into a frame
that can be stored, and `write_frames` writes any number of those as one file.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import msgspec
import polars as pl

from kinfill.errors import InvalidInputError
from kinfill.formats.column_names import deduplicate_names
from kinfill.formats.options import OutputFormat
from kinfill.formats.values.numbers import convert_number
from kinfill.formats.writers.workbook import check_sheet_size, write_workbook

MEDIA_TYPES: dict[OutputFormat, str] = {
    "csv": "text/csv; charset=utf-8",
    "parquet": "application/vnd.apache.parquet",
    "jsonl": "application/jsonl",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "fhir": "application/fhir+ndjson",
}
RESOURCES = "resources"
"""For a table that came from FHIR, a further column of a chunk: each filled row's NDJSON."""

_FORMULA_START = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r])"  # noqa: RUF001
# A spreadsheet runs nothing in a signed number, or in signs alone (a dipstick's `++`).
_HARMLESS = (
    r"(?i)^ *(?:[+-]?[.,]?[0-9][0-9.,'\u2019\p{Zs}]*(?:e[+-]?[0-9]+)?|[+-]inf(?:inity)?|[+\-/]+) *$"
)


def pack_output_frame(draws: Sequence[pl.DataFrame], flags: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """One chunk's draws, stacked. Cells and flags are structs, so no column name can clash."""
    return pl.concat(
        pl.DataFrame({"cells": table.to_struct(), "filled": filled.to_struct()}).with_columns(
            draw=pl.lit(number, pl.Int32)
        )
        for number, (table, filled) in enumerate(zip(draws, flags, strict=True), start=1)
    )


def extract_draw(chunk: pl.DataFrame, draw: int) -> pl.DataFrame:
    """The rows of one draw, counted from 1, in a frame from `pack_output_frame`."""
    return chunk.filter(draw=draw)["cells"].struct.unnest()


def write_frames(
    frames: Iterable[pl.DataFrame],
    format: OutputFormat,
    sink: BinaryIO,
    *,
    with_flags: bool = True,
    escape_formulas: bool = True,
    number_columns: Collection[str] = (),
) -> None:
    """Write frames from `pack_output_frame`, in the order of their rows, holding one at a time.

    They are spooled to disk, because the long form lists each draw whole and only columns that
    were filled somewhere get a flag. Those of `number_columns` that are text, because of a cell
    such as `<0.5`, get numbers for their other cells in the formats that type each cell.
    """
    if format == "fhir":
        _write_resources(frames, sink)
        return
    with TemporaryDirectory(prefix="kinfill-") as directory:
        spool = _Spool(Path(directory))
        for frame in frames:
            spool.add_chunk(frame.drop(RESOURCES, strict=False))
        if format == "xlsx":
            check_sheet_size(spool.rows * len(spool.parts), spool.width)
            shaded = ((cells, flags if with_flags else {}) for cells, flags in spool.iter_blocks())
            write_workbook(shaded, sink, number_columns)
            return
        tables = (
            _append_flags(cells, flags if with_flags else {})
            for cells, flags in spool.iter_blocks()
        )
        if format == "csv":
            _write_csv(tables, sink, escape_formulas)
        elif format == "jsonl":
            _write_json_lines(tables, sink, number_columns)
        else:
            _write_parquet(tables, sink, Path(directory))


def build_not_fhir_error() -> InvalidInputError:
    detail = "The format `fhir` needs a dataset that was read from FHIR. Choose another format."
    return InvalidInputError.at(["query", "format"], detail)


def _write_resources(frames: Iterable[pl.DataFrame], sink: BinaryIO) -> None:
    """Duplicated rows of the input give equal resources, which are written once."""
    for frame in frames:
        if RESOURCES not in frame.columns:
            raise build_not_fhir_error()
        lines = frame[RESOURCES].drop_nulls().unique(maintain_order=True)
        sink.writelines(line.encode() for line in lines)


class _Spool:
    """Chunks on disk, by draw. With several draws, draw 0 is the incomplete table."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.parts: dict[int, list[Path]] = defaultdict(list)
        self.filled: set[str] = set()
        self.rows = self.width = 0

    def add_chunk(self, chunk: pl.DataFrame) -> None:
        draws = chunk.partition_by("draw", include_key=False) or [chunk.drop("draw")]
        flags = [draw["filled"].struct.unnest() for draw in draws]
        filled_masks = {column.name: column for column in flags[0]}
        for further in flags[1:]:
            filled_masks = {column.name: filled_masks[column.name] | column for column in further}
        self.filled |= {name for name, column in filled_masks.items() if column.any()}
        self.rows += draws[0].height
        self.width = len(filled_masks) + 2 * (len(draws) > 1)
        if len(draws) > 1:
            # mice takes from the draws only the cells that are empty here, flags included.
            emptied = {
                part: _clear_cells(draws[0][part], filled_masks) for part in ("cells", "filled")
            }
            self._store_frame(0, pl.DataFrame(emptied))
        for number, draw in enumerate(draws, start=1):
            self._store_frame(number, draw)

    def _store_frame(self, draw: int, frame: pl.DataFrame) -> None:
        path = self.directory / f"{draw}-{len(self.parts[draw])}.arrow"
        frame.write_ipc(path, compression="lz4")
        self.parts[draw].append(path)

    def iter_blocks(self) -> Iterator[tuple[pl.DataFrame, dict[str, pl.Series]]]:
        """The cells of each block in the file's order, with flags by column name."""
        for draw, paths in sorted(self.parts.items()):
            row = 1
            for path in paths:
                block = pl.read_ipc(path.read_bytes())
                path.unlink()
                cells = block["cells"].struct.unnest()
                flags = {
                    c.name: c for c in block["filled"].struct.unnest() if c.name in self.filled
                }
                if len(self.parts) > 1:
                    cells = _add_long_form_ids(cells, draw, row)
                row += block.height
                yield cells, flags


def _clear_cells(packed: pl.Series, where: dict[str, pl.Series]) -> pl.Series:
    columns = [column.set(where[column.name], None) for column in packed.struct.unnest()]
    return pl.DataFrame(columns).to_struct()


def _add_long_form_ids(cells: pl.DataFrame, draw: int, first_row: int) -> pl.DataFrame:
    draw_name, row_name = deduplicate_names([".imp", ".id"], cells.columns)
    draws = pl.repeat(draw, cells.height, dtype=pl.Int64, eager=True).alias(draw_name)
    rows = pl.int_range(first_row, first_row + cells.height, eager=True).alias(row_name)
    return pl.DataFrame([draws, rows, *cells])


def _append_flags(cells: pl.DataFrame, flags: dict[str, pl.Series]) -> pl.DataFrame:
    names = deduplicate_names((f"{name}_imputed" for name in flags), cells.columns)
    return cells.hstack([flag.alias(n) for n, flag in zip(names, flags.values(), strict=True)])


def _escape_formulas(column: pl.Series) -> pl.Series:
    """An apostrophe goes before each cell that a spreadsheet would run."""
    cells = column.alias("")
    if cells.dtype != pl.String or not (risky := cells.str.contains(_FORMULA_START)).any():
        return column
    risky &= ~cells.str.contains(_HARMLESS)
    return ("'" + cells).zip_with(risky.fill_null(False), cells).alias(column.name)


def _write_csv(tables: Iterable[pl.DataFrame], sink: BinaryIO, escape_formulas: bool) -> None:
    for index, table in enumerate(tables):
        if escape_formulas:
            table = pl.DataFrame([_escape_formulas(column) for column in table])
            table.columns = deduplicate_names(_escape_formulas(pl.Series(table.columns)))
        text = table.write_csv(
            include_header=index == 0, datetime_format=_choose_datetime_format(table)
        )
        sink.write(text.encode())


def _choose_datetime_format(table: pl.DataFrame) -> str | None:
    """Seconds get a fraction only where they have one. polars' own format keeps an offset."""
    zoned = any(isinstance(dtype, pl.Datetime) and dtype.time_zone for dtype in table.dtypes)
    return None if zoned else "%Y-%m-%dT%H:%M:%S%.f"


def _write_json_lines(
    tables: Iterable[pl.DataFrame], sink: BinaryIO, number_columns: Collection[str]
) -> None:
    for table in tables:
        mixed = [name for name in number_columns if table.schema[name] == pl.String]
        table = table.with_columns(pl.selectors.datetime().dt.to_string("iso:strict"))
        if not mixed and not any(
            c.dtype.is_float() and c.alias("").is_infinite().any() for c in table
        ):
            sink.write(table.write_ndjson().encode())
            continue
        # JSON has no infinity, and polars would write it as null.
        for row in table.iter_rows(named=True):
            record = {k: str(v) if v in (math.inf, -math.inf) else v for k, v in row.items()}
            record |= {name: convert_number(row[name]) for name in mixed}
            sink.write(msgspec.json.encode(record) + b"\n")


def _write_parquet(tables: Iterable[pl.DataFrame], sink: BinaryIO, directory: Path) -> None:
    paths = []
    for index, table in enumerate(tables):
        paths.append(directory / f"{index}.parquet")
        table.write_parquet(paths[-1], compression="lz4", statistics=False)
    pl.scan_parquet(paths, glob=False).sink_parquet(sink)

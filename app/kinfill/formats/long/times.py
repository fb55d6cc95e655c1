"""A long table's times, and periods such as `6h`."""

import re
from typing import NamedTuple
from zlib import crc32

import polars as pl

from kinfill.cells import DURATION, normalise_text
from kinfill.engine.columns.fields import Field
from kinfill.engine.core.arrays import Array
from kinfill.engine.encoding.positions import read_time_column
from kinfill.errors import InvalidInputError
from kinfill.identity import headers
from kinfill.long_table import PERIOD
from kinfill.table import Table

_CLOCK = r"^([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?(?:\.[0-9]+)?$"
_NUMBER = re.compile(r"[0-9]{1,9}(?:\.[0-9]+)?")
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_SECONDS |= {"mo": 2_629_800, "y": 31_557_600}
_HEADER_UNITS = {"second": "s", "minute": "m", "min": "m", "hour": "h", "hr": "h", "day": "d"}
_HEADER_UNITS |= {"week": "w", "month": "mo", "year": "y"}


class Times(NamedTuple):
    cells: pl.Series
    field: Field
    values: Array
    """(row_count,) float64: a date in days, a duration in hours, or a number. NaN if unknown."""

    def measure_period(self, period: str, option: str) -> float:
        """`period` in the unit of `values`. A bare number is already in that unit."""
        amount, unit = split_period(period)
        if not unit:
            return amount
        own_unit = "d" if self.field.type == "date" else "h"
        if self.field.type in ("number", "integer", "ordinal"):
            own_unit = _find_unit(self.field.name) or ""
        if not own_unit:
            detail = (
                f"The time '{self.field.name}' is a number of no known unit, so `{option}` must "
                "be a bare number, such as `7`."
            )
            raise InvalidInputError.at([option], detail)
        return amount * _SECONDS[unit] / _SECONDS[own_unit]


def split_period(period: str) -> tuple[float, str]:
    match = re.fullmatch(PERIOD, period)
    assert match is not None
    return float(match[1]), match[2] or ""


def read_times(table: Table, name: str) -> Times:
    """A column of dates gets the time of day from a column of clock times, if there is one."""
    column = next(column for column in table.columns if column.name == name)
    cells = table.frame.get_column(name).alias("")
    if cells.dtype == pl.Date and (clock := _find_clock(table)) is not None:
        cells = cells.cast(pl.Datetime("us")) + clock
    if column.type == "category" and not cells.str.contains(f"^{DURATION}$").any():
        numbers = {label: _number_visit(label) for label in cells.drop_nulls().unique()}
        values = cells.replace_strict(numbers, default=None, return_dtype=pl.Float64).to_numpy()
        return Times(cells, Field(name=name, type="number", role="time"), values)
    is_ordinal = column.type == "ordinal"
    field = Field(
        name=name, type=column.type, role="time", levels=column.levels if is_ordinal else None
    )
    if isinstance(cells.dtype, pl.Datetime) or cells.dtype == pl.Date:
        seconds = cells.cast(pl.Datetime("us")).dt.epoch("s")
        return Times(cells, field, seconds.cast(pl.Float64).to_numpy() / 86400)
    return Times(cells, field, read_time_column(field, cells))


def _number_visit(label: str) -> float:
    """A label such as `Week 4` or `V2`. One with no number, such as `Baseline`, comes first."""
    if (number := _NUMBER.search(label)) is None:
        return -crc32(normalise_text(label).encode()) / 2**32
    return float(number[0]) * _SECONDS[_find_unit(label) or "d"] / _SECONDS["d"]


def _find_unit(name: str) -> str | None:
    words = [word.removesuffix("s") for word in headers.split_words(name)]
    return next((_HEADER_UNITS[word] for word in words if word in _HEADER_UNITS), None)


def _find_clock(table: Table) -> pl.Series | None:
    for cells in table.frame:
        if cells.dtype != pl.String or not headers.is_time_header(cells.name):
            continue
        parts = cells.alias("").str.extract_groups(_CLOCK).struct.unnest().cast(pl.Int64)
        if parts.to_series().null_count() == cells.null_count() < len(cells):
            hours, minutes, seconds = (part.fill_null(0) for part in parts)
            return ((3600 * hours + 60 * minutes + seconds) * 10**6).cast(pl.Duration("us"))
    return None

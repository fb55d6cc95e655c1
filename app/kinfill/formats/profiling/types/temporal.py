"""Infers columns of dates from text."""

from datetime import UTC, datetime, time

import polars as pl

from kinfill.cells import DateOrder
from kinfill.formats.profiling.types.context import (
    InferenceContext,
    TypedColumn,
    take_sample,
)
from kinfill.formats.values import dates
from kinfill.formats.values.distinct_values import DistinctValues
from kinfill.formats.values.notation import describe_dates
from kinfill.parsing.dates import split_date


class OpenDateOrderError(Exception):
    """A column's own cells do not say whether the day or the month comes first."""


def infer_dates(
    context: InferenceContext, column: DistinctValues, order: DateOrder | None
) -> TypedColumn | None:
    parsed_dates = {cell: found for cell in column.measured if (found := split_date(cell))}
    if not column.is_mostly(parsed_dates):
        return None
    is_assumed = False
    if order is None:
        orders = dates.list_possible_orders(parsed_dates.values())
        if len(orders) > 1:
            readable = [
                cell for cell, found in parsed_dates.items() if any(map(found.to_datetime, orders))
            ]
            if not column.is_mostly(readable):
                return None
            raise OpenDateOrderError
        context.date_orders.update(orders)
        order = orders[0] if orders else None
        is_assumed = order != "mdy" and all(
            found.to_datetime("mdy") for found in parsed_dates.values()
        )
    timestamps = {
        cell: timestamp
        for cell, found in parsed_dates.items()
        if (timestamp := found.to_datetime(order or "dmy"))
    }
    if not column.is_mostly(timestamps):
        return None
    notes = column.build_measure_warnings(timestamps, "a date")
    notation = describe_dates(column.cells, take_sample(timestamps), order, is_assumed=is_assumed)
    if any(found.has_short_year for found in parsed_dates.values()):
        notes.append("has two-digit years, which were read as 1930 to 2029.")
    zoned = {timestamp.tzinfo is not None for timestamp in timestamps.values()}
    if len(zoned) > 1:
        timestamps = {cell: timestamp.replace(tzinfo=UTC) for cell, timestamp in timestamps.items()}
        notes.append("has times with and without an offset. Those without were read as UTC.")
    if len(timestamps) == len(column.measured):
        dtype = pl.Datetime("us", "UTC" if True in zoned else None)
        return TypedColumn(
            dates.simplify_dates(column.map_values(timestamps, dtype)),
            "date",
            notes=notes,
            notation=notation,
        )
    has_time = True in zoned or any(timestamp.time() != time() for timestamp in timestamps.values())
    normalised = {
        cell: _format_iso(timestamps[cell], has_time) if cell in timestamps else cell
        for cell in column.measured
    }
    return TypedColumn(
        column.map_values(normalised, pl.String), "date", notes=notes, notation=notation
    )


def _format_iso(timestamp: datetime, has_time: bool) -> str:
    return timestamp.isoformat() if has_time else timestamp.date().isoformat()

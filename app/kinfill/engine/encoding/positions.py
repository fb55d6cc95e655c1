"""Reads where each row lies: its subject or cluster, and its time."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import time, timedelta
from hashlib import blake2b
from typing import Any

import numpy as np
import polars as pl

from kinfill.cells import DURATION, TEXT_MISSING_TOKENS
from kinfill.engine.columns.codec import CellError, Codec, UnreadableError, normalise_cell
from kinfill.engine.columns.fields import Field
from kinfill.engine.columns.series import factorise_series, read_series
from kinfill.engine.core.arrays import Array
from kinfill.engine.schema.schema import Schema
from kinfill.errors import InvalidInputError, describe_rows

_DURATION = re.compile(DURATION)
_NUMBER_TYPES = (int, float)
_QUANTITIES = ("number", "integer", "date", "ordinal")


def read_frame_positions(schema: Schema, frame: pl.DataFrame) -> Array:
    """(row_count, 2) float64: a number for each row's group, and its time. NaN where unknown."""
    positions = np.full((frame.height, 2), np.nan)
    for cells in frame:
        field = schema.find_field(cells.name)
        if field is not None and field is schema.group_field:
            distinct, indices = factorise_series(cells)
            positions[:, 0] = np.array(_number_groups(field, distinct))[indices]
        elif field is not None and field is schema.time_field:
            positions[:, 1] = read_time_column(field, cells)
    return positions


def read_record_positions(
    schema: Schema, rows: Sequence[Mapping[str, Any]], record_count: int
) -> tuple[list[float], list[float]]:
    """The columns of `read_frame_positions`. The rows after `record_count` are `history`."""
    groups = times = [math.nan] * len(rows)
    if schema.group_field is not None:
        groups = _number_groups(schema.group_field, _get_cells(schema, schema.group_field, rows))
    if (field := schema.time_field) is not None:
        has_plain_numbers = field.type in ("number", "integer") and not field.missing
        times = _get_cells(schema, field, rows)
        for row, cell in enumerate(times):
            if has_plain_numbers and type(cell) in _NUMBER_TYPES and -1e15 < cell < 1e15:
                continue
            try:
                times[row] = _read_time(schema.time_codec, cell)
            except CellError as error:
                member, index = locate_row(row, record_count)
                detail = f"In {describe_item(member, index)}, the time '{field.name}' {error}."
                raise InvalidInputError.at(
                    [member, index, field.name], detail, code="invalid_record"
                ) from None
    return groups, times


def is_one_group(schema: Schema, records: Sequence[Mapping[str, Any]]) -> bool:
    """Whether all of `records`, of which there is at least one, have one subject or cluster."""
    if schema.group_field is None:
        return False
    numbers = _number_groups(schema.group_field, _get_cells(schema, schema.group_field, records))
    return all(number == numbers[0] for number in numbers)


def locate_row(row: int, record_count: int) -> tuple[str, int]:
    """The request's member that holds a row, and its index there."""
    return ("records", row) if row < record_count else ("history", row - record_count)


def describe_item(member: str, index: int) -> str:
    return f"record {index}" if member == "records" else f"`{member}` item {index}"


def _get_cells(schema: Schema, field: Field, records: Sequence[Mapping[str, Any]]) -> list[Any]:
    name = field.name
    return [
        record[name]
        if name in record
        else next((cell for key, cell in record.items() if schema.find_field(key) is field), None)
        for record in records
    ]


def _number_groups(field: Field, cells: Sequence[object]) -> list[float]:
    numbers: list[float] = []
    previous, number = None, math.nan
    for cell in cells:
        if type(cell) is not type(previous) or cell != previous:  # most requests have one subject
            previous, number = (
                cell,
                math.nan if _is_unknown(field, cell) else hash_group(normalise_cell(cell)),
            )
        numbers.append(number)
    return numbers


def _is_unknown(field: Field, cell: object) -> bool:
    """Rows whose subject is `N/A`, or a declared missing code, are not one person's."""
    if cell is None or (isinstance(cell, str) and cell.strip() in TEXT_MISSING_TOKENS):
        return cell not in field.answers and cell not in (field.levels or ())
    return normalise_cell(cell) in map(normalise_cell, field.missing)


def hash_group(text: str) -> float:
    """53 bits, which a float holds exactly. They also put the groups in a random, fixed order."""
    digest = blake2b(text.encode(errors="replace"), digest_size=7).digest()
    return float(int.from_bytes(digest) >> 3) if text else math.nan


def read_time_column(field: Field, cells: pl.Series) -> Array:
    codec = Codec(field)
    if field.type in _QUANTITIES and cells.dtype != pl.String:
        return read_series(codec, cells).values
    distinct, indices = factorise_series(cells)
    times = np.full(len(distinct), np.nan)
    for index, cell in enumerate(distinct):
        try:
            times[index] = _read_time(codec, cell)
        except CellError as error:
            rows = describe_rows(np.flatnonzero(indices == index))
            raise InvalidInputError(f"The time '{field.name}' {error} in {rows}.") from None
    return np.asarray(times[indices])


def _read_time(codec: Codec, cell: Any) -> float:
    """A number, a date in days, an ordinal level's index, or a duration in hours."""
    if codec.field.type in _QUANTITIES:
        is_plain = type(cell) in _NUMBER_TYPES and abs(cell) < 1e15 and not codec.levels
        if is_plain and codec.field.type != "date" and cell not in codec.missing:
            return float(cell)
        return codec.read_posted(cell)
    if codec.is_missing(cell) or codec.is_missing_token(cell):
        return math.nan
    if isinstance(cell, timedelta):
        return cell / timedelta(hours=1)
    if parts := _DURATION.fullmatch(
        cell.isoformat() if isinstance(cell, time) else str(cell).strip()
    ):
        return int(parts[1]) + int(parts[2]) / 60 + float(parts[3] or 0) / 3600
    raise UnreadableError("is not a number, a date or a duration such as 10:37")

"""Encodes polars frames, with the result that their rows would have as records."""

from typing import NamedTuple

import numpy as np
import polars as pl

from kinfill.engine.columns.codec import UnreadableError
from kinfill.engine.columns.series import compute_salts, read_series
from kinfill.engine.core.arrays import Array
from kinfill.engine.encoding.impossible_values import ImpossibleCells, erase_impossible_values
from kinfill.engine.encoding.policy import (
    Encoded,
    UnusableCells,
    build_encoded,
    describe_unknown_column,
)
from kinfill.engine.encoding.positions import read_frame_positions
from kinfill.engine.schema.schema import Schema
from kinfill.errors import InvalidInputError


class RowProblem(NamedTuple):
    row: int
    column: str
    reason: str


class EncodedFrame(NamedTuple):
    encoded: Encoded
    names: dict[int, str]  # the frame's name for each of the schema's columns that it has
    warnings: list[str]
    problems: list[RowProblem]
    impossible: ImpossibleCells


def encode_frame(schema: Schema, frame: pl.DataFrame, occurrences: Array | None) -> EncodedFrame:
    values = np.full((frame.height, len(schema.read)), np.nan)
    salts, names = np.zeros(frame.height, np.uint64), dict[int, str]()
    unusable, warnings, problems = list[UnusableCells](), list[str](), list[RowProblem]()
    for cells in frame:
        name, field = cells.name, schema.find_field(cells.name)
        if field is None:
            warnings.append(describe_unknown_column(schema, name, len(warnings)))
        if field is None or (index := schema.indices.get(field.name)) is None:
            salts += compute_salts(cells)
            continue
        if names.setdefault(index, name) != name:
            raise InvalidInputError(f"Column '{name}' is a second spelling of '{field.name}'.")
        values[:, index], faults = read_series(schema.codecs[index], cells)
        for error, rows in faults:
            unusable.append(UnusableCells(index, error, rows))
            salts[rows] += compute_salts(cells.alias("").gather(rows).alias(name))
            if isinstance(error, UnreadableError):
                problems += [RowProblem(row, name, f"The cell {error}.") for row in rows.tolist()]
    if not names:
        raise InvalidInputError("The table has none of the model's columns.", code="wrong_columns")
    if absent := [name for name, index in schema.indices.items() if index not in names]:
        warnings.append(
            f"The table lacks {len(absent)} of the model's columns, such as '{absent[0]}'."
        )
    impossible = erase_impossible_values(schema, values)
    encoded = build_encoded(schema, values, salts, impossible.unusable + unusable, occurrences)
    if (group := schema.group_field) is not None:
        encoded = encoded._replace(positions=read_frame_positions(schema, frame))
        if all(schema.find_field(name) is not group for name in frame.columns):
            warnings.append(
                f"The table lacks the {group.role} '{group.name}', so each row stands alone."
            )
    return EncodedFrame(encoded, names, warnings, sorted(problems), impossible)

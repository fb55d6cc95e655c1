"""Erases the impossible numbers of many rows. `EncodedRecords` does so as it reads each cell."""

from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.encoding.policy import UnusableCells
from kinfill.engine.encoding.ranges import (
    ImpossibleValueError,
    compute_possible_range,
    describe_impossible_value,
    is_out_of_bounds,
)
from kinfill.engine.schema.schema import Schema


class ImpossibleCells(NamedTuple):
    unusable: list[UnusableCells]  # for `build_encoded`
    counts: dict[tuple[str, str], int]  # by column and warning


def erase_impossible_values(schema: Schema, values: Array) -> ImpossibleCells:
    """`values` is (row_count, len(schema.read)) float64, and gets NaN in their place."""
    erased = ImpossibleCells([], {})
    for index, (field, column) in enumerate(zip(schema.read, values.T, strict=True)):
        if len(rows := np.flatnonzero(compute_possible_range(field).is_impossible(column))):
            causes = np.unique(is_out_of_bounds(field, column[rows]), return_counts=True)
            for cause, count in zip(*causes, strict=True):
                erased.counts[field.name, describe_impossible_value(field, cause)] = int(count)
            erased.unusable.append(UnusableCells(index, ImpossibleValueError(), rows))
            column[rows] = np.nan
    return erased

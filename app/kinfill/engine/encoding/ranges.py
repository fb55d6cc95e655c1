"""The ranges of a column's numbers: within which they need no warning, and are possible at all."""

import math
from typing import NamedTuple

import numpy as np

from kinfill.engine.columns.codec import MAX_MAGNITUDE, CellError
from kinfill.engine.columns.fields import Field
from kinfill.engine.columns.outliers import SIGNED_GAP
from kinfill.engine.core.arrays import Array

# The margin on each side of the training range, as a fraction of it.
RANGE_MARGIN = 0.5
# Zero is impossible if values below this fraction of training's minimum are.
MIN_ZERO_GAP = 0.1


class ImpossibleValueError(CellError):
    def __init__(self) -> None:
        super().__init__("is impossible for its column")


class PossibleRange(NamedTuple):
    low: float = -MAX_MAGNITUDE
    high: float = MAX_MAGNITUDE
    allows_zero: bool = True  # even outside `low` and `high`

    def is_impossible(self, values: Array | float) -> Array | bool:
        """Of one value, or of each. False for NaN."""
        is_outside = (values < self.low) | (values > self.high)
        return is_outside & (values != 0) if self.allows_zero else is_outside


def compute_usual_ranges(fields: list[Field]) -> Array:
    """(len(fields), 2) float64. A declared bound applies where it is tighter."""
    ranges = np.tile([-np.inf, np.inf], (len(fields), 1))
    for bounds, field in zip(ranges, fields, strict=True):
        if field.observed_range and not field.levels:
            low, high = field.observed_range
            bounds[:] = low - RANGE_MARGIN * (high - low), high + RANGE_MARGIN * (high - low)
        if field.min is not None:
            bounds[0] = max(bounds[0], field.min)
        if field.max is not None:
            bounds[1] = min(bounds[1], field.max)
    return ranges


def compute_possible_range(field: Field) -> PossibleRange:
    """Excludes gross outliers, and the values beyond a declared bound that training kept to.

    A bound that training broke limits only the fills, as it does for a detection limit.
    """
    if field.type not in ("number", "integer") or not field.modelled or not field.observed_range:
        return PossibleRange()
    first, last = field.observed_range
    low, high = field.plausible_range or (-math.inf, math.inf)
    if field.plausible_range is None and field.steps_per_unit == 1 and last > first >= 0:
        high = last + SIGNED_GAP * max(last, 10)  # too few distinct values to show a scale
        low = -high
    allows_zero = first <= 0 or low < max(MIN_ZERO_GAP * first, 1 / (field.steps_per_unit or 1e9))
    if field.min is not None and field.min <= first:
        low, allows_zero = max(low, field.min), allows_zero and field.min <= 0
    if field.max is not None and field.max >= last:
        high, allows_zero = min(high, field.max), allows_zero and field.max >= 0
    return PossibleRange(max(low, -MAX_MAGNITUDE), min(high, MAX_MAGNITUDE), allows_zero)


def is_out_of_bounds(field: Field, values: Array | float) -> Array | bool:
    low = -math.inf if field.min is None else field.min
    return (values < low) | (values > (math.inf if field.max is None else field.max))


def describe_impossible_value(field: Field, breaks_bound: bool) -> str:
    cause = "outside its declared bounds" if breaks_bound else "far outside the training range"
    return f"'{field.name}' is {cause} and taken as impossible, so it was not used to predict."

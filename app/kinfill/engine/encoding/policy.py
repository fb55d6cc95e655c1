"""What the record and frame decoders share: which cells are filled, and each row's random key."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kinfill.engine.columns.codec import CellError, UnreadableError, UnseenLevelError
from kinfill.engine.columns.spec_errors import suggest_column
from kinfill.engine.core.arrays import Array
from kinfill.engine.core.jit import compile_entry
from kinfill.engine.core.randomness import compute_content_keys
from kinfill.engine.encoding.ranges import ImpossibleValueError
from kinfill.engine.schema.schema import Schema
from kinfill.errors import InvalidInputError

MAX_SUGGESTIONS = 20
# A cell's state. The first two are also `np.isnan` of its value.
OBSERVED, MISSING, UNSEEN_LEVEL, NOT_FINITE, SKIPPED = range(5)


class UnusableCells(NamedTuple):
    """Cells of one column that are not missing, but have no value for the model."""

    column_index: int
    error: CellError
    rows: Array | list[int]


class Encoded(NamedTuple):
    values: Array  # (row_count, len(schema.read)) float64, NaN unless observed
    states: Array  # the same shape, int8
    impute_mask: Array  # the same shape, bool: the missing values that may be filled
    content: Array  # (row_count,) uint64, equal for rows that count as identical
    occurrences: Array  # (row_count,) int64: the number of identical rows before each
    positions: Array | None = None  # (row_count, 2) float64, if there are subjects or clusters
    context: Array | None = None  # as `Batch.context`, for rows that are filled without the others

    def select_rows(self, rows: Array | slice) -> Encoded:
        members: list[Any] = [None if member is None else member[rows] for member in self]
        return Encoded(*members)


def build_encoded(
    schema: Schema,
    values: Array,
    salts: Array,
    unusable: Sequence[UnusableCells] = (),
    occurrences: Sequence[int] | Array | None = None,
    positions: Array | None = None,
    history_count: int = 0,
) -> Encoded:
    """salts: (row_count,) uint64, the sum of `compute_salt` over each row's cells with no value.

    The last `history_count` rows are not filled, and have no `occurrences`.
    """
    missing_mask = np.isnan(values)
    states, impute_mask = missing_mask.view(np.int8), missing_mask & schema.fillable_mask
    for column_index in schema.concealed:
        states[:, column_index] = SKIPPED
    for column_index, error, rows in unusable:
        is_unseen = isinstance(error, UnseenLevelError)
        states[rows, column_index] = UNSEEN_LEVEL if is_unseen else NOT_FINITE
        if isinstance(error, ImpossibleValueError):  # its decoder reports it
            states[rows, column_index] = SKIPPED
        impute_mask[rows, column_index] = False
        if isinstance(error, UnreadableError):  # the row is returned unchanged
            states[rows], impute_mask[rows] = SKIPPED, False
        elif column_index in schema.exact:  # its class has no donors
            impute_mask[rows] = False
    record_count, repeats = len(values) - history_count, np.zeros(len(values), np.int64)
    if history_count:
        states[record_count:], impute_mask[record_count:] = SKIPPED, False
    content = compute_content_keys(values, salts)
    if occurrences is not None:
        if len(occurrences) != record_count:
            detail = (
                f"`occurrences` has {len(occurrences)} items; "
                f"expected {record_count}, the length of `records`."
            )
            raise InvalidInputError.at(["occurrences"], detail)
        repeats[:record_count] = occurrences
    elif record_count > 1:
        repeats[:record_count] = count_repeats(content[:record_count])
    return Encoded(values, states, impute_mask, content, repeats, positions)


@compile_entry
def count_repeats(content: Array) -> Array:
    """For each key of `content`, the number of equal keys before it."""
    repeats, counts = np.empty(len(content), np.int64), {np.uint64(0): 0}
    for row, key in enumerate(content):
        repeats[row] = counts.setdefault(key, 0)
        counts[key] = repeats[row] + 1
    return repeats


def describe_unknown_column(schema: Schema, name: str, unknown_count: int) -> str:
    """Suggestions are slow, so they stop once `unknown_count` names have been described."""
    hint = f"; {suggest_column(name, schema.by_name)}" if unknown_count < MAX_SUGGESTIONS else ""
    return f"'{name}' is an unknown field, and was passed through{hint}."

"""The rows that a method fills, and the record types of its donor pools."""

from typing import Any, NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.jit import as_int, compile_entry

# What `Batch.donor` holds when no donor gave the cell.
NO_DONOR, TOO_FEW_DONORS, NO_VALID_VALUE, BY_RULE, NOT_APPLICABLE, UNDECIDED = range(-1, -7, -1)
SKIPPED = -7  # not applicable, by a discovered rule
# Why a neighbourhood stopped growing.
CHI_SQUARE, K_MAX, EXHAUSTED, LEAVES, CLIMBED, MODEL = range(6)

_CANDIDATE_FIELDS = np.dtype(
    [
        ("distance", np.float64),
        ("value", np.float64),  # the valid value that it would give, or NaN
        ("weight", np.float64),  # zero outside the neighbourhood
        ("fitted", np.float64),  # its own prediction, standardised
        ("entry", np.int32),  # its index in the ball trees
        ("donor", np.int32),
    ]
)
_SEARCH_FIELDS = np.dtype(
    [
        ("count", np.int32),  # candidates
        ("size", np.int32),  # of the neighbourhood
        ("stop", np.int32),
        ("climbed", np.int32),
    ]
)
# `np.record` gives the interpreter the attribute access that compiled code has.
CANDIDATE, SEARCH = np.dtype((np.record, _CANDIDATE_FIELDS)), np.dtype((np.record, _SEARCH_FIELDS))


class Batch(NamedTuple):
    """One row for each draw of each record."""

    values: Array  # (row_count, column_count) float64; NaN where missing, filled in place
    impute_mask: Array  # (row_count, column_count) bool: the missing values to fill
    donor: Array  # (row_count, column_count) int32, written where `impute_mask` is set
    key: Array  # (row_count,) uint64
    draw: Array  # (row_count,) int32: the draw's number from 1, or 0 for the point estimate
    # (row_count, capacity) int32: people who may not donate, then NO_PERSON. The capacity is
    # 0 unless the caller is restricted, and then has a feature for each column's donor.
    excluded: Array
    context: Array  # (row_count, width) float32, as `context.py` lays it out; the width may be 0
    max_cells: int  # the most that one donor may give to a row

    def select_rows(self, rows: Array) -> Batch:
        """`rows` holds indices."""
        members: list[Any] = [*(member.take(rows, 0) for member in self[:-1]), self.max_cells]
        return Batch(*members)


class Recipient(NamedTuple):
    """One row of a `Batch`. Its arrays are views."""

    row: int
    draw: int
    key: np.uint64
    values: Array
    impute_mask: Array
    donor_indices: Array
    excluded: Array
    context: Array
    max_cells: int


@compile_entry
def get_recipient(batch: Batch, row: int) -> Recipient:
    return Recipient(
        row=as_int(row),
        draw=as_int(batch.draw[row]),
        key=batch.key[row],
        values=batch.values[row],
        impute_mask=batch.impute_mask[row],
        donor_indices=batch.donor[row],
        excluded=batch.excluded[row],
        context=batch.context[row],
        max_cells=batch.max_cells,
    )


class Search(NamedTuple):
    match_count: int
    size: int  # of the neighbourhood, which is the first of the matches
    stop: int  # why the neighbourhood stopped growing


class Trace(NamedTuple):
    """The pools behind chosen cells. With no rows in `trace_index`, nothing is kept."""

    pool_index: Array  # (row_count, column_count) int32: the cell's row in the other two, or -1
    pools: Array  # (cell_count, capacity) of CANDIDATE
    searches: Array  # (cell_count,) of SEARCH

    def select_rows(self, rows: Array) -> Trace:
        return self._replace(pool_index=self.pool_index[rows]) if len(self.pool_index) else self


def new_batch(
    values: Array,
    impute_mask: Array,
    key: Array,
    draw: Array,
    excluded: Array | None = None,
    max_cells: int = 1,
    context: Array | None = None,
) -> Batch:
    excluded = np.empty((len(values), 0), np.int32) if excluded is None else excluded
    donor = np.empty(values.shape, np.int32)
    donor.fill(NO_DONOR)  # a third of `np.full`'s time
    context = np.empty((len(values), 0), np.float32) if context is None else context
    return Batch(values, impute_mask, donor, key, draw, excluded, context, max_cells)


def new_trace(cells: Array, capacity: int) -> Trace:
    count = int(cells.sum())
    trace_index = np.full(cells.shape, -1, np.int32)
    trace_index[cells] = np.arange(count)
    return Trace(trace_index, np.zeros((count, capacity), CANDIDATE), np.zeros(count, SEARCH))


NO_TRACE = new_trace(np.zeros((0, 0), bool), 0)

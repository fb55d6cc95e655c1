"""Arranges rows as sequences: those of one subject or cluster together, in the order of time."""

from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.jit import compile_entry


class Sequences(NamedTuple):
    """Each member is (row_count,), for the sorted rows."""

    number: Array  # int64: the row's sequence, counted from 0
    first: Array  # int64: the first row of that sequence
    time: Array  # float64; NaN where unknown, and such rows come last


def sort_sequences(positions: Array, ties: Array, is_causal: bool) -> tuple[Array, Sequences]:
    """The order of the rows, and their sequences in that order.

    `positions` is (row_count, 2) float64: a group number, NaN for a row of no group, and a time.
    `ties` is (row_count,), and orders the rows of one time so that their input order does not.
    """
    order = np.lexsort((ties, positions[:, 1], positions[:, 0]))
    return order, Sequences(*_find_sequences(positions.take(order, 0), is_causal))


@compile_entry
def _find_sequences(positions: Array, is_causal: bool) -> tuple[Array, Array, Array]:
    """The members of `Sequences`. Returning a named tuple would take longer than the rest."""
    number, first = np.zeros(len(positions), np.int64), np.zeros(len(positions), np.int64)
    for row in range(1, len(positions)):
        # Any other row may be later than one with no time, so a causal model isolates that one.
        is_isolated = is_causal and np.isnan(positions[row, 1])
        is_new = positions[row, 0] != positions[row - 1, 0] or is_isolated
        number[row], first[row] = number[row - 1] + is_new, row if is_new else first[row - 1]
    return number, first, positions[:, 1].copy()

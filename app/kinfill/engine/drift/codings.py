"""Tells another coding from new levels. A new site adds a level; another coding replaces them."""

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.drift.counting import BINS, CODE_COUNTS, OBSERVED, UNSEEN
from kinfill.engine.drift.evidence import Incompatibility, compute_p_value, compute_sample_size
from kinfill.engine.drift.reference import ColumnReference

SUBGROUP_FRACTION = 1 / 3
MAX_P_VALUE = 1e-4
# Where a level has disappeared too, which is evidence of its own.
MAX_REPLACEMENT_P_VALUE = 1e-2
MIN_UNSEEN_SHARE = 0.4
# Of a level that counts as common: in training, or among the unseen cells.
MIN_LEVEL_SHARE = 0.05
# The number of times that a level must have been expected, for its absence to count.
MIN_EXPECTED_COUNT = 5
# Between the shares of the levels that disappeared, and of those that replace them.
MAX_REPLACEMENT_RATIO = 2.0
# The input's distance from training's renumbered codes, as a fraction of that from the codes.
CLOSE_FIT, LOOSE_FIT = 0.2, 0.5


def find_unreadable_cells(column: ColumnReference, counters: Array) -> Incompatibility | None:
    """Of a column that takes no new level, such as a number's that now holds `M` and `F`."""
    share = counters[UNSEEN].sum() / counters[OBSERVED]
    if share > 0.5 and _compute_novelty(column, counters, share) < MAX_P_VALUE:
        return Incompatibility(
            f"cannot be read as the type `{column.field.type}` in {share:.0%} of its values, "
            "which suggests another coding"
        )
    return None


def find_replaced_levels(column: ColumnReference, counters: Array) -> Incompatibility | None:
    unseen = counters[UNSEEN]
    if (share := unseen.sum() / counters[OBSERVED]) < MIN_LEVEL_SHARE:
        return None
    training = column.bin_counts[:-1] / max(column.bin_counts.sum(), 1)
    is_absent = _find_absent_levels(training, counters[BINS][: len(training)], counters)
    absent_share, p_value = training[is_absent].sum(), _compute_novelty(column, counters, share)
    # In `no`, `yes` to 1, 2, the 1 is read as `yes`, so the level that disappears is the other one.
    is_replaced = 1 / MAX_REPLACEMENT_RATIO <= absent_share / share <= MAX_REPLACEMENT_RATIO or (
        len(training) == 2 and absent_share > 0
    )
    # One new level in every row is a new site or period.
    is_renamed = is_replaced and share < 1 and p_value < MAX_REPLACEMENT_P_VALUE
    has_several = unseen.max() <= (1 - MIN_LEVEL_SHARE) * unseen.sum()
    if is_renamed or (has_several and share >= MIN_UNSEEN_SHARE and p_value < MAX_P_VALUE):
        return Incompatibility(
            f"has levels that training never saw in {share:.0%} of its values, "
            "which suggests another coding"
        )
    return None


def find_renumbered_codes(column: ColumnReference, counters: Array) -> Incompatibility | None:
    """Such as 0 and 1 that became 1 and 2: a code appears at one end, and goes from the other."""
    if column.code_counts is None:
        return None
    training, counts = column.code_counts / column.code_counts.sum(), counters[CODE_COUNTS]
    current, codes = counts / counters[OBSERVED], np.flatnonzero(training)
    is_absent = _find_absent_levels(training, counts, counters)
    for offset, lost, gained in ((1, codes[0], codes[-1] + 1), (-1, codes[-1], codes[0] - 1)):
        if counts[lost] or not counts[gained]:
            continue
        renumbered = np.roll(training, offset)
        fit = np.abs(current - renumbered).sum() / np.abs(current - training).sum()
        p_value = _compute_novelty(column, counters, current[gained])
        max_p_value = MAX_REPLACEMENT_P_VALUE if is_absent[lost] else MAX_P_VALUE
        is_significant = (fit < LOOSE_FIT or len(codes) == 2) and p_value < max_p_value
        if is_significant or (fit < CLOSE_FIT and is_absent[lost]):
            return Incompatibility(
                f"has codes that are {'higher' if offset > 0 else 'lower'} by 1 than in training, "
                "which suggests another coding"
            )
    return None


def _find_absent_levels(training: Array, counts: Array, counters: Array) -> Array:
    expected = training * compute_sample_size(counters, counters[OBSERVED])
    return np.asarray(
        (counts == 0) & (training >= MIN_LEVEL_SHARE) & (expected >= MIN_EXPECTED_COUNT)
    )


def _compute_novelty(column: ColumnReference, counters: Array, share: float) -> float:
    """The p-value of `share` unseen cells. Levels seen once predict unseen ones (Good-Turing)."""
    sample_size = compute_sample_size(counters, counters[OBSERVED])
    subgroup_size = SUBGROUP_FRACTION * column.person_count
    return compute_p_value(share, sample_size, 1 + column.rare_level_count, subgroup_size)

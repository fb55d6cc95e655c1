"""Gives each column its status and figures, from its counts."""

import math

import numpy as np

from kinfill.drift_results import ColumnDrift, DriftHistogram, DriftStatus
from kinfill.engine.core.arrays import Array
from kinfill.engine.drift.codings import (
    find_renumbered_codes,
    find_replaced_levels,
    find_unreadable_cells,
)
from kinfill.engine.drift.counting import BINS, IMPOSSIBLE, OBSERVED, ROWS, UNSEEN
from kinfill.engine.drift.evidence import Incompatibility, compute_sample_size
from kinfill.engine.drift.reference import ColumnReference, DriftReference
from kinfill.engine.drift.units import find_unit_change

# A difference in share is a shift if it is this large, and passes the Kolmogorov-Smirnov
# critical value for a p-value of 0.001.
MIN_SHIFT, CRITICAL_VALUE = 0.1, 1.95
# Of unseen levels or impossible numbers, beyond what training predicts.
MIN_UNUSABLE_SHARE, MIN_UNUSABLE_COUNT = 0.05, 3
MIN_SHOWN_COUNT = 10
# A shifted column at this distance shows that the input is a subgroup.
SUBGROUP_DISTANCE = 0.5


def assess_drift(reference: DriftReference, counts: Array) -> dict[str, ColumnDrift]:
    """A change of unit leaves the other columns as they were, and a subgroup moves them too."""
    inputs = {c.field.name: (c, row) for c, row in zip(reference.columns, counts, strict=True)}
    drift = {name: _assess_column(*pair, reference.person_count) for name, pair in inputs.items()}
    if any(
        drift[name].status == "shifted"
        and (drift[name].distance or 0) >= SUBGROUP_DISTANCE
        and not column.is_progressive
        for name, (column, _) in inputs.items()
    ):
        drift |= {
            name: _assess_column(*pair, reference.person_count, is_subgroup=True)
            for name, pair in inputs.items()
            if drift[name].status == "incompatible"
        }
    return drift


def _assess_column(
    column: ColumnReference, counters: Array, person_count: int, is_subgroup: bool = False
) -> ColumnDrift:
    """`person_count` is that of all training rows."""
    count, bin_counts = int(counters[OBSERVED]), counters[BINS][: len(column.bin_counts)].copy()
    if column.field.levels:
        bin_counts[-1] += counters[UNSEEN].sum()
    training = column.bin_counts / max(column.bin_counts.sum(), 1)
    current = bin_counts / max(bin_counts.sum(), 1)
    is_ordered = not column.field.levels
    difference = np.cumsum(current - training) if is_ordered else current - training
    largest = float(difference[np.abs(difference).argmax()]) if bin_counts.any() else 0.0

    status: DriftStatus = "incompatible"
    finding = _find_incompatibility(column, counters, is_subgroup) if count else None
    reason = finding.reason if finding else None
    if reason is None:
        reason = _describe_shift(column, counters, largest, person_count)
        status = "shifted" if reason else "ok"
    has_bins, is_shown = len(training) > 1, bin_counts.sum() >= MIN_SHOWN_COUNT
    histogram = DriftHistogram(
        labels=column.bins.labels,
        training=training.round(4).tolist(),
        current=current.round(4).tolist() if is_shown else None,
    )
    return ColumnDrift(
        status=status,
        reason=reason and f"Column '{column.field.name}' {reason}.",
        factor=finding.factor if finding else None,
        count=count,
        distance=round(abs(largest), 4) if has_bins and is_shown else None,
        missing_share=round(1 - count / counters[ROWS], 4) if counters[ROWS] else None,
        training_missing_share=round(column.missing_share, 4),
        unseen_share=round(counters[UNSEEN].sum() / max(count, 1), 4),
        impossible_share=round(counters[IMPOSSIBLE] / max(count, 1), 4),
        histogram=histogram if has_bins else None,
    )


def _find_incompatibility(
    column: ColumnReference, counters: Array, is_subgroup: bool
) -> Incompatibility | None:
    field = column.field
    if field.type not in ("category", "ordinal") and (
        finding := find_unreadable_cells(column, counters)
    ):
        return finding
    # A constant predicts nothing, and is often the label of a batch.
    low, high = field.observed_range or (0, 0)
    if column.is_progressive or low == high:
        return None
    if field.levels:
        return find_replaced_levels(column, counters)
    return find_renumbered_codes(column, counters) or find_unit_change(
        column, counters, is_subgroup
    )


def _describe_shift(
    column: ColumnReference, counters: Array, difference: float, person_count: int
) -> str | None:
    """`difference` is the input's share minus training's, where they differ most."""
    count, row_count = counters[OBSERVED], counters[ROWS]
    if not column.is_progressive:
        expected_share = column.rare_level_count / max(column.person_count, 1)
        min_count = max(MIN_UNUSABLE_COUNT, (MIN_UNUSABLE_SHARE + 2 * expected_share) * count)
        if (unseen_count := counters[UNSEEN].sum()) >= min_count:
            kind = "levels that training never saw" if column.field.levels else "unreadable cells"
            return f"has {kind} in {unseen_count / count:.0%} of its values"
        if counters[IMPOSSIBLE] >= min_count:
            return f"has impossible numbers in {counters[IMPOSSIBLE] / count:.0%} of its values"
        sample_size = compute_sample_size(counters, counters[BINS].sum())
        if _is_shift(difference, sample_size, column.person_count):
            if column.field.levels:
                return "has its levels in other proportions than in training"
            return f"has {'higher' if difference < 0 else 'lower'} values than in training"
    missing_share = 1 - count / max(row_count, 1)
    sample_size = compute_sample_size(counters, row_count)
    if _is_shift(missing_share - column.missing_share, sample_size, person_count):
        return (
            f"is missing in {missing_share:.0%} of rows, "
            f"against {column.missing_share:.0%} in training"
        )
    return None


def _is_shift(difference: float, sample_size: float, training_size: int) -> bool:
    if not sample_size or not training_size:
        return False
    noise = CRITICAL_VALUE * math.sqrt(1 / sample_size + 1 / training_size)
    return abs(difference) >= max(MIN_SHIFT, noise)

"""Scans filled rows for what their caller should be told. `diagnostics` words the findings."""

import math

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.jit import as_int, compile_brief_entry, compile_kernel, skip_dispatch
from kinfill.engine.encoding.policy import MISSING, NOT_FINITE, OBSERVED, UNSEEN_LEVEL

# A row with a smaller fraction of its cells observed gets a warning.
MIN_OBSERVED_FRACTION = 0.15

# The kinds of finding, with the meaning of their detail.
UNFILLED = 0  # the cell's source
OUT_OF_RANGE = 1  # 0 below the usual range, 1 above it
SPLIT, CAPPED_SPLIT = 2, 3  # the number of donors; the column is a group's first, or -1 for all
UNUSABLE_LEVEL, UNUSABLE_NUMBER, EMPTY_CLASS, LITTLE_EVIDENCE, VIOLATED_RULE = range(4, 9)


@skip_dispatch
@compile_brief_entry
def scan_rows(
    values: Array,  # (row_count, column_count) float64, before filling
    states: Array,  # (row_count, column_count) int8
    filled: Array,  # (row_count * draws, column_count) float64
    sources: Array,  # (row_count * draws, column_count) int32
    violated_rules: Array,  # (row_count * draws,) int64, or empty
    usual_ranges: Array,  # (column_count, 2) float64
    exact_columns: Array,  # int32 column indices
    groups: Array,  # (modelled_count,) int32: the first column of each column's group
    grouped: Array,  # (modelled_count,) bool: whether the column is in a `together` rule
    donates_blocks: bool,
    max_cells: int,
) -> Array:
    """(finding_count, 4) int32: row, kind, column and detail. Rules are checked in every draw."""
    findings = [0 for _ in range(0)]  # an empty list whose type numba can infer
    draws, distinct_donors = len(filled) // max(len(values), 1), np.empty(len(groups), np.int32)
    for row in range(len(values)):
        first_draw, observed_count, filled_count = row * draws, 0, 0
        for column in range(values.shape[1]):
            state, value = states[row, column], values[row, column]
            if state == OBSERVED:
                observed_count += 1
                is_above = value > usual_ranges[column, 1]
                if is_above or value < usual_ranges[column, 0]:
                    findings.extend((row, OUT_OF_RANGE, column, int(is_above)))
            elif state == MISSING and math.isnan(filled[first_draw, column]):
                findings.extend((row, UNFILLED, column, as_int(sources[first_draw, column])))
            elif state == MISSING:
                filled_count += 1
            elif state in (UNSEEN_LEVEL, NOT_FINITE):
                kind = UNUSABLE_LEVEL if state == UNSEEN_LEVEL else UNUSABLE_NUMBER
                findings.extend((row, kind, column, 0))
        if filled_count:
            for column in exact_columns:
                if math.isnan(filled[first_draw, column]):
                    findings.extend((row, EMPTY_CLASS, as_int(column), 0))
            if observed_count < MIN_OBSERVED_FRACTION * values.shape[1]:
                findings.extend((row, LITTLE_EVIDENCE, -1, 0))
            for block in range(-int(donates_blocks), len(groups)):
                if block >= 0 and not (grouped[block] and groups[block] == block):
                    continue
                donor_count, cell_count = _count_donors(
                    sources[first_draw], groups, block, distinct_donors
                )
                if donor_count > 1:
                    kind = CAPPED_SPLIT if cell_count > max_cells else SPLIT
                    findings.extend((row, kind, block, donor_count))
        for column in violated_rules[first_draw : first_draw + draws]:
            if column >= 0 and not math.isnan(filled[first_draw, column]):  # else it is UNFILLED
                findings.extend((row, VIOLATED_RULE, column, 0))
                break
    return np.array(findings, np.int32).reshape(len(findings) // 4, 4)


@compile_kernel
def _count_donors(sources: Array, groups: Array, block: int, distinct: Array) -> tuple[int, int]:
    """The numbers of donors and of donated cells in a block. `distinct` is a buffer."""
    donor_count = cell_count = 0
    for column in range(len(groups)):
        if sources[column] >= 0 and (block < 0 or groups[column] == block):
            cell_count += 1
            index, distinct[donor_count] = 0, sources[column]
            while distinct[index] != sources[column]:
                index += 1
            donor_count += index == donor_count
    return donor_count, cell_count

"""Counts input against a reference: a row of integers for each column, and nothing of any record.

The counts of two inputs add up to those of both, so tables and `/impute` traffic share all else.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise, starmap

import numpy as np
import polars as pl

from kinfill.engine.columns.series import compute_salts, read_series
from kinfill.engine.core.arrays import Array
from kinfill.engine.drift.bins import MAX_BINS
from kinfill.engine.drift.magnitudes import BIN_COUNT, ZONE_COUNT
from kinfill.engine.drift.reference import CODES, ColumnReference, DriftReference, count_codes
from kinfill.engine.encoding.positions import read_frame_positions
from kinfill.engine.encoding.ranges import is_out_of_bounds
from kinfill.engine.encoding.records import RejectedCell
from kinfill.engine.rules.solver import evaluate_part
from kinfill.engine.schema.schema import Schema

# Unseen levels are counted by a few bits of their hash, which tell one new level from several.
UNSEEN_BUCKET_COUNT = 64
CHUNK_CELLS = 4_000_000
GRID_TOLERANCE = 0.01  # in steps; it passes values that were stored in single precision

# A column's counters. `PAIRS` counts the ordered pairs of observed cells that share a subject,
# and `OFF_GRID` the numbers with more decimals than any in training.
ROWS, OBSERVED, IMPOSSIBLE, PAIRS, OFF_GRID = range(5)
_SIZES = (MAX_BINS, UNSEEN_BUCKET_COUNT, len(CODES), ZONE_COUNT, BIN_COUNT)
BINS, UNSEEN, CODE_COUNTS, ZONES, MAGNITUDES = starmap(slice, pairwise(accumulate((5, *_SIZES))))
COUNTER_COUNT = MAGNITUDES.stop

# Of one request: `Encoded.values`, `Encoded.positions` and the rejected cells.
type RecordBatch = tuple[Array, Array | None, Sequence[RejectedCell]]


def get_counts_key(reference: DriftReference) -> str:
    """Equal for counts that can be added up: those of the same bins and counters."""
    return f"{reference.fingerprint}-{COUNTER_COUNT}"


def new_counts(reference: DriftReference) -> Array:
    return np.zeros((len(reference.columns), COUNTER_COUNT), np.int64)


def count_records(reference: DriftReference, batches: Sequence[RecordBatch]) -> Array:
    values = np.concatenate([batch[0] for batch in batches])
    buckets, start = np.full(values.shape, -1, np.int8), 0
    for batch_values, _, rejected in batches:
        for row, column, number, salt in rejected:
            values[start + row, column] = number
            if math.isnan(number):
                buckets[start + row, column] = salt % UNSEEN_BUCKET_COUNT
        start += len(batch_values)
    subjects = None
    if _has_subjects(reference.schema):
        subjects = np.concatenate([batch[1] for batch in batches if batch[1] is not None])[:, 0]
    return _count_cells(reference, values, buckets, subjects)


def count_frame(reference: DriftReference, frame: pl.DataFrame) -> Array:
    """A column that `frame` lacks counts as missing."""
    schema, counts = reference.schema, new_counts(reference)
    subjects = None
    if _has_subjects(schema):
        subjects = read_frame_positions(schema, frame)[:, 0]
    chunk_size = max(1, CHUNK_CELLS // len(schema.read))
    if subjects is not None and frame.height > chunk_size:  # so that a chunk has whole subjects
        order = np.argsort(subjects)
        frame, subjects = frame[order], subjects[order]
    for start in range(0, frame.height, chunk_size):
        rows = slice(start, start + chunk_size)
        chunk_subjects = None if subjects is None else subjects[rows]
        counts += _count_cells(reference, *_read_cells(schema, frame[rows]), chunk_subjects)
    return counts


def _has_subjects(schema: Schema) -> bool:
    return schema.group_field is not None and schema.group_field.role == "subject"


def _read_cells(schema: Schema, frame: pl.DataFrame) -> tuple[Array, Array]:
    values = np.full((frame.height, len(schema.read)), np.nan)
    buckets = np.full(values.shape, -1, np.int8)
    for cells in frame:
        field = schema.find_field(cells.name)
        if field is not None and (index := schema.indices.get(field.name)) is not None:
            values[:, index], faults = read_series(schema.codecs[index], cells)
            for _, rows in faults:
                salts = compute_salts(cells.alias("").gather(rows).alias(field.name))
                buckets[rows, index] = salts % UNSEEN_BUCKET_COUNT
    return values, buckets


def _count_cells(
    reference: DriftReference, values: Array, buckets: Array, subjects: Array | None
) -> Array:
    """`buckets` has the shape of `values`: an unseen level's bucket, and -1 for any other cell."""
    counts, inapplicable = new_counts(reference), _find_inapplicable(reference.schema, values)
    if subjects is not None:
        subjects = np.unique(subjects, return_inverse=True, equal_nan=False)[1]
    counts[:, ROWS] = len(values)
    for counters, column in zip(counts, reference.columns, strict=True):
        cells, is_unseen = (
            values[:, column.column_index].copy(),
            buckets[:, column.column_index] >= 0,
        )
        has_value = ~np.isnan(cells)
        counters[OBSERVED] = counters[PAIRS] = np.count_nonzero(has_value | is_unseen)
        if subjects is not None:
            counters[PAIRS] = np.square(np.bincount(subjects[has_value | is_unseen])).sum()
        counters[UNSEEN] = np.bincount(
            buckets[is_unseen, column.column_index], None, UNSEEN_BUCKET_COUNT
        )
        if column.column_index in inapplicable:
            has_value &= ~inapplicable[column.column_index]
        _count_values(column, cells[has_value], counters)
    return counts


def _find_inapplicable(schema: Schema, values: Array) -> dict[int, Array]:
    """By column, the rows in which its `applies_if` is false. The donors have no value there."""
    if schema.rules is None:
        return {}
    return {
        column: evaluate_part(schema.rules, 2 * rule + 1, values) == 0
        for rule, column in enumerate(schema.rules.column.tolist())
        if schema.read[column].applies_if
    }


def _count_values(column: ColumnReference, values: Array, counters: Array) -> None:
    field = column.field
    if field.observed_range and (field.min, field.max) != (None, None):
        # Training had these too, but a bound kept them out of the donors.
        low, high = field.observed_range
        values = values[~((low <= values) & (values <= high) & is_out_of_bounds(field, values))]
    counters[IMPOSSIBLE] = np.count_nonzero(column.possible_range.is_impossible(values))
    counters[BINS] = np.bincount(column.bins.find_bins(values), None, MAX_BINS)
    if column.code_counts is not None:
        counters[CODE_COUNTS] = count_codes(values)
    if reference := column.magnitudes:
        magnitudes = np.abs(values[values != 0])
        steps = magnitudes * field.steps_per_unit
        counters[OFF_GRID] = np.count_nonzero(np.abs(steps - np.rint(steps)) > GRID_TOLERANCE)
        counters[ZONES] = np.bincount(reference.find_zones(magnitudes), None, ZONE_COUNT)
        counters[MAGNITUDES] = np.bincount(reference.find_bins(magnitudes), None, BIN_COUNT)

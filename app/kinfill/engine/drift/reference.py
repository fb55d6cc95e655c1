"""What training saw in each column. It is derived from the donors, so every model has one."""

import hashlib
import re
from typing import NamedTuple

import numpy as np

from kinfill.engine.columns.codec import Codec
from kinfill.engine.columns.fields import Field
from kinfill.engine.core.arrays import Array
from kinfill.engine.drift.bins import Bins, build_level_bins, build_number_bins
from kinfill.engine.drift.magnitudes import MagnitudeReference, build_magnitude_reference
from kinfill.engine.encoding.ranges import PossibleRange, compute_possible_range
from kinfill.engine.sampling.donors import Donors
from kinfill.engine.schema.schema import Schema
from kinfill.results import Report

# The integers that can be codes, such as 0 and 1 for two sexes, with a neighbour on each side.
CODES = range(-2, 12)
# With the row index, of a running number.
MIN_COUNTER_CORRELATION = 0.99


class ColumnReference(NamedTuple):
    field: Field
    column_index: int  # in `Schema.read`
    missing_share: float
    person_count: int  # of the people with a value
    is_progressive: bool  # whether later rows have other values by nature, as dates do
    possible_range: PossibleRange
    bins: Bins
    bin_counts: Array
    rare_level_count: int  # of the levels that one person had, which predicts unseen ones
    magnitudes: MagnitudeReference | None
    code_counts: Array | None  # for each of `CODES`, if the column has no other value


class DriftReference(NamedTuple):
    schema: Schema
    person_count: int
    columns: list[ColumnReference]
    fingerprint: str  # of the bins and ranges


def build_reference(schema: Schema, donors: Donors, report: Report) -> DriftReference:
    order = np.argsort(donors.row)
    people = donors.person[order].astype(np.int64)
    # The donors lack the values that may not be donated, so the report's share is the better one.
    missing_shares = {column.name: column.missing_share for column in report.columns}
    columns = [
        _build_column(
            schema.codecs[index],
            index,
            donors.values[order, index],
            people,
            missing_shares.get(field.name),
        )
        for index, field in enumerate(schema.modelled)
        if not field.is_opaque
    ]
    digest = hashlib.sha256()
    for column in columns:
        digest.update(column.bins.edges.tobytes() + column.bins.level_bins.tobytes())
        digest.update(repr((column.field.name, column.possible_range)).encode())
        if magnitudes := column.magnitudes:
            digest.update(np.append(magnitudes.zone_edges, magnitudes.origin).tobytes())
    return DriftReference(schema, len(np.unique(people)), columns, digest.hexdigest()[:16])


def _build_column(
    codec: Codec, index: int, cells: Array, people: Array, missing_share: float | None
) -> ColumnReference:
    """`cells` and `people` are the donors', in the order of the training table."""
    field, rows = codec.field, np.flatnonzero(~np.isnan(cells))
    values, people = cells[rows], people[rows]
    person_count, rare_level_count = len(np.unique(people)), 0
    if codec.levels:
        pairs = np.unique(values.astype(np.int64) << 32 | people)
        person_counts = np.bincount(pairs >> 32, minlength=len(codec.levels))
        bins, rare_level_count = build_level_bins(codec, person_counts), (person_counts == 1).sum()
    else:
        bins = build_number_bins(codec, values, person_count)
    is_number = field.type in ("number", "integer")
    is_coded = (
        is_number and len(values) and values.min() <= 1 and np.isin(values, CODES[1:-1]).all()
    )
    return ColumnReference(
        field=field,
        column_index=index,
        missing_share=1 - len(rows) / len(cells) if missing_share is None else missing_share,
        person_count=person_count,
        is_progressive=_is_progressive(field, rows, values),
        possible_range=compute_possible_range(field),
        bins=bins,
        bin_counts=np.bincount(bins.find_bins(values), minlength=len(bins.labels)),
        rare_level_count=int(rare_level_count),
        magnitudes=build_magnitude_reference(values, people) if is_number else None,
        code_counts=count_codes(values) if is_coded else None,
    )


def count_codes(values: Array) -> Array:
    codes = values[(values >= CODES[0]) & (values <= CODES[-1]) & (values == np.rint(values))]
    return np.bincount(codes.astype(int) - CODES[0], minlength=len(CODES))


def _is_progressive(field: Field, rows: Array, values: Array) -> bool:
    """Dates, times, clusters, running numbers, and labels of periods such as `2024-Q1`."""
    if field.type == "date" or field.role in ("time", "cluster"):
        return True
    if len(np.unique(values)) < 3:
        return False
    if field.levels:
        has_digits = all(re.search(r"\d", str(level)) for level in field.levels)
        return field.has_text_levels and has_digits and bool((np.diff(values) >= 0).all())
    correlation = np.corrcoef(rows, values)[0, 1]
    return field.steps_per_unit == 1 and bool(abs(correlation) >= MIN_COUNTER_CORRELATION)

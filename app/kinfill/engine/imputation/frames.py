"""Fills whole tables, with the results that the same rows would get as records."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from kinfill.cores import open_parallel_map
from kinfill.engine.columns.series import write_series
from kinfill.engine.core.arrays import Array
from kinfill.engine.core.options import FillOptions
from kinfill.engine.encoding.frames import EncodedFrame, RowProblem, encode_frame
from kinfill.engine.encoding.policy import MISSING, Encoded, count_repeats
from kinfill.engine.encoding.positions import read_frame_positions
from kinfill.engine.imputation.diagnostics import (
    RowWarning,
    count_impossible_warnings,
    describe_unfilled,
    describe_warning,
    diagnose_rows,
)
from kinfill.engine.imputation.filling import fill_encoded
from kinfill.engine.imputation.findings import UNFILLED
from kinfill.engine.imputation.partitioning import partition_groups, partition_rows
from kinfill.engine.model.model import Model
from kinfill.engine.schema.schema import Schema

# Rows x columns encoded at once while occurrences are counted.
COUNTING_CELLS = 4_000_000
MIN_THREAD_ROWS, MAX_THREAD_ROWS = 250, 4000
# A wave takes one row of each sequence, so these parts need many sequences.
SEQUENCE_ROWS = 4000


@dataclass(frozen=True)
class FilledFrame:
    draws: list[pl.DataFrame]
    flags: list[pl.DataFrame]
    unfilled: dict[str, dict[str, int]]
    """Of the first draw: by column, then by reason, a count of cells."""
    warnings: list[str]
    """Those about the table as a whole."""
    warning_counts: dict[RowWarning, int]
    """The number of rows that would get each warning as records."""
    problems: list[RowProblem]
    """Each of these rows is returned unchanged."""


def count_occurrences(model: Model, frame: pl.DataFrame) -> Array:
    """(row_count,) int64: the number of identical rows before each row."""
    content, unused = np.empty(frame.height, np.uint64), np.zeros(frame.height, np.int64)
    for rows in partition_rows(frame.height, COUNTING_CELLS, len(model.schema.names)):
        content[rows] = encode_frame(model.schema, frame[rows], unused[rows]).encoded.content
    return count_repeats(content)


def partition_frame_groups(
    model: Model, frame: pl.DataFrame, ranges: Sequence[slice]
) -> list[Array]:
    """Chunks to fill instead of `ranges`, or none if those cannot split a subject or a cluster.

    Each holds the rising row indices of whole groups, and has about the size of the first range.
    """
    if model.schema.group_field is None or len(ranges) < 2:
        return []
    groups = read_frame_positions(model.schema, frame)[:, 0]
    return [np.sort(rows) for rows in partition_groups(groups, ranges[0].stop)]


def fill_frame(
    model: Model, frame: pl.DataFrame, options: FillOptions, occurrences: Array | None = None
) -> FilledFrame:
    schema, decoded = model.schema, encode_frame(model.schema, frame, occurrences)
    values, findings = _fill_in_threads(model, decoded.encoded, options)
    draws = [
        _write_draw(schema, frame, decoded, values[draw :: options.draws])
        for draw in range(options.draws)
    ]
    unfilled: dict[str, Counter[str]] = defaultdict(Counter)
    warning_counts: dict[RowWarning, int] = count_impossible_warnings(decoded.impossible)
    distinct_findings = pl.DataFrame(findings[:, 1:], orient="row").group_by(pl.all()).len()
    for kind, index, detail, count in sorted(distinct_findings.rows()):
        if kind != UNFILLED:
            warning_counts[describe_warning(model, kind, index, detail)] += count
        elif index in decoded.names:
            unfilled[decoded.names[index]][describe_unfilled(model, index, detail)] += count
    for cells in frame:
        field = schema.find_field(cells.name)
        if field and field.name in schema.passthrough_reasons and cells.null_count():
            unfilled[cells.name][schema.passthrough_reasons[field.name]] = cells.null_count()
    method_warning = model.method.result_warning
    return FilledFrame(
        draws=[table for table, _ in draws],
        flags=[flags for _, flags in draws],
        unfilled={name: dict(unfilled[name]) for name in frame.columns if name in unfilled},
        warnings=decoded.warnings + ([method_warning] if method_warning else []),
        warning_counts=warning_counts,
        problems=decoded.problems,
    )


def _fill_in_threads(model: Model, encoded: Encoded, options: FillOptions) -> tuple[Array, Array]:
    """The filled values, with a row for each draw of each row, and the findings."""

    def fill_rows(rows: Array | slice) -> tuple[Array, Array]:
        chunk = encoded.select_rows(rows)
        filled = fill_encoded(model, chunk, options)
        return filled.values, diagnose_rows(model, chunk, filled, options)

    if encoded.positions is not None:
        chunks = partition_groups(encoded.positions[:, 0], SEQUENCE_ROWS)
    else:
        row_count = len(encoded.values)
        size = min(max(math.ceil(row_count / options.threads), MIN_THREAD_ROWS), MAX_THREAD_ROWS)
        chunks = np.split(np.arange(row_count), range(size, row_count, size))
    if len(chunks) < 2:
        return fill_rows(slice(None))
    filled, findings = np.empty((len(encoded.values), options.draws, encoded.values.shape[1])), []
    with open_parallel_map(options.threads) as parallel_map:
        for rows, (values, found) in zip(chunks, parallel_map(fill_rows, chunks), strict=True):
            filled[rows] = values.reshape(-1, *filled.shape[1:])
            findings.append(found)
    return filled.reshape(-1, filled.shape[2]), np.concatenate(findings)


def _write_draw(
    schema: Schema, frame: pl.DataFrame, decoded: EncodedFrame, values: Array
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`frame` with `values` at its missing cells, and a flag for each cell that was filled."""
    columns = {cells.name: cells for cells in frame}
    flags = dict.fromkeys(columns, pl.Series(np.zeros(frame.height, bool)))
    for index, name in decoded.names.items():
        if schema.fillable_mask[index] or schema.read[index].missing:
            missing_mask, codec = decoded.encoded.states[:, index] == MISSING, schema.codecs[index]
            columns[name] = write_series(codec, columns[name], missing_mask, values[:, index])
            flags[name] = pl.Series(missing_mask & ~np.isnan(values[:, index]))
    return pl.DataFrame(columns), pl.DataFrame(flags)

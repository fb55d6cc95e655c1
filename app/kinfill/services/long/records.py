"""Fills records that are each one measurement, for `/impute`."""

import math
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from kinfill.cells import MISSING_TOKENS, normalise_text
from kinfill.engine.columns.codec import MAX_MAGNITUDE, CellError, compute_salt, normalise_cell
from kinfill.engine.core.arrays import Array
from kinfill.engine.core.options import FillOptions
from kinfill.engine.encoding.positions import read_record_positions
from kinfill.engine.imputation.diagnostics import format_warning_count
from kinfill.engine.imputation.records import RecordResults, fill_records
from kinfill.engine.model.model import Model
from kinfill.formats.long.cells import parse_value
from kinfill.formats.long.estimates import Estimate
from kinfill.formats.long.matching import Value
from kinfill.formats.long.occasions import Measurements
from kinfill.long_table import LongColumns
from kinfill.results import Result
from kinfill.services.long.estimating import arrange_measurements, check_panel_size, estimate_values

Record = Mapping[str, Any]


def fill_long_records(
    model: Model,
    records: Sequence[Record],
    options: FillOptions,
    occurrences: Sequence[int] | None,
    history: Sequence[Record],
) -> RecordResults:
    """`fill_records`, unless the records have the variable column of the model's long table.

    Equal measurements share a cell, so `occurrences` does not apply to them.
    """
    columns = model.long.columns if model.long else None
    if columns is None or not any(columns.variable in record for record in records):
        return fill_records(model, records, options, occurrences, history)
    rows = [*records, *history]
    positions = np.array(read_record_positions(model.schema, rows, len(records)), np.float64)
    is_kept = [True] * len(records)
    is_kept += [_read_value(model, row.get(columns.value)) is not None for row in history]
    rows, (groups, times) = list(compress(rows, is_kept)), positions[:, is_kept].tolist()
    measurements = Measurements(
        [
            None if math.isnan(group) else _read_label(row, columns.subject)
            for row, group in zip(rows, groups, strict=True)
        ],
        times,
        [_read_label(row, columns.variable) for row in rows],
        [_read_label(row, columns.unit) for row in rows],
        [_read_value(model, row.get(columns.value)) for row in rows],
    )
    panel = arrange_measurements(model, measurements)
    check_panel_size(model, panel, options)
    estimates = estimate_values(model, measurements, panel, _read_covariates(model, rows), options)

    results = []
    for index, record in enumerate(records):
        result: Result = {"record": dict(record), "imputed": [], "unfilled": {}, "warnings": []}
        if estimate := estimates.filled.get(index):
            _add_estimate(result, estimate, columns)
        elif reason := estimates.unfilled.get(index):
            result["record"][columns.value], result["unfilled"][columns.value] = None, reason
        if options.draws > 1:
            result.setdefault("draws", [{}] * options.draws)
        results.append(result)
    counts = estimates.warning_counts.items()
    results[0]["warnings"] = [format_warning_count(warning.message, n) for warning, n in counts]
    missing_count = len(estimates.filled) + len(estimates.unfilled)
    content = np.array([compute_salt("", record) for record in records], np.uint64)
    return RecordResults(results, len(records), missing_count, 0, 0, content, estimates.batch)


def _read_label(record: Record, name: str | None) -> str | None:
    cell = record.get(name) if name else None
    return (cell.strip() or None) if isinstance(cell, str) else cell and normalise_cell(cell)


def _read_value(model: Model, cell: object) -> Value:
    if isinstance(cell, int | float) and not isinstance(cell, bool) and abs(cell) < MAX_MAGNITUDE:
        return float(cell)
    if cell is None or normalise_text(str(cell)) in MISSING_TOKENS:
        return None
    return parse_value(str(cell).strip(), model.long.decimal if model.long else "point")


def _read_covariates(model: Model, rows: Sequence[Record]) -> dict[int, Array]:
    schema, covariates = model.schema, {}
    for name in schema.indices.keys() & set().union(*rows):
        codec, floats = schema.codecs[schema.indices[name]], np.full(len(rows), np.nan)
        for index, row in enumerate(rows):
            try:
                floats[index] = codec.read_posted(row.get(name))
            except CellError:
                continue
        covariates[schema.indices[name]] = floats
    return covariates


def _add_estimate(result: Result, estimate: Estimate, columns: LongColumns) -> None:
    unit = {columns.unit: estimate.added_unit} if columns.unit and estimate.added_unit else {}
    draws = [{columns.value: value, **unit} for value in estimate.values]
    result["record"] |= draws[0]
    result["imputed"] = list(draws[0])
    if len(draws) > 1:
        result["draws"] = draws
    if estimate.explanation is not None:
        result["explain"] = {columns.value: estimate.explanation}

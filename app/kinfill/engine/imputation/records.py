"""Fills records that are dictionaries."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.options import FillOptions
from kinfill.engine.core.randomness import fold_seeds
from kinfill.engine.drift.counting import RecordBatch
from kinfill.engine.encoding.policy import MISSING, Encoded
from kinfill.engine.encoding.records import EncodedRecords
from kinfill.engine.imputation.diagnostics import (
    describe_unfilled,
    describe_warning,
    diagnose_rows,
)
from kinfill.engine.imputation.explain import fill_and_explain
from kinfill.engine.imputation.filling import fill_encoded
from kinfill.engine.imputation.findings import OUT_OF_RANGE, UNFILLED, UNUSABLE_LEVEL
from kinfill.engine.imputation.partitioning import partition_groups, partition_rows
from kinfill.engine.model.model import Model
from kinfill.engine.schema.schema import Schema
from kinfill.errors import LimitExceededError
from kinfill.results import Result

# Records x draws x columns held at once.
CHUNK_CELLS = 200_000
# The memory of an explained cell, in cells.
EXPLANATION_CELLS = 40
# Rows x columns of one subject or cluster.
MAX_GROUP_CELLS, MAX_EXPLAINED_GROUP_CELLS = 5_000_000, 100_000

_NO_KEYS: dict[str, str] = {}


class RecordResults(NamedTuple):
    results: list[Result]
    cells: int
    missing_count: int
    unseen: int
    out_of_range: int
    content: Array  # (record_count,) uint64, equal for records that count as identical
    batch: RecordBatch  # for the drift counts


class _Chunk(NamedTuple):
    record_indices: Sequence[int]
    rows: Encoded  # those records, and then their history


def fill_records(
    model: Model,
    records: Sequence[Mapping[str, Any]],
    options: FillOptions,
    occurrences: Sequence[int] | None = None,
    history: Sequence[Mapping[str, Any]] = (),
    seeds: Sequence[int] = (),
) -> RecordResults:
    """`history` holds more rows of the records' subjects, which are used but not filled.

    `seeds` gives each record its own, for a model of independent rows. `options.seed` must be 0.
    """
    schema, draws, method_warning = model.schema, options.draws, model.method.result_warning
    decoded = EncodedRecords(schema, model.fast_paths, records, occurrences, history)
    encoded, results = decoded.encoded, dict[int, Result]()
    if seeds:
        encoded = encoded._replace(content=fold_seeds(encoded.content, seeds))
    missing_count, unseen_count, out_of_range_count = 0, 0, decoded.impossible_count
    for record_indices, rows in _split_chunks(encoded, len(records), options):
        record_count = len(record_indices)
        if options.explain:
            filled, explanations = fill_and_explain(model, rows, options)
        else:
            filled = fill_encoded(model, rows, options)
        cells = filled.values[: record_count * draws].tolist()
        for row, states in enumerate(rows.states[:record_count].tolist()):
            record_index = record_indices[row]
            keys = decoded.keys.get(record_index, _NO_KEYS)
            indices = [index for index, state in enumerate(states) if state == MISSING]
            missing_count += len(indices)
            fields = _decode_fields(schema, keys, indices, cells[row * draws])
            result = _build_result(schema, records[record_index], keys, fields)
            if record_index in decoded.warnings:
                result["warnings"] = decoded.warnings[record_index]
            if fields and method_warning:
                result["warnings"].append(method_warning)
            if draws > 1:
                result["draws"] = [
                    _decode_fields(schema, keys, indices, draw)
                    for draw in cells[row * draws : (row + 1) * draws]
                ]
            if options.explain:
                result["explain"] = {keys.get(n, n): e for n, e in explanations[row].items()}
            results[record_index] = result
        findings = diagnose_rows(model, rows, filled, options, record_count)
        for row, kind, index, detail in findings.tolist():
            record_index, name = record_indices[row], schema.names[index]
            result = results[record_index]
            if kind == UNFILLED:
                key = decoded.keys.get(record_index, _NO_KEYS).get(name, name)
                result["record"][key] = None
                result["unfilled"][key] = describe_unfilled(model, index, detail)
            else:
                result["warnings"].append(describe_warning(model, kind, index, detail).message)
                unseen_count += kind == UNUSABLE_LEVEL
                out_of_range_count += kind == OUT_OF_RANGE
    values, content, positions = encoded.values, decoded.encoded.content, encoded.positions
    if history and positions is not None:
        own = slice(len(records))
        values, content, positions = values[own], content[own], positions[own]
        texts = [
            text for row, found in decoded.warnings.items() if row >= len(records) for text in found
        ]
        if texts and records:
            results[0]["warnings"] += [f"In `history`: {text}" for text in dict.fromkeys(texts)]
    return RecordResults(
        [results[index] for index in range(len(records))],
        values.size,
        missing_count,
        unseen_count,
        out_of_range_count,
        content,
        (values, positions, decoded.rejected),
    )


def _split_chunks(encoded: Encoded, record_count: int, options: FillOptions) -> list[_Chunk]:
    """Chunks of about `CHUNK_CELLS`, none of which splits a subject or a cluster."""
    row_count, column_count = encoded.values.shape
    cells_per_row = column_count * options.draws * (EXPLANATION_CELLS if options.explain else 1)
    if row_count * cells_per_row <= CHUNK_CELLS:
        return [_Chunk(range(record_count), encoded)] if record_count else []
    if encoded.positions is None:
        ranges = partition_rows(record_count, CHUNK_CELLS, cells_per_row)
        return [_Chunk(range(record_count)[rows], encoded.select_rows(rows)) for rows in ranges]
    groups = encoded.positions[:, 0]
    _check_group_sizes(groups, column_count, options.explain)
    parts = map(np.sort, partition_groups(groups, CHUNK_CELLS // cells_per_row or 1))
    return [
        _Chunk(rows[rows < record_count].tolist(), encoded.select_rows(rows))
        for rows in parts
        if rows[0] < record_count
    ]


def _check_group_sizes(groups: Array, column_count: int, is_explained: bool) -> None:
    """A group is filled at once, so its size bounds the memory."""
    max_cells = MAX_EXPLAINED_GROUP_CELLS if is_explained else MAX_GROUP_CELLS
    if np.unique(groups, return_counts=True, equal_nan=False)[1].max() * column_count > max_cells:
        raise LimitExceededError(
            f"The rows of one subject or cluster, times the columns, may be at most {max_cells:,}"
            f"{' with `explain`' * is_explained}. Fill the whole table with POST /imputations."
        )


def _decode_fields(
    schema: Schema, keys: dict[str, str], indices: list[int], values: list[float]
) -> dict[str, Any]:
    names, codecs = schema.names, schema.codecs
    fields = {names[i]: codecs[i].write(value) for i in indices if (value := values[i]) == value}
    return {keys.get(name, name): value for name, value in fields.items()} if keys else fields


def _build_result(
    schema: Schema, sent: Mapping[str, Any], keys: dict[str, str], fields: dict[str, Any]
) -> Result:
    record, unfilled = {**sent, **fields}, {}
    for name, reason in schema.passthrough_reasons.items():
        key = keys.get(name, name)
        cell = sent.get(key)
        if cell is None or (isinstance(cell, str) and not cell.strip()):
            record[key], unfilled[key] = None, reason
    return {"record": record, "imputed": list(fields), "unfilled": unfilled, "warnings": []}

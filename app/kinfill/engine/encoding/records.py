"""Encodes records that are dictionaries."""

import math
from array import array
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kinfill.engine.columns.codec import CellError, UnseenLevelError, compute_salt
from kinfill.engine.encoding.history import check_history, list_skipped_keys
from kinfill.engine.encoding.policy import UnusableCells, build_encoded, describe_unknown_column
from kinfill.engine.encoding.positions import describe_item, locate_row, read_record_positions
from kinfill.engine.encoding.ranges import (
    ImpossibleValueError,
    PossibleRange,
    compute_possible_range,
    describe_impossible_value,
    is_out_of_bounds,
)
from kinfill.engine.schema.schema import Schema
from kinfill.errors import Fault, InvalidInputError, build_json_pointer

MAX_FAULTS = 20


# What lets an ordinary cell bypass its codec: its column's index, whether that holds numbers, the
# numeric missing codes, the levels' codes, and its `PossibleRange`. A named tuple
# would be slower to unpack.
type FastPath = tuple[int, bool, tuple[float, ...], Mapping[Any, float], float, float, bool]


class RejectedCell(NamedTuple):
    """An impossible number, or an unseen level. Its encoded value is NaN."""

    record_index: int
    column_index: int
    number: float = math.nan
    level_salt: int = 0


def build_fast_paths(schema: Schema) -> dict[str, FastPath]:
    return {
        field.name: (
            index,
            field.type in ("number", "integer"),
            tuple(code for code in codec.missing if isinstance(code, float)),
            codec.codes,
            *compute_possible_range(field),
        )
        for index, (field, codec) in enumerate(zip(schema.read, schema.codecs, strict=True))
        if field.name in schema.indices
    }


class EncodedRecords:
    """One request's records, and then its history, whose rows are never filled.

    Raises `InvalidInputError` for a cell that cannot be read.
    """

    def __init__(
        self,
        schema: Schema,
        fast_paths: dict[str, FastPath],
        records: Sequence[Mapping[str, Any]],
        occurrences: Sequence[int] | None,
        history: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        # By record index: warnings, and the record's own key for a column's name.
        self.warnings: dict[int, list[str]] = defaultdict(list)
        self.keys: dict[int, dict[str, str]] = defaultdict(dict)
        self._schema, self._fast_paths, self._record_count = schema, fast_paths, len(records)
        self._faults: list[Fault] = []
        self._unusable: list[UnusableCells] = []
        self.rejected: list[RejectedCell] = []
        self.impossible_count = 0
        self.unknown_keys: dict[str, str] = {}
        self._values = array("d")
        self._salts: list[int] = []
        self._decode_rows(records, ())
        positions = None
        if history or schema.group_field is not None:
            groups, times = read_record_positions(schema, [*records, *history], len(records))
            positions = np.empty((len(groups), 2))
            positions[:, 0], positions[:, 1] = groups, times
        if history:
            check_history(schema, groups[len(records) :])
            self._decode_rows(history, list_skipped_keys(schema, groups, times))
        values = np.ndarray((len(self._salts), len(schema.read)), np.float64, self._values)
        salts = np.array(self._salts, np.uint64)
        self.encoded = build_encoded(
            schema, values, salts, self._unusable, occurrences, positions, len(history)
        )

    def _decode_rows(self, rows: Sequence[Mapping[str, Any]], skipped_keys: Container[str]) -> None:
        """`skipped_keys` add no salt to a row."""
        fast_paths, empty_row = self._fast_paths, [math.nan] * len(self._schema.read)
        for record_index, record in enumerate(rows, len(self._salts)):
            row, salt = empty_row.copy(), 0
            for key, cell in record.items():
                if (fast_path := fast_paths.get(key)) is not None:
                    if cell is None:
                        continue
                    column_index, is_numeric, missing, codes, low, high, allows_zero = fast_path
                    kind = type(cell)
                    if kind is float or kind is int:
                        if (
                            is_numeric
                            and (low < cell < high or (allows_zero and cell == 0))
                            and cell not in missing
                        ):
                            row[column_index] = cell
                            continue
                    elif (kind is str or kind is bool) and cell in codes:
                        row[column_index] = codes[cell]
                        continue
                elif key in skipped_keys:
                    continue
                salt += self._decode_cell(record_index, record, key, row)
            self._values.fromlist(row)
            self._salts.append(salt)
            if len(self._faults) >= MAX_FAULTS:
                break
        if self._faults:
            raise InvalidInputError(
                self._faults[0].detail, code="invalid_record", faults=self._faults[:MAX_FAULTS]
            )

    def _decode_cell(
        self, record_index: int, record: Mapping[str, Any], key: str, row: list[float]
    ) -> int:
        """Decode `record[key]` with its codec into `row`. Returns the cell's salt."""
        schema = self._schema
        cell, field = record[key], schema.by_name.get(key) or schema.find_field(key)
        if field is None:
            unknown = self.unknown_keys
            unknown[key] = unknown.get(key) or describe_unknown_column(schema, key, len(unknown))
            self.warnings[record_index].append(unknown[key])
        elif key != field.name and (
            field.name in record or self.keys[record_index].setdefault(field.name, key) != key
        ):
            self._add_fault(record_index, key, f"is a second spelling of the column '{field.name}'")
        if field is None or (column_index := schema.indices.get(field.name)) is None:
            if not _is_finite(cell):
                self._add_fault(record_index, key, "is not a finite number")
            return compute_salt(key, cell)
        try:
            value = schema.codecs[column_index].read_posted(cell)
        except UnseenLevelError as error:
            # Its traceback would keep this object in a reference cycle.
            self._unusable.append(
                UnusableCells(column_index, error.with_traceback(None), [record_index])
            )
            salt = compute_salt(key, cell)
            self._reject_cell(RejectedCell(record_index, column_index, level_salt=salt))
            return salt
        except CellError as error:
            self._add_fault(record_index, key, str(error))
            return 0
        if PossibleRange(*self._fast_paths[field.name][-3:]).is_impossible(value):
            self._unusable.append(
                UnusableCells(column_index, ImpossibleValueError(), [record_index])
            )
            self._reject_cell(RejectedCell(record_index, column_index, value))
            self.impossible_count += record_index < self._record_count
            warning = describe_impossible_value(field, bool(is_out_of_bounds(field, value)))
            self.warnings[record_index].append(warning)
        else:
            row[column_index] = value
        return 0

    def _reject_cell(self, cell: RejectedCell) -> None:
        if cell.record_index < self._record_count:  # drift counts leave out the history
            self.rejected.append(cell)

    def _add_fault(self, row: int, key: str, problem: str) -> None:
        member, index = locate_row(row, self._record_count)
        detail = f"In {describe_item(member, index)}, '{key}' {problem}."
        self._faults.append(Fault(build_json_pointer(member, index, key), detail))


def _is_finite(cell: object) -> bool:
    """A JSON response cannot hold an infinity, at any depth."""
    pending = [cell]
    while pending:
        item = pending.pop()
        if isinstance(item, list | dict):
            pending += item.values() if isinstance(item, dict) else item
        elif isinstance(item, float) and not math.isfinite(item):
            return False
    return True

"""Finds people in a model that has no dataset to look them up in."""

import math
from collections.abc import Iterable

import numpy as np

from kinfill.engine.columns.fields import Field
from kinfill.engine.core.arrays import Array
from kinfill.engine.encoding.frames import encode_frame
from kinfill.engine.model.model import Model
from kinfill.errors import InvalidInputError
from kinfill.services.erasure.donor_table import decode_column, list_distinct_donors
from kinfill.services.erasure.identifiers import IdentifierMatcher
from kinfill.services.long.inputs import build_model_frame
from kinfill.table import Table

# Equal values are taken for the same person if fewer donors than this would have them by chance.
_MAX_FALSE_MATCHES = 0.001
_MAX_STEPS_PER_UNIT = 1e6  # for a column that is not rounded


def find_donor_rows(model: Model, matcher: IdentifierMatcher, tables: Iterable[Table]) -> list[int]:
    """The values of `Donors.row` of the people whose rows are in `tables`, or are requested."""
    donors, first = model.method.shared.donors, list_distinct_donors(model)
    values, is_found = donors.values[first], np.zeros(len(first), bool)
    people = donors.person[first]
    donor_values = _DonorValues(model, values, people)
    for table in tables:
        for row in _encode_rows(model, table):
            is_found[donor_values.match_row(row)] = True
    names = matcher.find_columns(f.name for f in model.schema.modelled if not f.is_opaque)
    for name in names:  # an identifier that training did not recognise as one
        index = model.schema.indices[name]
        found = matcher.find_candidates(decode_column(model.schema.codecs[index], values[:, index]))
        is_found[matcher.select_matches(found.rows)["row"].to_numpy()] = True
    return sorted(donors.row[first][np.isin(people, people[is_found])].tolist())


def _encode_rows(model: Model, table: Table) -> Array:
    try:
        encoded = encode_frame(model.schema, build_model_frame(model, table), None).encoded
    except InvalidInputError:  # it has none of the model's columns
        return np.empty((0, 0))
    return np.unique(encoded.values[:, : len(model.schema.modelled)], axis=0)


class _DonorValues:
    def __init__(self, model: Model, values: Array, people: Array) -> None:
        self._values, self._is_missing = values, np.isnan(values)
        self._people = np.unique(people, return_inverse=True)[1]
        self._counts = np.maximum((~self._is_missing).sum(axis=0), 1)
        self._min_frequencies = [
            _estimate_min_frequency(field, cells[~np.isnan(cells)], int(self._people.max()) + 1)
            for field, cells in zip(model.schema.modelled, values.T, strict=True)
        ]

    def match_row(self, row: Array) -> Array:
        """The donors that agree with `row` wherever both have a value, beyond chance."""
        columns = np.flatnonzero(~np.isnan(row))
        is_equal = self._values[:, columns] == row[columns]
        candidates = np.flatnonzero((is_equal | self._is_missing[:, columns]).all(axis=1))
        log_expected_counts = np.full(len(candidates), math.log(len(self._values)))
        for column, mask in zip(columns, is_equal.T, strict=True):
            # A person's own rows repeat a value without making it common.
            own_counts = np.bincount(self._people, mask)[self._people[candidates]]
            frequencies = (mask.sum() - own_counts) / self._counts[column]
            log_expected_counts += mask[candidates] * np.log(
                frequencies + self._min_frequencies[column]
            )
        matched: Array = candidates[log_expected_counts < math.log(_MAX_FALSE_MATCHES)]
        return matched


def _estimate_min_frequency(field: Field, observed: Array, person_count: int) -> float:
    """Of a value that no other person has. A precise measurement is rarer than any count shows."""
    frequency = 1 / max(len(observed), 1)
    if field.levels or 2 * len(np.unique(observed)) <= max(person_count, len(observed) / 2):
        return frequency
    step = 1 / (field.steps_per_unit or _MAX_STEPS_PER_UNIT)
    spread = float(np.subtract(*np.quantile(observed, [0.75, 0.25])))
    return min(frequency, step / max(spread, step))

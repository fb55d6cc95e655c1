"""Estimates the empty values among measurements. Tables and Bundles both come through here."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from kinfill.cells import normalise_text
from kinfill.engine.columns.codec import MAX_MAGNITUDE, CellError
from kinfill.engine.core.arrays import Array
from kinfill.engine.core.options import FillOptions
from kinfill.engine.drift.counting import RecordBatch
from kinfill.engine.encoding.impossible_values import ImpossibleCells, erase_impossible_values
from kinfill.engine.encoding.policy import SKIPPED, Encoded, build_encoded
from kinfill.engine.encoding.positions import hash_group
from kinfill.engine.imputation.diagnostics import (
    RowWarning,
    count_impossible_warnings,
    describe_unfilled,
    describe_warning,
    diagnose_rows,
)
from kinfill.engine.imputation.explain import fill_and_explain
from kinfill.engine.imputation.filling import fill_encoded
from kinfill.engine.imputation.findings import LITTLE_EVIDENCE, UNFILLED
from kinfill.engine.imputation.records import MAX_GROUP_CELLS
from kinfill.engine.model.model import Model
from kinfill.errors import ForbiddenError, LimitExceededError
from kinfill.formats.long.estimates import Estimate
from kinfill.formats.long.matching import Match, Value, VariableMatcher
from kinfill.formats.long.occasions import Measurements, Panel, arrange_panel
from kinfill.formats.long.panel_frame import NUMBER_LEVEL, split_word
from kinfill.long_table import LongPlan, Variable
from kinfill.results import Explanation
from kinfill.spec import DEFAULT_DONOR_SHARE, Level

_UNUSABLE_VALUE = "'{}' has a word, or a number with no unit, that the model cannot use."
_UNUSABLE_UNIT = "'{}' has a unit that does not convert to the model's, so the value is not used."


class Estimates(NamedTuple):
    panel: Panel
    filled: dict[int, Estimate]
    """By the measurement's index."""
    unfilled: dict[int, str]
    """The reason, by the measurement's index."""
    warning_counts: Counter[RowWarning]
    batch: RecordBatch
    """The panel, for the drift counts."""


class LongModel:
    """How a model takes measurements. One of a wide table has a variable for each filled field."""

    def __init__(self, model: Model) -> None:
        schema = model.schema
        self.plan = model.long or LongPlan(
            columns=None,
            variables=[
                Variable(
                    name=field.name,
                    key=field.name,
                    type="category" if field.levels else "number",
                    levels=[str(level) for level in field.levels or ()],
                )
                for field in schema.modelled
                if field.role == "impute" and field.type != "date"
            ],
        )
        variables = [v for v in self.plan.variables if v.name in schema.indices]
        self.matcher = VariableMatcher(variables)
        self.systems = {v.key: v.terms.system for v in variables if v.terms.system}
        self.columns = [schema.indices[variable.name] for variable in variables]
        self.word_columns = [schema.indices.get(v.word_field or "") for v in variables]
        # Whether a float needs no codec.
        self.is_plain = [
            not (schema.read[column].levels or schema.read[column].missing) and word_column is None
            for column, word_column in zip(self.columns, self.word_columns, strict=True)
        ]


_LONG_MODELS: WeakKeyDictionary[Model, LongModel] = WeakKeyDictionary()


def get_long_model(model: Model) -> LongModel:
    if model not in _LONG_MODELS:
        _LONG_MODELS[model] = LongModel(model)
    return _LONG_MODELS[model]


def arrange_measurements(model: Model, measurements: Measurements) -> Panel:
    long_model = get_long_model(model)
    return arrange_panel(measurements, long_model.matcher, long_model.plan.window)


def estimate_values(
    model: Model,
    measurements: Measurements,
    panel: Panel,
    covariates: Mapping[int, Array],
    options: FillOptions,
) -> Estimates:
    """`covariates` has, by the engine's column, a float or NaN for each measurement."""
    warning_counts = Counter[RowWarning]()
    unfilled = {}
    for index in np.flatnonzero(np.array(panel.rows) < 0).tolist():
        match, key = panel.matches[index], measurements.keys[index]
        if isinstance(match, str) and panel.cells[index] is None:
            unfilled[index] = match
        elif not isinstance(match, str):
            name = match.variable.name
            warning_counts[RowWarning("unusable_value", name, _UNUSABLE_VALUE.format(name))] += 1
        elif not isinstance(get_long_model(model).matcher.find_match(key, None), str):
            warning_counts[RowWarning("unusable_unit", key, _UNUSABLE_UNIT.format(key))] += 1
    encoded, requested, impossible = _encode_panel(model, measurements, panel, covariates)
    warning_counts += count_impossible_warnings(impossible)
    batch: RecordBatch = encoded.values, encoded.positions, ()
    if not requested:
        return Estimates(panel, {}, unfilled, warning_counts, batch)
    if options.restricted and model.spec.max_donor_share > DEFAULT_DONOR_SHARE:
        _check_donor_share(encoded)
    explanations = None
    if options.explain:
        filled, explanations = fill_and_explain(model, encoded, options)
    else:
        filled = fill_encoded(model, encoded, options)
    reasons = {}
    for row, kind, column, detail in diagnose_rows(model, encoded, filled, options).tolist():
        if kind == UNFILLED:
            reasons[row, column] = describe_unfilled(model, column, detail)
        elif kind != LITTLE_EVIDENCE:  # no subject has more than a few of a laboratory's tests
            warning_counts[describe_warning(model, kind, column, detail)] += 1
    estimates, long_model = {}, get_long_model(model)
    for index, match in requested.items():
        row, column = panel.rows[index], long_model.columns[match.variable_index]
        if (row, column) in reasons:
            unfilled[index] = reasons[row, column]
            continue
        draws = filled.values[row * options.draws : (row + 1) * options.draws]
        clip = partial(_clip_to_known_range, model, encoded, row, column)
        explained = explanations[row] if explanations else {}
        estimates[index] = _decode_estimate(model, long_model, match, draws, explained, clip)
    return Estimates(panel, estimates, unfilled, warning_counts, batch)


def check_panel_size(model: Model, panel: Panel, options: FillOptions) -> None:
    """A request's measurements are filled at once, so their panel bounds its memory."""
    if len(panel.leaders) * len(model.schema.read) * options.draws > MAX_GROUP_CELLS:
        raise LimitExceededError(
            f"Occasions times the model's fields times draws may be at most {MAX_GROUP_CELLS:,}. "
            "Upload the measurements to /datasets and use POST /imputations."
        )


def _check_donor_share(encoded: Encoded) -> None:
    if (encoded.impute_mask.mean(axis=1) > DEFAULT_DONOR_SHARE).any():
        raise ForbiddenError(
            "This model lets one donor give more than half of a row, so estimating more than "
            "half of its variables at one time needs the scope `train`.",
            code="donor_share",
        )


def _encode_panel(
    model: Model, measurements: Measurements, panel: Panel, covariates: Mapping[int, Array]
) -> tuple[Encoded, dict[int, Match], ImpossibleCells]:
    """Also returns the measurements to fill. A test that was not taken is not filled."""
    schema, long_model = model.schema, get_long_model(model)
    values = np.full((len(panel.leaders), len(schema.read)), np.nan)
    rows = np.array(panel.rows, np.int64)
    for column, floats in covariates.items():
        is_known = (rows >= 0) & ~np.isnan(floats)
        values[rows[is_known], column] = floats[is_known]
    requested, requested_mask = {}, np.zeros(values.shape, bool)
    for index, (row, match, cell) in enumerate(
        zip(panel.rows, panel.matches, panel.cells, strict=True)
    ):
        if row < 0 or isinstance(match, str):
            continue
        position = match.variable_index
        column, word_column = long_model.columns[position], long_model.word_columns[position]
        if type(cell) is float and long_model.is_plain[position] and abs(cell) < MAX_MAGNITUDE:
            values[row, column] = cell
        elif schema.codecs[column].is_missing(cell):
            requested[index], requested_mask[row, column] = match, True
            if word_column is not None:
                requested_mask[row, word_column] = True
        else:
            if word_column is not None:
                cell, word = split_word(match.variable, cell)
                values[row, word_column] = read_cell(model, word_column, word)
            values[row, column] = read_cell(model, column, cell)

    subjects = [measurements.subjects[index] for index in panel.leaders]
    numbers = {subject: hash_group(normalise_text(subject or "")) for subject in set(subjects)}
    groups = np.array([numbers[subject] for subject in subjects], float)
    times = np.array([measurements.times[index] for index in panel.leaders], float)
    impossible = erase_impossible_values(schema, values)
    encoded = build_encoded(
        schema, values, groups.view(np.uint64) + times.view(np.uint64), impossible.unusable
    )
    if schema.rules is not None:  # a rule may need the columns that it reads
        for component in np.unique(schema.components[schema.ruled_mask]):
            members = schema.components == component
            requested_mask[:, members] = requested_mask[:, members].any(axis=1, keepdims=True)
    encoded.states[np.isnan(values) & ~requested_mask] = SKIPPED
    encoded = encoded._replace(impute_mask=encoded.impute_mask & requested_mask)
    if schema.group_field is not None:
        known_times = times if schema.time_field else np.full(len(times), np.nan)
        encoded = encoded._replace(positions=np.column_stack([groups, known_times]))
    return encoded, requested, impossible


def read_cell(model: Model, column: int, cell: Value) -> float:
    try:
        return model.schema.codecs[column].read(cell)
    except CellError:
        return math.nan


def _clip_to_known_range(
    model: Model, encoded: Encoded, row: int, column: int, number: float
) -> float:
    """No estimate is more extreme than every result in training and every one of its subject's."""
    field = model.schema.read[column]
    low, high = field.observed_range or (-math.inf, math.inf)
    is_exempt = field.levels or field.delta or model.schema.ruled_mask[column]
    if low <= number <= high or is_exempt:
        return float(number)
    if (positions := encoded.positions) is not None:
        is_own = positions[:, 0] == positions[row, 0]
        if model.spec.direction == "past":
            is_own &= positions[:, 1] <= positions[row, 1]
        own = encoded.values[is_own, column]
        low, high = np.nanmin([*own, low]), np.nanmax([*own, high])
    return float(min(max(number, low), high))


def _decode_estimate(
    model: Model,
    long_model: LongModel,
    match: Match,
    draws: Array,
    explanations: Mapping[str, Explanation],
    clip: Callable[[float], float],
) -> Estimate:
    """`draws` is (draw_count, column_count) float64."""

    def decode_column(column: int) -> list[Level | None]:
        codec = model.schema.codecs[column]
        return [codec.write(x) if x == x else None for x in draws[:, column].tolist()]

    def to_value(level: Level | None) -> Value:
        if level is None or isinstance(level, str):
            return level
        return str(level).lower() if isinstance(level, bool) else match.from_number(clip(level))

    variable = match.variable
    values = [to_value(x) for x in decode_column(long_model.columns[match.variable_index])]
    explanation = explanations.get(variable.name)
    if explanation is not None and variable.type == "number":
        explanation = explanation.copy()
        ends = explanation.get("interval", ())
        explanation["interval"] = [match.from_number(clip(float(end))) for end in ends]
        if (predicted := to_value(explanation.get("predicted"))) is not None:
            explanation["predicted"] = predicted
    if (word_column := long_model.word_columns[match.variable_index]) is not None:
        pairs = zip(values, decode_column(word_column), strict=True)
        values = [value if word in (NUMBER_LEVEL, None) else str(word) for value, word in pairs]
        if explanation is not None and (words := explanations.get(variable.word_field or "")):
            explanation["probabilities"] = words.get("probabilities", {})
    return Estimate(match, values, explanation)

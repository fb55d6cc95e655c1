"""Computes each row's context from its sequence's other rows, in linear time.

The backward pass summarises the later observed values. The forward pass can stop at a row and go
on once that row is filled, so that a sequence's draws are joint.
"""

import math
from typing import NamedTuple

import numpy as np

from kinfill.engine.core.arrays import Array
from kinfill.engine.core.context import (
    HISTORY_FEATURE_COUNT,
    INTERPOLATED,
    IS_LAST,
    LEVEL_SENSITIVITY,
    LOG_DEVIATION,
    NEXT,
    NEXT_PROXIMITY,
    PREVIOUS,
    PREVIOUS_PROXIMITY,
    SLOPE_SENSITIVITY,
    SMOOTHED,
)
from kinfill.engine.core.jit import as_int, compile_entry, compile_kernel, skip_dispatch
from kinfill.engine.features.feature_layout import FeatureLayout, encode_value
from kinfill.engine.history.parameters import (
    TIME_CENTRE,
    TIME_IS_RELATIVE,
    TIME_SCALE,
    TIME_SPAN,
    TIME_STEP,
    HistoryModel,
)
from kinfill.engine.history.sequences import Sequences
from kinfill.engine.history.state_space import (
    INTERCEPT,
    SLOPE,
    STATE_COUNT,
    combine_beliefs,
    propagate_belief,
    reset_belief,
    update_backward,
    update_forward,
)

# A summary is a belief and one more row, which holds these.
_EXTRA = STATE_COUNT + 1
_BELIEF_TIME, _NEAREST_VALUE, _NEAREST_TIME = range(3)


class ForwardPass(NamedTuple):
    """One cursor for each draw of each sequence."""

    draw_count: int
    next_row: Array  # (cursor_count,) int64: the first row not yet absorbed, or -1 before any
    summaries: Array  # (cursor_count, series_count, STATE_COUNT + 2, STATE_COUNT) float64


def start_forward_pass(history: HistoryModel, sequences: Sequences, draw_count: int) -> ForwardPass:
    cursor_count = (int(sequences.number[-1]) + 1) * draw_count
    shape = cursor_count, len(history.column), _EXTRA + 1, STATE_COUNT
    return ForwardPass(draw_count, np.zeros(cursor_count, np.int64) - 1, np.empty(shape))


@skip_dispatch
@compile_entry
def summarise_later_rows(
    history: HistoryModel,
    layout: FeatureLayout,
    sequences: Sequences,
    values: Array,
    rows: Array,
    is_causal: bool,
) -> Array:
    """A backward summary of each series at each of `rows`, which is rising (count,) int64."""
    series_count, features = len(history.column), np.empty(len(layout.level))
    summaries = np.empty((len(rows), series_count, _EXTRA + 1, STATE_COUNT))
    current, position = np.empty((series_count, _EXTRA + 1, STATE_COUNT)), len(rows) - 1
    for row in range(len(values) - 1, -1, -1):
        if position < 0:
            break
        if sequences.first[row] > rows[position]:  # no row of this sequence is left
            continue
        is_last = row + 1 == len(values) or sequences.first[row + 1] != sequences.first[row]
        elapsed, time = _locate_row(history, sequences, row)
        for series in range(series_count):
            parameters, summary = history.parameters[series], current[series]
            if is_last:
                _reset_summary(parameters, summary, elapsed, False)
            value = math.nan
            if not is_causal:
                value = _encode_series(
                    history, layout, series, values[row, history.column[series]], features
                )
            if row == rows[position] or not math.isnan(value):
                _move_summary(parameters, summary, elapsed, False)
            for i in range(_EXTRA + 1 if row == rows[position] else 0):
                for j in range(STATE_COUNT):
                    summaries[position, series, i, j] = summary[i, j]
            if not math.isnan(value):
                residual = value - _interpolate_curve(history, series, time)
                update_backward(parameters, summary, _get_slope_loading(elapsed), residual)
                summary[_EXTRA, _NEAREST_VALUE], summary[_EXTRA, _NEAREST_TIME] = value, elapsed
        position -= row == rows[position]
    return summaries


@skip_dispatch
@compile_entry
def compute_contexts(
    history: HistoryModel,
    layout: FeatureLayout,
    sequences: Sequences,
    evidence: Array,
    forward: ForwardPass,
    rows: Array,
    later: Array,
) -> Array:
    """(len(rows) * draw_count, context width) float32, after advancing `forward` to each row.

    `evidence` is (row_count * draw_count, column_count) float64: the values to condition on.
    `later` holds the backward summaries at `rows`, which rise within each sequence.
    """
    series_count, draw_count = len(history.column), forward.draw_count
    context_count = series_count + (len(history.time) > 0)
    width = context_count + (len(layout.nominal) - context_count) * HISTORY_FEATURE_COUNT
    contexts = np.zeros((len(rows) * draw_count, width), np.float32)
    features, work = np.empty(len(layout.level)), np.empty((STATE_COUNT, STATE_COUNT + 1))
    for output_row in range(len(contexts)):
        position, draw = output_row // draw_count, output_row % draw_count
        row, context = rows[position], contexts[output_row]
        cursor = sequences.number[row] * draw_count + draw
        summaries = forward.summaries[cursor]
        if forward.next_row[cursor] < 0:
            forward.next_row[cursor] = sequences.first[row]
            for series in range(series_count):
                _reset_summary(history.parameters[series], summaries[series], 0.0, True)
        for earlier in range(forward.next_row[cursor], row):
            elapsed, time = _locate_row(history, sequences, earlier)
            known = evidence[earlier * draw_count + draw]
            for series in range(series_count):
                value = _encode_series(
                    history, layout, series, known[history.column[series]], features
                )
                if not math.isnan(value):
                    parameters, summary = history.parameters[series], summaries[series]
                    _move_summary(parameters, summary, elapsed, True)
                    residual = value - _interpolate_curve(history, series, time)
                    update_forward(parameters, summary, _get_slope_loading(elapsed), residual, work)
                    summary[_EXTRA, _NEAREST_VALUE], summary[_EXTRA, _NEAREST_TIME] = value, elapsed
        forward.next_row[cursor] = row
        elapsed, time = _locate_row(history, sequences, row)
        if context_count > series_count:
            context[series_count] = time
        for series in range(series_count - 1, -1, -1):  # a column's first series is written last
            parameters, earlier_summary = history.parameters[series], summaries[series]
            later_summary = later[position, series]
            _move_summary(parameters, earlier_summary, elapsed, True)
            mean, variance = combine_beliefs(
                parameters, earlier_summary, later_summary, _get_slope_loading(elapsed), work
            )
            mean += _interpolate_curve(history, series, time)
            own = context[context_count + history.column[series] * HISTORY_FEATURE_COUNT :]
            own[LOG_DEVIATION], own[SMOOTHED] = 0.5 * math.log(variance), mean
            own[LEVEL_SENSITIVITY] = work[0, INTERCEPT] / parameters[INTERCEPT]
            own[SLOPE_SENSITIVITY] = work[0, SLOPE] / parameters[SLOPE] if parameters[SLOPE] else 0
            has_values = _describe_neighbours(
                history, earlier_summary[_EXTRA], later_summary[_EXTRA], elapsed, own
            )
            context[series] = mean if has_values else np.nan
    return contexts


@compile_kernel
def _describe_neighbours(
    history: HistoryModel, earlier: Array, later: Array, elapsed: float, own: Array
) -> bool:
    """Write the nearest values' features to `own`, and return whether there is any such value."""
    has_earlier = not math.isnan(earlier[_NEAREST_VALUE])
    has_later = not math.isnan(later[_NEAREST_VALUE])
    step = history.time[TIME_STEP] / history.time[TIME_SPAN] if len(history.time) else 1.0
    before, after = elapsed - earlier[_NEAREST_TIME], later[_NEAREST_TIME] - elapsed
    previous = earlier[_NEAREST_VALUE] - own[SMOOTHED] if before >= 0 else 0.0
    following = later[_NEAREST_VALUE] - own[SMOOTHED] if after >= 0 else 0.0
    fraction = before / (before + after) if before + after > 0 else 0.5
    own[PREVIOUS], own[NEXT], own[IS_LAST] = previous, following, not has_later
    own[PREVIOUS_PROXIMITY] = step / (step + before) if before >= 0 else 0.0
    own[NEXT_PROXIMITY] = step / (step + after) if after >= 0 else 0.0
    own[INTERPOLATED] = previous + following
    if before >= 0 and after >= 0:
        own[INTERPOLATED] = previous + fraction * (following - previous)
    return has_earlier or has_later


@compile_kernel
def _locate_row(history: HistoryModel, sequences: Sequences, row: int) -> tuple[float, float]:
    """The time since the sequence began, in spans, and the standardised time. NaN if unknown."""
    if not len(history.time):
        return math.nan, math.nan
    elapsed = sequences.time[row] - sequences.time[sequences.first[row]]
    time = elapsed if history.time[TIME_IS_RELATIVE] else sequences.time[row]
    standardised = (time - history.time[TIME_CENTRE]) / history.time[TIME_SCALE]
    return elapsed / history.time[TIME_SPAN], standardised


@compile_kernel
def _get_slope_loading(elapsed: float) -> float:
    return 0.0 if math.isnan(elapsed) else elapsed


@compile_kernel
def _reset_summary(parameters: Array, summary: Array, elapsed: float, is_forward: bool) -> None:
    reset_belief(parameters, summary, is_forward)
    summary[_EXTRA, _BELIEF_TIME] = elapsed
    summary[_EXTRA, _NEAREST_VALUE] = summary[_EXTRA, _NEAREST_TIME] = np.nan


@compile_kernel
def _move_summary(parameters: Array, summary: Array, elapsed: float, is_forward: bool) -> None:
    propagate_belief(parameters, summary, abs(elapsed - summary[_EXTRA, _BELIEF_TIME]), is_forward)
    summary[_EXTRA, _BELIEF_TIME] = elapsed


@compile_kernel
def _encode_series(
    history: HistoryModel, layout: FeatureLayout, series: int, value: float, features: Array
) -> float:
    is_usable = encode_value(layout, as_int(history.column[series]), value, features)
    return features[history.feature[series]] if is_usable else math.nan


@compile_kernel
def _interpolate_curve(history: HistoryModel, series: int, time: float) -> float:
    """Constant beyond the outer knots. An unknown time counts as the mean one."""
    knots, curve, right = history.knots, history.curve[series], 0
    time = 0.0 if math.isnan(time) else time
    while right < len(knots) and knots[right] < time:
        right += 1
    if right == 0 or right == len(knots):
        return float(curve[max(right - 1, 0)])
    fraction = (time - knots[right - 1]) / (knots[right] - knots[right - 1])
    return float(curve[right - 1] + fraction * (curve[right] - curve[right - 1]))

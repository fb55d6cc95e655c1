"""Fits the history model: which columns vary within a sequence, their mean curves and filters."""

import numpy as np
from scipy.optimize import minimize

from kinfill.cores import ParallelMap
from kinfill.engine.core.arrays import Array, build_struct
from kinfill.engine.features.feature_layout import FeatureLayout, encode_features
from kinfill.engine.history.clusters import is_constant_within
from kinfill.engine.history.parameters import HistoryModel
from kinfill.engine.history.sequences import Sequences
from kinfill.engine.history.state_space import INTERCEPT, NOISE, PARAMETER_COUNT, compute_loss

MAX_ENCODED_CELLS = 4_000_000
MAX_FITTED_VALUES = 12_000
MAX_LEVEL_SERIES = 6
KNOT_COUNT = 8
CURVE_SMOOTHING = 10.0
# The logarithms of the parameters get a weak normal prior around these.
_INITIAL = np.log([0.3, 0.1, 0.25, 0.15, 0.1, 1.0, 1.0])
_PRIOR_SD = 3.0
_LOG_BOUNDS = [(-12.0, 3.0)] * 5 + [(-6.0, 14.0)] * 2


def fit_history(
    layout: FeatureLayout,
    values: Array,
    sequences: Sequences,
    is_calendar: bool,
    parallel_map: ParallelMap,
) -> HistoryModel:
    """`values` is (row_count, column_count) float64, sorted as `sequences` is."""
    constant = [
        c for c in range(values.shape[1]) if is_constant_within(values[:, c], sequences.number)
    ]
    elapsed = sequences.time - sequences.time[sequences.first]
    axis = elapsed if is_calendar else sequences.time
    time, knots = np.empty(0), np.zeros(1)
    if (is_timed := ~np.isnan(elapsed)).any():
        steps = np.diff(elapsed)[np.diff(elapsed) > 0]
        step = float(np.median(steps)) if len(steps) else 1.0
        span = max(float(np.quantile(elapsed[is_timed], 0.9)), step)
        centre, scale = axis[is_timed].mean(), axis[is_timed].std() or 1.0
        time = np.array([centre, scale, span, step, is_calendar])
        axis, elapsed = (axis - centre) / scale, elapsed / span
        knots = np.unique(np.quantile(axis[is_timed], np.linspace(0, 1, KNOT_COUNT)))

    rows = slice(MAX_ENCODED_CELLS // len(layout.level))
    features, missing_mask = encode_features(layout, np.ascontiguousarray(values[rows]))
    series = [
        (column, feature)
        for column in range(values.shape[1])
        if column not in constant
        for feature in _list_series_features(layout, column)
    ]

    def fit_series(column_and_feature: tuple[int, int]) -> tuple[Array, Array]:
        observed = np.flatnonzero(~missing_mask[:, column_and_feature[0]])
        response, times = features[observed, column_and_feature[1]], np.nan_to_num(axis[observed])
        curve = _fit_curve(knots, times, response)
        residuals = (response - np.interp(times, knots, curve))[:MAX_FITTED_VALUES]
        observed = observed[:MAX_FITTED_VALUES]
        is_first = np.diff(sequences.number[observed], prepend=-1) != 0
        fast_rate = time[2] / time[3] / 2 if len(time) else None
        return curve, _fit_filter(residuals, elapsed[observed], is_first, fast_rate)

    fits = list(parallel_map(fit_series, series))
    return build_struct(
        HistoryModel,
        column=[column for column, _ in series],
        feature=[feature for _, feature in series],
        parameters=np.reshape([parameters for _, parameters in fits], (-1, PARAMETER_COUNT)),
        time=time,
        knots=knots,
        curve=np.reshape([curve for curve, _ in fits], (-1, len(knots))),
        constant=constant,
    )


def _list_series_features(layout: FeatureLayout, column: int) -> range:
    """A number's one feature, or the commonest levels' but for one that the others imply."""
    first, stop = int(layout.start[column]), int(layout.start[column + 1])
    return range(first, first + min(max(stop - first - 1, 1), MAX_LEVEL_SERIES))


def _fit_curve(knots: Array, times: Array, response: Array) -> Array:
    """A piecewise linear mean, with a penalty on its bends and a weaker one on its slopes."""
    identity = np.eye(len(knots))
    basis = np.column_stack([np.interp(times, knots, unit) for unit in identity])
    slopes, bends = np.diff(identity, axis=0), np.diff(identity, 2, axis=0)
    penalty = CURVE_SMOOTHING * bends.T @ bends + slopes.T @ slopes + 1e-9 * identity
    return np.linalg.solve(basis.T @ basis + penalty, basis.T @ response)


def _fit_filter(
    residuals: Array, elapsed: Array, is_first: Array, fast_rate: float | None
) -> Array:
    """By maximum likelihood. With no time, so no `fast_rate`, there is an intercept and noise."""
    variance = float(residuals.var()) + 1e-6 if len(residuals) else 1.0
    initial = _INITIAL + np.log([variance] * 5 + [1.0, fast_rate or 1.0])
    free = list(range(PARAMETER_COUNT)) if fast_rate else [INTERCEPT, NOISE]

    def to_parameters(logs: Array) -> Array:
        parameters = np.zeros(PARAMETER_COUNT)
        parameters[free] = np.exp(logs)
        return parameters

    def compute_objective(logs: Array) -> float:
        penalty = 0.5 * np.sum(((logs - initial[free]) / _PRIOR_SD) ** 2)
        return compute_loss(to_parameters(logs), residuals, elapsed, is_first) + float(penalty)

    bounds = [_LOG_BOUNDS[index] for index in free]
    options = {"maxiter": 40, "ftol": 1e-5, "eps": 1e-5}
    start = np.clip(initial[free], *np.transpose(bounds))
    return to_parameters(minimize(compute_objective, start, bounds=bounds, options=options).x)
